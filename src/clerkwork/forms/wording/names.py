"""What a place in the values is called."""

import re
from functools import lru_cache

from clerkwork.contracts.schema.shapes import Shape
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import is_english, language_of, say
from clerkwork.paths import Path

_ACRONYMS = {"id", "ids", "url", "urls", "uri", "api", "sid", "sha", "ip", "json", "sms", "uuid"}


@lru_cache(maxsize=4096)
def words(key: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", key[:100])
    parts = [part for part in re.split(r"[\s_.\-]+", spaced) if part]
    cased = (
        re.sub("S$", "s", p.upper())
        if p.lower() in ("ids", "urls")
        else p.upper()
        if p.lower() in _ACRONYMS or (p.isupper() and len(p) < 5 < len(key))
        else p.lower()
        for p in parts
    )
    return " ".join(cased) or f'"{key}"'


def name_of(root: Shape, path: Path) -> str:
    """A field's own title, or its key in words. A title behind `$ref` names a type, not a field."""
    title = next((node["title"] for node in root.at(path).roots if "title" in node), "")
    return " ".join(str(title).split()) or words(str(path[-1]))


def label(root: Shape, path: Path, locale: Locale, depth: int = 3) -> str:
    """Such as `the currency of the amount of item 2`."""
    if not path:
        return say("label.request", locale)
    if isinstance(index := path[-1], int):
        if not (noun := _item_noun(root, path[:-1], locale)):
            whole = label(root, path[:-1], locale, depth)
            return say("label.entry", locale, number=index + 1, whole=whole)
        own, outer = f"{noun} {index + 1}", path[:-2]
    else:
        own, outer = say("label.field", locale, name=name_of(root, path)), path[:-1]
    if not outer or outer == ("body",) or (depth <= 1 and all(type(key) is str for key in outer)):
        return own
    return say("label.part", locale, part=own, whole=label(root, outer, locale, depth - 1))


def bare_label(root: Shape, path: Path, locale: Locale) -> str:
    """The label without its article, as it stands in a list of fields."""
    return label(root, path, locale).removeprefix("the ")


def _item_noun(root: Shape, path: Path, locale: Locale) -> str:
    """`price` for a list that is called `prices`. Only English names are inflected."""
    if not isinstance(path[-1], str) or not is_english(language_of(locale)):
        return ""
    noun = name_of(root, path)
    if not re.search(r"[^sui]s$", noun) or root.at(path).present.is_tuple:
        return ""
    return re.sub("ies$", "y", re.sub("(?<=ss|ch|.x)es$|(?<!ie)s$", "", noun))


def is_plural(what: str, locale: Locale) -> bool:
    """Whether an English label is a plural. Other languages do not make a sentence agree."""
    noun = what.partition(" of ")[0]
    return noun[-1:] == "s" and noun[-2:-1] not in "suia" and is_english(language_of(locale))
