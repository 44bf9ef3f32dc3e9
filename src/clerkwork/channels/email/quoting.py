"""What a person wrote in a mail, without the text that it quotes or their signature."""

import re
from html.parser import HTMLParser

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
_DEVICE = re.compile(
    r"(?:Sent from|Get Outlook for|Von meinem|Gesendet von|Enviado desde|Envoyé (?:de|depuis))"
    r" .{0,20}(?:iPhone|iPad|iOS|Android|Galaxy|Samsung|Outlook|Mail|phone)\b.{0,60}"
)
_FAREWELL = re.compile(
    r"(?:(?:best|kind|warm|many) )?(?:regards|wishes|thanks)|best|cheers|thank you|(?:yours )?sincerely"
    r"|(?:mit freundlichen|viele|beste|liebe|freundliche) grü(?:ß|ss)en?|danke|vielen dank|gruß"
    r"|(?:un )?saludos?(?: cordiales)?|atentamente|gracias|(?:bien )?cordialement|merci"
)
_POSTSCRIPT = re.compile(r"P\.? ?S\b", re.IGNORECASE)
_LONGEST_SIGNATURE = 12
_NAME_LINKS = ("de", "del", "la", "van", "von", "der", "da", "di", "le")


def own_words(body: str) -> str:
    lines = _without_quotes([" ".join(line.split()) for line in body.splitlines()])
    lines = [line for line in lines if not _DEVICE.fullmatch(line)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(_without_signature(lines))).strip()


def _without_quotes(lines: list[str]) -> list[str]:
    """A reply may stand above the quote, below it or between its lines."""
    kept, at = [], 0
    while at < len(lines):
        line, ahead = lines[at], lines[at + 1 : at + 6]
        if _SEPARATOR.fullmatch(line) or _is_quoted_header(line, ahead):
            break
        if length := _attribution_at(lines, at):
            at += length
            if not next(filter(None, lines[at : at + 5]), ">").startswith(">"):
                # The quote is not marked, so it runs to the end.
                break
            continue
        if not (line.startswith(">") or _RULE.fullmatch(line)):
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


def _without_signature(lines: list[str]) -> list[str]:
    """A postscript is kept, since it may change what was asked for."""
    filled = [at for at, line in enumerate(lines) if line]
    for place, at in enumerate(filled[1:], 1):
        after = [lines[each] for each in filled[place + 1 : place + _LONGEST_SIGNATURE + 2]]
        is_farewell = _FAREWELL.fullmatch(lines[at].lower().rstrip(",.! "))
        is_signed = len(after) <= _LONGEST_SIGNATURE and all(map(_is_name, after[:1]))
        if lines[at] == "--" or (is_farewell and is_signed):
            later = (each for each in filled[place:] if _POSTSCRIPT.match(lines[each]))
            return lines[:at] + lines[next(later, len(lines)) :]
    return lines


def _is_name(line: str) -> bool:
    words = line.split()
    is_capitalised = all(word[0].isupper() or word in _NAME_LINKS for word in words)
    return line == "--" or (len(words) <= 4 and is_capitalised and not re.search(r"\d", line))


class _HtmlText(HTMLParser):
    """Marks quoted lines with `>`, as a plain part would."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[list[str]] = [[]]
        self._quotes = 0
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._quotes += tag == "blockquote"
        self._is_hidden = tag in ("style", "script", "title")
        self._end_line(tag)

    def handle_endtag(self, tag: str) -> None:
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
            mark = "> " if self._quotes and not self.lines[-1] else ""
            self.lines[-1].append(mark + re.sub(r"\s+", " ", data))


def text_of_html(html: str) -> str:
    parser = _HtmlText()
    parser.feed(html)
    parser.close()
    return "\n".join("".join(line).strip() for line in parser.lines)
