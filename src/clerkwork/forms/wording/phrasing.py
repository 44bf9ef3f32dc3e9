"""The words of a question: what a place is called, what it takes, and what is wrong with it."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from clerkwork.contracts.rules import exact
from clerkwork.contracts.schema.shapes import NUMBERS, Shape, per_shape, type_of
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.wording import patterns
from clerkwork.paths import Path

_LONGEST_DESCRIPTION = 220
_MOST_LISTED = 15
_ACRONYMS = {"id", "ids", "url", "urls", "uri", "api", "sid", "sha", "ip", "json", "sms", "uuid"}
_FORMATS = {
    "date": "a date, such as 5 Jan 2027",
    "date-time": "a date and time, such as 5 Jan 2027 14:30 UTC",
    "date-time-local": "a date and time, such as 5 Jan 2027 14:30",
    "time": "a time of day, such as 14:30 UTC",
    "time-local": "a time of day, such as 14:30",
    "duration": "a length of time, such as 90 minutes",
    "iso8601-duration": "a length of time, such as 90 minutes",
    "email": "an email address, such as name@example.com",
    "idn-email": "an email address, such as name@example.com",
    "uri": "a full address, such as https://example.com/page",
    "iri": "a full address, such as https://example.com/page",
    "uuid": "a UUID, such as 123e4567-e89b-12d3-a456-426614174000",
    "hostname": "a host name, such as example.com",
    "ipv4": "an IP address, such as 192.0.2.1",
    "ipv6": "an IPv6 address, such as 2001:db8::1",
    "json-pointer": "a JSON pointer, such as /items/0",
    "regex": "a regular expression",
}
_KINDS = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "yes or no",
    "array": "a list",
    "object": "a set of details",
}


def listed(words: Iterable[str], last: str = "or") -> str:
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


def sentences(*parts: str | None) -> str:
    return " ".join(part[0].upper() + part[1:] for part in parts if part)


def figure(number: float | Decimal) -> str:
    text = f"{Decimal(str(number)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def quoted(value: Any) -> str:
    text = shown(value)
    return text if len(text) <= 200 else f"{text[:200]}... (cut short)"


# Names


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


def label(root: Shape, path: Path, depth: int = 3) -> str:
    """Such as `the currency of the amount of item 2`."""
    if not path:
        return "the request"
    if isinstance(index := path[-1], int):
        noun = name_of(root, path[:-1]) if isinstance(path[-2], str) else ""
        if not re.search(r"[^sui]s$", noun) or root.at(path[:-1]).present.is_tuple:
            return f"entry {index + 1} of {label(root, path[:-1], depth)}"
        own, outer = (
            f"{re.sub('ies$', 'y', re.sub('(?<=ss|ch|.x)es$|(?<!ie)s$', '', noun))} {index + 1}",
            path[:-2],
        )
    else:
        own, outer = f"the {name_of(root, path)}", path[:-1]
    if not outer or outer == ("body",) or (depth <= 1 and all(type(key) is str for key in outer)):
        return own
    return f"{own} of {label(root, outer, depth - 1)}"


def is_plural(what: str) -> bool:
    return bool(re.search(r"[^suia]s$", what.partition(" of ")[0]))


def description(shape: Shape, what: str = "") -> str:
    """The first sentences of a field's description, unless they only repeat its label."""
    text = _summary(shape)
    return "" if text.rstrip(".").lower() in what.lower() else text


@per_shape
def _summary(shape: Shape) -> str:
    text = str(shape.present.get("description") or "")[:2000]
    text = re.sub(r"<(blockquote|ul|ol|table|pre)\b.*|```.*|\n\s*[-*] .*", "", text, flags=re.S)
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text)
    text = re.sub(r"</?(a|b|i|p|br|em|strong|code)\b[^>]*>|`|\*\*", "", text)
    kept = ""
    for sentence in re.split(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.!?]) (?=[A-Z])", " ".join(text.split())):
        if kept and (len(kept) + len(sentence) > _LONGEST_DESCRIPTION or sentence.endswith(":")):
            break
        if sentence.endswith(":"):
            # Its last clause leads up to a list, which was cut.
            sentence = sentence.rpartition(",")[0] or sentence.rstrip(":")
        kept = f"{kept} {sentence}".strip()
    if len(kept) > 2 * _LONGEST_DESCRIPTION:
        kept = kept[: 2 * _LONGEST_DESCRIPTION].rpartition(" ")[0] + "..."
    if (
        " " in str(title := shape.present.get("title", ""))
        and not kept
        and "title" not in shape.roots[0]
    ):
        kept = title
    return kept if not kept or kept.rstrip("\"')")[-1:] in ".!?" else f"{kept}."


