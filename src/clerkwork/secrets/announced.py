"""Secrets that a person plainly announces, as in "my password is hunter2", in four languages."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from clerkwork.secrets.detect import is_secret_name, may_name_a_secret, names_a_password
from clerkwork.secrets.matching import SecretTexts, Span, mask_spans
from clerkwork.secrets.wrap import MASK, Secret

_WORD = r"(?i)mot de passe|code (?:secret|pin)|(?:api|access|secret) key|[^\W\d][\w-]{1,60}"
# Between the name and its value: what it is for, and then a verb or a sign.
_LINK = (
    r"(?i)[\"']?(?P<owner>(?: (?:code|number|nummer)| (?:for|to|of|on|für|zum?|von|de|del|para|pour|du)"
    r"(?: [^\s,;:=]{1,60}){1,4}?)?)"
    r"(?P<verb>(?:['\N{RIGHT SINGLE QUOTATION MARK}]s|,? (?:is|was|will be|should be|ist|war|lautet|es"
    r"|era|est|était|c['\N{RIGHT SINGLE QUOTATION MARK}]est))(?: (?:now|still|jetzt|ahora))?:?\s+"
    r"| ?[:=]\s*| - )"
)
_VALUE_FIRST = r"(?i)(?<!\S)(\S{1,80}) (?:is my|ist meine?|es mi|est mon) $"
_BARE_LINK = r"(?i) (?:(?:to|auf|a|en) )?"
_QUOTED = r"""["'`“„‘«] ?(\S[^\n]{0,200}?) ?["'`”“’»](?!\w)"""  # noqa: RUF001
_GROUPED_PIN = r"(?:\d(?: \d){3,7}|\d{2,4}(?: \d{2,4}){1,3})\b"
_ADDRESS = r"\w+://|[^@]+@[\w-]+\.[a-z]{2,}"
_DATE = r"\d{4}-\d\d-\d\d|\d\d?([./-])\d\d?\1\d{2,4}|\d\d?:\d\d"
# Things that are merely called a pass or a pin.
_OTHER_THING = (
    r"(?i)\b(?:(?:boarding|season|day|bus|rail|ski|parking) pass|(?:rolling|safety|hair) pin)$"
)
# A code that follows one of these words is said to be something else.
_OTHER_LABEL = (
    r"(?i)\b(?:user\w*|login|account|name|id|order|ticket|am|as|for|on|benutzer\w*|usuario|identifiant)"
    r"(?: (?:is|ist|es|est|my|the))?\W+$"
)
# How many characters after "my password is" a second try or a correction is looked for.
_REACH = 200
_CLOSING = ".,;:)"
_LONGEST_PHRASE = 6
# One of these ends a passphrase.
_PHRASE_ENDS = """
and but so please thanks log sign can could und aber bitte danke y pero por gracias et mais merci
"""
# Words that hold a sentence together. A phrase with one of them is talk.
_EVERYDAY = """
a an the my your his her our their its it this that these those me you i we he she they them to in on
at of for from with by as no not never too very so also still now just only already always again is
be been what where how why when which who none nothing up here there yes mine yours out every since
because after before if or though
ein eine der die das den dem mein dein ihr sein es mir ich nicht kein keine nie zu sehr noch schon
jetzt leider wieder auch im am auf für von mit seit
el la los las un una mi tu su lo muy demasiado ya de del con para que desde
le les une mon ton son pas trop très déjà toujours encore dans sur pour depuis
"""
# What is said about a password, and so is not one.
_REMARKS = """
same different wrong right correct incorrect valid invalid old new weak strong long short safe secure
unsafe insecure secret private public good bad fine ok okay empty blank unknown lost forgotten stolen
broken gone due set reset case sensitive insensitive simple easy hard complex optional mandatory
necessary unavailable available below above temporary ready active inactive help important useless
sent written kept shown given hidden expired locked blocked somewhere something nowhere
falsch richtig korrekt gültig ungültig alt neu schwach sicher unsicher lang kurz geheim leer weg
vergessen verloren abgelaufen gesperrt unbekannt gleich erforderlich geändert kaputt
correcta correcto incorrecta incorrecto válida válido inválida inválido errónea segura seguro insegura
débil corta larga nueva vieja misma secreta obligatoria necesaria
bon mauvais faux valide invalide erroné expiré bloqué oublié perdu faible fort court sûr nouveau ancien
même vide requis obligatoire refusé
"""
# Participles and adverbs, as in `expired`, `failing` and `caducada`.
_REMARK_ENDING = r"(?![^aeiouy]+(?:ed|ing)$)[a-zà-ÿ]{3,}(?:ed|ing|ly|ad[ao]|id[ao]|ée?|iert|mente?)"


def wrap_announced(line: Any) -> Any:
    """Wrap a text that a person typed, if it announces a secret. It may be wrapped already."""
    text, shown, holds = (
        (line.value, line.shown, line.holds) if type(line) is Secret else (line, line, ())
    )
    if type(text) is not str or not (found := secrets_announced(text)):
        return line
    # There is no telling whether a final mark belongs to the secret or to the sentence.
    found += [bare for each in found if (bare := each.rstrip("?!")) not in (each, "")]
    if shown:
        shown = SecretTexts(found).mask(mask_spans(shown, _announced_in(shown)))
    return Secret(text, shown or MASK, [*holds, *found])


def secrets_announced(text: str) -> list[str]:
    return [text[start:end] for start, end in dict.fromkeys(_announced_in(text))]


def _announced_in(text: str) -> Iterator[Span]:
    """Where the secrets are that this text names and gives."""
    if not may_name_a_secret(text):
        return
    link, bare_link = re.compile(_LINK), re.compile(_BARE_LINK)
    for word in re.finditer(_WORD, text):
        if not is_secret_name(name := f"_{word[0].replace(' ', '_')}"):
            continue
        if re.compile(_OTHER_THING).search(text, max(word.start() - 10, 0), word.end()):
            continue
        is_password, found = names_a_password(name), None
        if linked := link.match(text, word.end()):
            found = _value_at(text, linked.end(), name, takes_words=is_password)
        if (
            not found
            and (is_password or _is_pin(name))
            and (bare := bare_link.match(text, word.end()))
        ):
            found = _value_at(text, bare.end(), name, takes_words=False)
            if found and re.fullmatch(f"{_DATE}|(?:{_ADDRESS}).*", text[slice(*found)]):
                found = None
        if not found and is_password:
            found = _value_before(text, word.start(), name)
        if found and MASK not in text[slice(*found)]:
            yield found
        if is_password and (found or linked or text.startswith(", ", word.end())):
            yield from _passwords_after(text, found[1] if found else word.end())


def _passwords_after(text: str, start: int) -> Iterator[Span]:
    """Once a line says what a password is, any word with the shape of one may be another try."""
    for word in re.compile(r"(?<!\S)\S+").finditer(text, start, start + 3 * _REACH):
        if word.start() > start + _REACH:
            return
        bare = word[0].strip(f"{_CLOSING}(\"'")
        if not has_a_password_shape(bare) or MASK in bare:
            continue
        if not re.compile(_OTHER_LABEL).search(text, max(start, word.start() - 30), word.start()):
            begin = word.start() + word[0].index(bare)
            yield begin, begin + len(bare)


def _value_before(text: str, end: int, name: str) -> Span | None:
    given = re.compile(_VALUE_FIRST).search(text, max(end - 100, 0), end)
    return given.span(1) if given and _is_code(given[1], name) else None


def _value_at(text: str, start: int, name: str, *, takes_words: bool) -> Span | None:
    if quoted := re.compile(_QUOTED).match(text, start):
        is_meant = takes_words or _is_code(quoted[1], name)
        return quoted.span(1) if is_meant and not _is_remark(quoted[1]) else None
    if _is_pin(name) and (groups := re.compile(_GROUPED_PIN).match(text, start)):
        return groups.span()
    words = re.split(r"[^\S ]", text[start : start + 400])[0].split(" ")
    if _is_code(first := words[0].rstrip(_CLOSING), name):
        return start, start + len(first)
    phrase = _phrase(words) if takes_words else []
    if not 0 < len(phrase) <= _LONGEST_PHRASE or re.fullmatch(_REMARK_ENDING, phrase[0]):
        return None
    # Among several words that are drawn by lot, one may be anything.
    is_drawn = "phrase" in name.lower() or not any(
        is_everyday_word(word) or re.fullmatch(_REMARK_ENDING, word) for word in phrase
    )
    allowed = 1 if is_drawn and len(phrase) > 3 else 0
    return (
        (start, start + len(" ".join(phrase))) if sum(map(_is_remark, phrase)) <= allowed else None
    )


def _phrase(words: list[str]) -> list[str]:
    """The words up to the end of their clause. A question announces nothing."""
    phrase = []
    for word in words:
        if not word or word.lower() in _PHRASE_ENDS.split():
            break
        if word.endswith("?"):
            return []
        phrase.append(word.rstrip(f"{_CLOSING}!"))
        if phrase[-1] != word:
            break
    return phrase


def _is_code(word: str, name: str) -> bool:
    """Whether it is no word of any language. After `key` or `pass`, a short one is a room or a ticket."""
    if re.fullmatch(r"\d{1,3}-[^\W\d]+|\w+://.*", word):
        return False
    if _is_pin(name):
        return len(word) >= 3 and any(map(str.isdecimal, word))
    if names_a_password(name):
        return len(word) >= 4 and bool(re.search(r"[\d@#$%^&*_+=]|\w[!?]\w|[a-z][A-Z]", word))
    has_both = any(map(str.isdecimal, word)) and any(map(str.isalpha, word))
    return has_both and len(word) >= (6 if name.lower() == "_pass" else 8)


def _is_pin(name: str) -> bool:
    return bool(re.search(r"(?i)(?<![a-z])(pin|otp|cv[vc])(?![a-z])|geheimzahl|code_secret", name))


def has_a_password_shape(word: str) -> bool:
    """Small letters mixed with digits or signs. References such as `AB-1234` have no small letters."""
    if len(word) < 6 or re.match(_ADDRESS, word):
        return False
    return any(map(str.islower, word)) and bool(re.search(r"[\d#$%^&*]|\w[@!]\w", word))


def is_everyday_word(word: str) -> bool:
    return word.lower() in _listed(_EVERYDAY) or word.lower().endswith("n't")


def _is_remark(word: str) -> bool:
    parts = word.lower().split("-")
    return all(not each or each in _listed(_REMARKS) or is_everyday_word(each) for each in parts)


@cache
def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())
