"""A mail as an incoming message: who sent it, which thread it is in, and what it says."""

import hashlib
import re
import secrets
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import getaddresses

from clerkwork.channels.email.dmarc import passed_dmarc
from clerkwork.channels.email.quoting import own_words, text_of_html
from clerkwork.channels.protocol import Incoming

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9.-]{1,130}", re.ASCII | re.IGNORECASE)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
# Our own ids name the thread and the message.
_OUR_ID = re.compile(r"<cw\.([0-9a-f]{24})\.([0-9a-f]{32})@")
_REFERENCES_KEPT = 20
_FORWARDED = re.compile(r"(?:fwd?|wg|tr|rv) ?:", re.IGNORECASE)
_ROBOT = re.compile(r"(?:mailer-daemon|postmaster|(?:do[-_.]?not|no)[-_.]?reply)(?:[-+].*)?@")
_AUTOMATIC_HEADERS = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond")


def is_address(text: str) -> bool:
    """Only a plain address goes into a header. `=?` would start an encoded word there."""
    return bool(_ADDRESS.fullmatch(text)) and "=?" not in text


def message_id(thread: str, id: str, domain: str) -> str:
    return f"<cw.{thread}.{id}@{domain}>"


def read_mail(raw: bytes, own_address: str, server: str | None) -> Incoming | None:
    """None for a mail that no person wrote. Raises `ValueError` if it has no one sender."""
    mail = message_from_bytes(raw, policy=policy.default)
    if _is_automatic(mail):
        return None
    senders = _addresses(mail, "from")
    if len(senders) != 1 or not is_address(sender := senders[0]):
        raise ValueError("its From line does not hold one plain address")
    if sender == own_address or _ROBOT.match(sender):
        return None
    # A signed mail to someone else would pass DMARC here too, if they sent it on.
    is_for_us = own_address in _addresses(mail, "to") + _addresses(mail, "cc")
    verified = bool(server and is_for_us and passed_dmarc(mail, server, sender.partition("@")[2]))
    earlier = list(dict.fromkeys(_ids(mail, "references") + _ids(mail, "in-reply-to")))
    own_id = _ids(mail, "message-id")[:1]
    id = "".join(own_id + _raw(mail, "date")) if own_id else hashlib.sha256(raw).hexdigest()
    ours = [found for each in earlier if (found := _OUR_ID.match(each))]
    thread = ours[-1][1] if ours else _new_thread([*earlier, *own_id, id][0], verified)
    subject = " ".join(str(mail.get("subject", "")).split())[:200]
    body = _body(mail)
    text = body.strip() if _FORWARDED.match(subject) else own_words(body)
    chain = earlier + own_id
    references = chain[:1] + chain[1:][-_REFERENCES_KEPT:]
    return Incoming(
        id=_valid(id),
        sender=sender,
        thread=thread,
        text=_valid(text if earlier else f"{subject}\n\n{text}".strip()),
        place={"address": sender, "thread": thread, "references": references},
        verified=verified,
        subject=_valid(subject),
        seen=[found[2] for found in ours],
        has_files=any(_is_a_file(part) for part in mail.walk()),
    )


def _new_thread(first_id: str, verified: bool) -> str:
    """A guest proves that a thread is theirs by quoting its name, which only our replies hold."""
    return hashlib.sha256(first_id.encode()).hexdigest()[:24] if verified else secrets.token_hex(12)


def _raw(mail: EmailMessage, name: str) -> list[str]:
    return [" ".join(value.split()) for key, value in mail.raw_items() if key.lower() == name]


def _addresses(mail: EmailMessage, name: str) -> list[str]:
    return [address.lower() for _, address in getaddresses(_raw(mail, name))]


def _ids(mail: EmailMessage, name: str) -> list[str]:
    return [id for id in _MESSAGE_ID.findall(" ".join(_raw(mail, name))) if "=?" not in id]


def _is_automatic(mail: EmailMessage) -> bool:
    """By RFC 3834, and by what lists and older responders send instead."""
    return (
        any(not re.match(r"no\b", each.lower()) for each in _raw(mail, "auto-submitted"))
        or any(
            p.lower() in ("bulk", "junk", "list", "auto_reply") for p in _raw(mail, "precedence")
        )
        or _raw(mail, "return-path")[:1] == ["<>"]
        or any(_raw(mail, name) for name in _AUTOMATIC_HEADERS)
        or mail.get_content_type() == "multipart/report"
    )


def _body(mail: EmailMessage) -> str:
    if (part := mail.get_body(("plain", "html"))) is None:
        return ""
    # What is labelled ASCII, or not at all, is often UTF-8, of which ASCII is a part.
    if part.get_content_charset() in (None, "us-ascii"):
        part.set_param("charset", "utf-8")
    text: str = part.get_content()
    return text_of_html(text) if part.get_content_subtype() == "html" else text


def _is_a_file(part: EmailMessage) -> bool:
    return part.is_attachment() and not part.get_content_subtype().endswith("-signature")


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")
