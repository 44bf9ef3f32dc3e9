"""Whether the receiving server found that a mail comes from the domain in its `From` line."""

import re
from email.message import Message


def passed_dmarc(mail: Message, server: str, domain: str) -> bool:
    """Only the topmost `Authentication-Results` can be the server's: a sender writes any below it.

    It is read as it was written, since an encoded word in it could decode to a result.
    """
    headers = (
        value for name, value in mail.raw_items() if name.lower() == "authentication-results"
    )
    authority, *results = _without_comments(next(headers, "")).lower().split(";")
    found = [each for each in results if re.match(r"\s*dmarc\b", each)]
    if authority.split()[:1] != [server.lower()] or len(found) != 1:
        return False
    words = re.sub(r" ?= ?", "=", " ".join(found[0].split())).split()
    checked = [word for word in words if word.startswith("header.from=")]
    return words[0] == "dmarc=pass" and checked == [f"header.from={domain.lower()}"]


def _without_comments(header: str) -> str:
    """Comments and quoted strings hold the sender's words. One that is left open spoils it all."""
    kept, depth, is_quoted = [], 0, False
    for mark in re.findall(r"\\.|.", header, re.DOTALL):
        if is_quoted:
            is_quoted = mark != '"'
        elif mark in "()":
            depth += 1 if mark == "(" else -1
            kept.append(" ")
            if depth < 0:
                return ""
        elif not depth:
            is_quoted = mark == '"'
            kept.append("" if is_quoted else mark)
    return "" if depth or is_quoted else "".join(kept)