# What a place takes


def scalar_options(shape: Shape) -> list[Shape]:
    """The alternatives of a shape, at any depth, that a person can simply type."""
    if not shape.types - {"null", "array", "object"}:
        return []
    if not shape.alternatives:
        return [shape]
    return [each for option in shape.alternatives for each in scalar_options(option)]


def choice_titles(shape: Shape) -> list[tuple[Any, str]]:
    """Each choice that has a title of its own, as `oneOf` with `const` gives it."""
    options = scalar_options(shape) if shape.alternatives else []
    return [
        (option.choices[0], str(title))
        for option in options
        if len(option.choices or ()) == 1
        and option.choices
        and (title := option.branch.get("title"))
    ]


def kind_in_words(shape: Shape) -> str:
    kinds = shape.types - ({"integer"} if "number" in shape.types else set())
    return listed([name for kind, name in _KINDS.items() if kind in kinds] or ["nothing"])


def choices_in_words(shape: Shape) -> str:
    titles = {repr(choice): title for choice, title in choice_titles(shape)}
    names = [
        f"{shown(choice)} ({titles[repr(choice)]})" if repr(choice) in titles else shown(choice)
        for choice in shape.choices or ()
        if choice is not None
    ]
    if len(names) > _MOST_LISTED:
        return f"{', '.join(names[:8])} or one of {len(names) - 8} others"
    return listed(names or ["none"])


@per_shape
def expectation(shape: Shape) -> str:
    """What fits, such as `a whole number from 1 to 5`. Empty where any text or number does."""
    if shape.choices is not None:
        return choices_in_words(shape)
    if shape.is_decimal:
        return _number(shape.numeric) if shape.numeric.types & NUMBERS else "a number"
    if len(options := scalar_options(shape)) > 1:
        if len({str(option.get("format")).removesuffix("-local") for option in options}) == 1:
            options = options[-1:] if options[0].get("format") else options
        found = dict.fromkeys(expectation(option) or kind_in_words(option) for option in options)
        return "" if list(found) == ["text"] else ", or ".join(found)
    shape = options[0] if options else shape
    if "string" not in shape.types:
        return _number(shape) if shape.types & NUMBERS else ""
    return _FORMATS.get(shape.get("format")) or _pattern(shape) or _length(shape)


def _number(shape: Shape) -> str:
    ends = {
        words: figure(bound)
        for keyword, words in _BOUND_WORDS.items()
        if (bound := shape.get(keyword)) is not None and abs(bound) < 2**31 - 1
    }
    if ends.keys() == {"at least", "at most"}:
        span = f" from {ends['at least']} to {ends['at most']}"
    else:
        span = ", " * bool(ends) + " and ".join(f"{words} {end}" for words, end in ends.items())
    step = f", in steps of {figure(shape.get('multipleOf'))}" if shape.get("multipleOf") else ""
    return f"{'a number' if 'number' in shape.types else 'a whole number'}{span}{step}"


_BOUND_WORDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


def _pattern(shape: Shape) -> str:
    return patterns.in_words(shape.get("pattern", "")) or ""


def _length(shape: Shape) -> str:
    least, most = shape.get("minLength", 0), shape.get("maxLength")
    if least < 2:
        return ""
    span = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
    return f"{span} characters long"


@per_shape
def examples(shape: Shape) -> list[Any]:
    given = shape.present.get("examples")
    found = [*(given if isinstance(given, list) else ()), *shape.present.all_of("example")]
    return [example for example in found if example is not None and shape.accepts(example)][:3]


def samples(values: Iterable[Any]) -> str:
    found = list(map(quoted, values))
    return f"For example: {listed(found)}." if found else ""


def count_in_words(shape: Shape) -> str:
    least, most = shape.get("minItems", 0), shape.get("maxItems")
    if most is None or most > 1000:
        return f"at least {least}" if least else ""
    return str(most) if least == most else f"{least} to {most}" if least else f"up to {most}"


