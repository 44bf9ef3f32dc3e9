"""What a person wrote in a reply, without the text that it quotes."""

import re
from html.parser import HTMLParser

from clerkwork.channels.email.courtesies import without_courtesies

# "On Monday, Kim wrote:", which a mail program may wrap over two lines.
_ATTRIBUTION = re.compile(
    r"(?:(?:On|Am|Le|El) .*\d.*\b(?:wrote|schrieb\b.*|a écrit|escribió)"
    r"|.*<\S+@\S+> (?:wrote|writes)) ?:"
)
_LONGEST_ATTRIBUTION = 300
_SEPARATOR = re.compile(
    r"-{2,} ?(?:Original Message|Ursprüngliche Nachricht|Mensaje original|Message d'origine) ?-{2,}",
    re.IGNORECASE,
)
_FROM = re.compile(r"\*?(?:From|Von|De) ?:")
_SENT = re.compile(r"\*?(?:Sent|Date|Gesendet|Datum|Enviado(?: el)?|Fecha|Envoyé) ?:")
_SUBJECT = re.compile(r"\*?(?:Subject|Betreff|Asunto|Objet) ?:")
_RULE = re.compile(r"[_-]{10,}")
# A mail program's attribution has these, and "On 3 May your colleague wrote:" does not.
_STAMP = re.compile(r"\d{4}|\d:\d\d|@")
_COMPARISON = re.compile(r"> ?[€$£]?\d")


def own_words(body: str, sender: str = "") -> str:
    lines = _without_quotes([" ".join(line.split()) for line in body.splitlines()])
    return re.sub(r"\n{3,}", "\n\n", "\n".join(without_courtesies(lines, sender))).strip()


def _without_quotes(lines: list[str]) -> list[str]:
    """A reply may stand above the quote, below it or between its lines."""
    kept, at, is_quoting = [], 0, False
    while at < len(lines):
        line, ahead = lines[at], lines[at + 1 : at + 6]
        if _SEPARATOR.fullmatch(line) or _is_quoted_header(line, ahead):
            break
        if length := _attribution_at(lines, at):
            if next(filter(None, lines[at + length : at + length + 5]), ">").startswith(">"):
                at, is_quoting = at + length, True
                continue
            if _STAMP.search(" ".join(lines[at : at + length])):
                # The quote is not marked, so it runs to the end.
                break
        is_quote = line.startswith(">") and (is_quoting or not _COMPARISON.match(line))
        is_quoting |= is_quote
        if not (is_quote or _RULE.fullmatch(line)):
            kept.append(line)
        at += 1
    return kept


def _is_quoted_header(line: str, ahead: list[str]) -> bool:
    """Outlook's way to quote. A person who writes "From:" and "Date:" of a journey names no subject."""
    is_dated = _FROM.match(line) and any(map(_SENT.match, ahead))
    return bool(is_dated and any(map(_SUBJECT.match, ahead)))


def _attribution_at(lines: list[str], at: int) -> int:
    """How many lines an attribution takes that starts here, or 0."""
    for length in (1, 2):
        text = " ".join(lines[at : at + length])
        if length == 2 and (
            not text.startswith(("On ", "Am ", "Le ", "El ")) or at + 1 == len(lines)
        ):
            break
        if len(text) <= _LONGEST_ATTRIBUTION and _ATTRIBUTION.fullmatch(text):
            # A reply such as "On 5 May" may stand right above an attribution of one line.
            return 0 if length == 2 and _attribution_at(lines[at + 1 : at + 2], 0) else length
    return 0


class _HtmlText(HTMLParser):
    """Marks quoted lines with `>`, as a plain part would."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[list[str]] = [[]]
        self._quotes = 0
        # How many `div`s are open in Yahoo's quote, which is no `blockquote`.
        self._divs = 0
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "div" and (self._divs or "yahoo_quoted" in (dict(attrs).get("class") or "")):
            self._divs += 1
        self._quotes += tag == "blockquote"
        self._is_hidden = tag in ("style", "script", "title")
        self._end_line(tag)

    def handle_endtag(self, tag: str) -> None:
        self._divs = max(self._divs - (tag == "div"), 0)
        self._quotes = max(self._quotes - (tag == "blockquote"), 0)
        self._is_hidden = False
        self._end_line(tag)

    def _end_line(self, tag: str) -> None:
        if tag in ("br", "p", "div", "li", "tr", "hr", "blockquote", "h1", "h2", "h3"):
            self.lines += [[]] if self.lines[-1] else []
        elif tag in ("td", "th"):
            self.handle_data(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden and (self.lines[-1] or data.strip()):
            mark = "> " if (self._quotes or self._divs) and not self.lines[-1] else ""
            self.lines[-1].append(mark + re.sub(r"\s+", " ", data))


def text_of_html(html: str) -> str:
    parser = _HtmlText()
    parser.feed(html)
    parser.close()
    return "\n".join("".join(line).strip() for line in parser.lines)
