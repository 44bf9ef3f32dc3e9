"""Take the greeting and the signature off a reply. A line that may say something more stays."""

import re

from clerkwork.forms.verdicts import plain_verdict

_GREETING = re.compile(
    r"(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|moin|servus|liebe[rs]?"
    r"|guten (?:tag|morgen|abend)|sehr geehrte[rs]?|hola|buen[oa]s (?:días|tardes|noches)"
    r"|estimad[oa]s?|bonjour|bonsoir|salut|chère|cher|madame,? monsieur)"
    r"(?: (?P<whom>[^,!:]{1,60}?) ?[,!:]| ?[,!:.]?)"
)
_EVERYONE = re.compile(
    r"(?i:there|all|team|support|sir or madam|zusammen|damen und herren|a todos|señores|à tous)"
)
_FAREWELL = re.compile(
    r"(?i:(?:thanks (?:and|&) )?(?:(?:best|kind|warm|many) )?(?:regards|wishes|thanks)"
    r"|(?:all the )?best|cheers|thank you|thx|(?:yours )?sincerely|[lv]g|mfg|br|cdl?t"
    r"|(?:(?:mit freundlichen|viele|beste|liebe|freundliche|schöne) )?grü(?:ß|ss)en?"
    r"|danke|vielen dank|gru(?:ß|ss)|(?:un )?saludos?(?: cordiales)?|atentamente"
    r"|(?:muchas )?gracias|(?:bien )?cordialement|merci(?: beaucoup)?|bonne journée)"
    r"(?P<stop> ?[,.!]*)(?: (?P<name>.{1,60}))?"
)
_DEVICE = re.compile(
    r"(?:Sent from|Get Outlook for|Von meinem|Gesendet von|Enviado desde|Envoyé (?:de|depuis))"
    r"(?: (?i:my|meinem|mi|mon|for|für|para|pour|on|iPhone|iPad|iOS|Android|Galaxy|Samsung|Outlook"
    r"|Yahoo|Mail|Windows|(?:smart)?phone|mobile|device|gesendet))+\.?(?: ?<https?://\S+>)?"
)
# A line with one of these reads as a sentence, even in capitals.
_SENTENCE_WORD = re.compile(
    r"(?i)\b(?:ps|p\.s|nb|not?|never|don.?t|but|only|if|unless|until|till|before|after|except|once"
    r"|when|also|instead|actually|please|wait|hold|stop|cancel|keep|later|first|call|ask|check"
    r"|send|use|make|refund|urgent|pending|provided|without|maybe|yes|it|is|my|me|you|to|next"
    r"|required|needed|approv\w+|confirm\w*|must|should|half|partial\w*|deliver|ship|change|new"
    r"|nicht|nein|kein\w*|aber|nur|wenn|falls|bis|vor|nach|erst|außer|auch|doch|bitte|warten?"
    r"|stopp|halt|später|ohne|ich|ja|ab|sofern|vorher|moment|stornieren|abbrechen"
    r"|pero|s[oó]lo|s[ií]|hasta|antes|después|salvo|excepto|también|esper[ae]\w*|luego|sin|nunca"
    r"|non|pas|mais|seulement|jusqu|avant|après|sauf|aussi|attend\w+|annule\w*|sans|oui|jamais"
    r"|today|tomorrow|heute|morgen|hoy|mañana|demain|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|lunes|martes|miércoles|jueves|viernes"
    r"|sábado|domingo|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|eur|euros?|usd|dollars?)\b"
)
_LINKS = frozenset(
    {"de", "del", "la", "van", "von", "der", "da", "di", "le", "du", "des", "of", "and", "und"}
    | {"y", "et", "rue", "avenue", "calle"}
)
_CONTACT = re.compile(
    r"(?i:(?:tel|tél|(?:tele)?phone|telefon|teléfono|mobile?|móvil|cell|fax|e-?mail|web|[tmfew])"
    r"\b[.: ]*)?(?:\S+@\S+|(?:https?://|www\.)\S+"
    r"|(?!\d+([./-])\d\d?\1\d+$)(?=(?:\D*\d){7})\+?[\d(][\d ()./-]+)"
)
# What shows that a line is a title, a firm or an address.
_PARTICULAR = re.compile(
    r"(?i:\b(?:ltd|inc|llc|plc|corp|gmbh|ag|kg|s\.?[al]|sarl|sas|ce?o|c[ft]o|head|manager|engineer"
    r"|director|directora|directeur|directrice|officer|president|founder|assistant|consultant"
    r"|sales|department|\w*leiter(?:in)?|geschäftsführer(?:in)?|vertrieb|einkauf|gerente"
    r"|responsable)\b)|\b\d{5} [A-ZÀ-Ý][a-zà-ÿ]|\b[A-Z]{1,2}\d\w? \d[A-Z]{2}\b"
    r"|(?i:^(?=.*\d).*(?:\b(?:street|st|road|rd|avenue|ave|lane|rue|calle|avenida)"
    r"|stra(?:ß|ss)e|str|weg|platz|allee)\b)"
)
_LONGEST_LINE = 120
_LONGEST_SIGNATURE = 12