def requirement(shape: Shape, about: str = "", secret: bool = False) -> str:
    """`expectation` as a sentence, for a leaf or a list of them. `about` has been said already."""
    if _is_list(shape):
        return _list_requirement(shape.present, secret)
    if shape.choices is not None:
        said = set(re.findall(r"[\w-]+", about))
        is_said = about and all(choice in said for choice in map(shown, shape.choices))
        return "" if secret or is_said else f"It can be {expectation(shape)}."
    if secret and any(option.choices for option in scalar_options(shape)):
        return ""
    expected = expectation(shape)
    is_said = expected == "a number" and "number" in about.lower()
    barred = None if secret else shape.present.inner("not").choices
    return sentences(
        f"It should be {expected}." if expected and not is_said else "",
        f"It can't be {choices_in_words(shape.present.inner('not'))}." if barred else "",
    )


def _is_list(shape: Shape) -> bool:
    return shape.choices is None and shape.types - {"null"} == {"array"}


def _list_requirement(shape: Shape, secret: bool) -> str:
    count = count_in_words(shape)
    each = "" if secret else expectation(shape.child(0))
    among = "" if secret else expectation(shape.child(0).joined(*shape.all_of("contains")))
    is_counted = count not in ("", "at least 1")
    return sentences(
        f"Give {count}, with commas between them." if is_counted else "Put commas between them.",
        each and f"Each can be {each}.",
        shape.get("contains") and among and f"One must be {among}.",
    )


def last_resort(shape: Shape, value: Any) -> str:
    """The pattern itself, where there is no better way to say it."""
    from clerkwork.contracts.schema.validator import matches

    if not isinstance(value, str):
        return ""
    failed = [p for p in shape.present.all_of("pattern") if not matches(p, value)]
    is_worded = bool(failed) and bool(patterns.in_words(failed[0]))
    return f"It must match the pattern `{failed[0]}`." if failed and not is_worded else ""


# What is wrong


def fault(shape: Shape, value: Any, what: str) -> str:
    """Why a value does not fit, without quoting it. `what` is the label of its place."""
    if shape.choices is not None:
        return f"What I have for {what} is not one of the choices."
    if value is None:
        return f"I need a value for {what}."
    if type_of(value) not in shape.types:
        given = _KINDS["number" if type_of(value) == "integer" else type_of(value)]
        if shape.types & NUMBERS and type_of(value) == "number":
            given = "a fraction"
        return f"I need {kind_in_words(shape)} for {what}, and what I have is {given}."
    options = [option for option in scalar_options(shape) if "string" in option.types]
    if isinstance(value, list):
        found = _list_fault(shape.present, value, what)
    else:
        is_text = isinstance(value, str) and len(options) == 1
        found = _text_fault(options[0], value, what) if is_text else ""
    return found or f"What I have for {what} doesn't look right."


def _list_fault(shape: Shape, items: list[Any], what: str) -> str:
    if len(items) > shape.get("maxItems", len(items)):
        return f"That is too many for {what}."
    if len(items) < shape.get("minItems", 0):
        return f"That is too few for {what}."
    is_repeated = shape.get("uniqueItems") and len(set(map(repr, items))) < len(items)
    return f"Nothing may come twice in {what}." if is_repeated else ""


def _text_fault(shape: Shape, text: str, what: str) -> str:
    if len(text) > (most := shape.get("maxLength", len(text))):
        return f"{what} is too long: I can take {most} character{'s' * (most != 1)} at most."
    if len(text) < (least := shape.get("minLength", 0)):
        return f"{what} {'is too short' if least > 1 else 'cannot be empty'}."
    return ""


def broken_bound(shape: Shape, value: Any, what: str) -> str:
    """The bound that a number is beyond, as a sentence. Empty if that is not its fault."""
    if type_of(value) not in NUMBERS or shape.choices is not None:
        return ""
    number = exact(value) or Decimal()
    bounds = {keyword: exact(shape.numeric.get(keyword)) for keyword in _BOUND_WORDS}
    if (most := bounds["maximum"]) is not None and number > most:
        return f"{figure(most)} is the most I can take for {what}."
    if (least := bounds["minimum"]) is not None and number < least:
        return f"{figure(least)} is the least I can take for {what}."
    if (below := bounds["exclusiveMaximum"]) is not None and number >= below:
        return f"{what} has to stay below {figure(below)}."
    if (above := bounds["exclusiveMinimum"]) is not None and number <= above:
        return f"{what} has to be above {figure(above)}."
    return ""