def without_courtesies(lines: list[str], sender: str) -> list[str]:
    """`sender` is the name in the mail's From line."""
    lines = [line for line in lines if not _DEVICE.fullmatch(line)]
    return _without_signature(_without_greeting(lines), _words(sender))


def _without_greeting(lines: list[str]) -> list[str]:
    first, *rest = "\n".join(lines).strip().split("\n")
    found = _GREETING.fullmatch(first)
    whom = found and found["whom"]
    if found and (not whom or _is_name(whom) or _EVERYONE.fullmatch(whom)):
        return rest or [first]
    greeting, _, said = first.partition(", ")
    is_answer = _GREETING.fullmatch(greeting) and plain_verdict(said)
    return [said if is_answer else first, *rest]


def _without_signature(lines: list[str], known: set[str]) -> list[str]:
    """The signature ends at the first line that does not look like part of one."""
    filled = [at for at, line in enumerate(lines) if line]
    for place in range(1, len(filled)):
        at, before = filled[place], filled[place - 1]
        is_named = _signs_off(lines[at], known, is_apart=at - before > 1)
        if is_named is None or lines[before].endswith(":"):
            continue
        after = filled[place + 1 : place + _LONGEST_SIGNATURE + 2]
        length = _signature_length([lines[each] for each in after], known, is_named)
        if not after or length or is_named:
            return lines[:at] + (lines[after[length] :] if length < len(after) else [])
    return lines


def _signs_off(line: str, known: set[str], *, is_apart: bool) -> bool | None:
    """None if no signature starts with this line, and otherwise whether it holds the name."""
    found = _FAREWELL.fullmatch(line)
    if line == "--" or (found and not found["name"]):
        return False
    name = found["name"] if found else line.lstrip("-\N{EN DASH}\N{EM DASH} ")
    is_known = _words(name) <= known
    if found:
        # "Best Western" is a hotel.
        is_likely = is_known or found["stop"] or (is_apart and not line.startswith("Best"))
    else:
        is_likely = is_known and (is_apart or name != line)
    return True if is_likely and _may_sign(name, known) else None


def _signature_length(lines: list[str], known: set[str], is_named: bool) -> int:
    for count, line in enumerate(lines[:_LONGEST_SIGNATURE]):
        if (holds_name := _signs_off(line, known, is_apart=True)) is not None:
            is_named |= holds_name
        elif not is_named and _may_sign(line, known):
            is_named = True
        elif not _are_particulars(line):
            return count
    return min(len(lines), _LONGEST_SIGNATURE)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _may_sign(text: str, known: set[str]) -> bool:
    """Where the From line has a name, a signature shares a word with it."""
    return _is_name(text) and bool(not known or _words(text) & known)


def _is_name(text: str) -> bool:
    words = text.split()
    is_shouted = text.isupper() and len(text) > 3
    is_lettered = re.fullmatch(r"(?:[^\W\d]|[ '\N{RIGHT SINGLE QUOTATION MARK}.-])+", text)
    is_sentence = re.search(r"\w\w\.$", text)
    return bool(is_lettered and len(words) <= 4 and _is_label(text)) and not (
        is_shouted or is_sentence
    )


def _is_label(text: str) -> bool:
    """Capitalised words and numbers that make no sentence."""
    is_capitalised = all(not word[0].islower() or word in _LINKS for word in text.split())
    return is_capitalised and not (_SENTENCE_WORD.search(text) or re.search(r"[!?:€$£%]", text))


def _are_particulars(line: str) -> bool:
    if len(line) > _LONGEST_LINE:
        return False
    parts = [part.strip() for part in re.split(r"[|,•·]", line)]
    labels = [part for part in parts if not _CONTACT.fullmatch(part)]
    return all(map(_is_label, labels)) and bool(labels != parts or _PARTICULAR.search(line))
