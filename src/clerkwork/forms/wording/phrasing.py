"""The words of a question: what a place takes, and what is wrong with its value."""

import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import reduce, wraps
from typing import Any, TypeVar

from clerkwork.contracts.rules import exact
from clerkwork.contracts.schema.shapes import NUMBERS, Shape, per_shape, type_of
from clerkwork.forms.languages import messages
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.wording import patterns
from clerkwork.forms.wording.messages import ENGLISH, listed, say
from clerkwork.forms.wording.notation import mentioned, number, written

T = TypeVar("T")

_LONGEST_DESCRIPTION = 220
_MOST_LISTED = 15
_KINDS = ("string", "number", "integer", "boolean", "array", "object")
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_IS_BEYOND = {
    "maximum": operator.gt,
    "minimum": operator.lt,
    "exclusiveMaximum": operator.ge,
    "exclusiveMinimum": operator.le,
}
_FORMATS_ALIKE = {"iso8601-duration": "duration", "idn-email": "email", "iri": "uri"}


def sentences(*parts: str | None) -> str:
    return " ".join([part[0].upper() + part[1:] for part in parts if part])


def per_shape_and_language(work: Callable[[Shape, Locale], T]) -> Callable[[Shape, Locale], T]:
    """Remember the words for each shape, until their language's catalogue changes."""

    @wraps(work)
    def remembered(shape: Shape, locale: Locale) -> T:
        key, catalogue = (work, locale.wording), messages(locale.wording)
        if key not in shape.memo or shape.memo[key][0] is not catalogue:
            shape.memo[key] = catalogue, work(shape, locale)
        found: T = shape.memo[key][1]
        return found

    return remembered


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
    if not shape.alternatives or shape.get("format") == "decimal":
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


def kinds_of(shape: Shape) -> list[str]:
    """Its types other than null. A whole number goes without saying beside a number."""
    kinds = shape.types - ({"integer"} if "number" in shape.types else set())
    return [kind for kind in _KINDS if kind in kinds]


def kind_in_words(shape: Shape, locale: Locale = UNKNOWN) -> str:
    return listed([say(f"kind.{kind}", locale) for kind in kinds_of(shape) or ["nothing"]], locale)


def choices_in_words(shape: Shape, locale: Locale) -> str:
    titles = {repr(choice): f" ({title})" for choice, title in choice_titles(shape)}
    names = [
        written(choice, locale) + titles.get(repr(choice), "")
        for choice in shape.choices or ()
        if choice is not None
    ]
    if len(names) > _MOST_LISTED:
        return say("needs.many_choices", locale, some=", ".join(names[:8]), count=len(names) - 8)
    return listed(names or [say("value.none", locale)], locale)


@per_shape_and_language
def expectation(shape: Shape, locale: Locale) -> str:
    """What fits, such as `a whole number from 1 to 5`. Empty where any text or number does."""
    if shape.choices is not None:
        return choices_in_words(shape, locale)
    options = scalar_options(shape)
    if is_only_decimal(shape):
        is_bounded = shape.numeric.types & NUMBERS
        return _number(shape.numeric, locale) if is_bounded else say("kind.number", locale)
    if len(options) > 1:
        if len({str(option.get("format")).removesuffix("-local") for option in options}) == 1:
            options = options[-1:] if options[0].get("format") else options
        found = dict.fromkeys(expectation(o, locale) or kind_in_words(o, locale) for o in options)
        if list(found) == [say("kind.string", locale)]:
            return ""
        return reduce(lambda one, other: say("kind.either", locale, first=one, second=other), found)
    shape = options[0] if options else shape
    if "string" not in shape.types:
        return _number(shape, locale) if shape.types & NUMBERS else ""
    kind = str(shape.get("format"))
    if (code := f"format.{_FORMATS_ALIKE.get(kind, kind)}") in messages(ENGLISH):
        return say(code, locale)
    return patterns.in_words(shape.get("pattern", ""), locale) or _length(shape, locale)


def is_only_decimal(shape: Shape) -> bool:
    """A decimal, as opposed to a union that has one among its members."""
    return shape.is_decimal and all(
        option.get("format") == "decimal" or option.types <= NUMBERS
        for option in scalar_options(shape)
    )


def _number(shape: Shape, locale: Locale) -> str:
    text = say("kind.number" if "number" in shape.types else "kind.integer", locale)
    ends = {
        keyword: number(bound, locale)
        for keyword in _BOUNDS
        if (bound := shape.get(keyword)) is not None and abs(bound) < 2**31 - 1
    }
    if ends.keys() == {"minimum", "maximum"}:
        text = say("number.between", locale, kind=text, least=ends["minimum"], most=ends["maximum"])
    elif ends:
        bounds = [say(f"number.{keyword}", locale, bound=end) for keyword, end in ends.items()]
        text = say("number.bounded", locale, kind=text, bounds=listed(bounds, locale, "and"))
    step = shape.get("multipleOf")
    return say("number.steps", locale, kind=text, step=number(step, locale)) if step else text


def _length(shape: Shape, locale: Locale) -> str:
    if (least := shape.get("minLength", 0)) < 2:
        return ""
    return say("length.characters", locale, span=_span(least, shape.get("maxLength"), locale))


def _span(least: int, most: int | None, locale: Locale) -> str:
    if most is None:
        return say("span.at_least", locale, least=least) if least else ""
    if least == most:
        return str(most)
    return say("span.between" if least else "span.up_to", locale, least=least, most=most)


@per_shape
def examples(shape: Shape) -> list[Any]:
    given = shape.present.get("examples")
    found = [*(given if isinstance(given, list) else ()), *shape.present.all_of("example")]
    return [example for example in found if example is not None and shape.accepts(example)][:3]


def samples(shape: Shape, values: Iterable[Any], locale: Locale) -> str:
    found = [mentioned(shape, value, locale) for value in values]
    return say("needs.examples", locale, examples=listed(found, locale)) if found else ""


def count_in_words(shape: Shape, locale: Locale) -> str:
    most = shape.get("maxItems")
    return _span(shape.get("minItems", 0), None if most is None or most > 1000 else most, locale)


def requirement(
    shape: Shape, about: str = "", secret: bool = False, locale: Locale = UNKNOWN
) -> str:
    """`expectation` as a sentence, for a leaf or a list of them. `about` has been said already."""
    if _is_list(shape):
        return _list_requirement(shape.present, secret, locale)
    expected = expectation(shape, locale)
    if shape.choices is not None:
        said = set(re.findall(r"[\w-]+", about))
        is_said = about and all(written(choice, locale) in said for choice in shape.choices)
        return "" if secret or is_said else say("needs.choices", locale, choices=expected)
    if secret and any(option.choices for option in scalar_options(shape)):
        return ""
    is_said = expected == "a number" and "number" in about.lower()
    needs = say("needs.expected", locale, expected=expected) if expected and not is_said else ""
    return sentences(needs, "" if secret else _barred(shape, locale))


@per_shape_and_language
def _barred(shape: Shape, locale: Locale) -> str:
    if not shape.present.all_of("not") or not (barred := shape.present.inner("not")).choices:
        return ""
    return say("needs.not", locale, choices=choices_in_words(barred, locale))


def _is_list(shape: Shape) -> bool:
    return shape.choices is None and shape.types - {"null"} == {"array"}


def _list_requirement(shape: Shape, secret: bool, locale: Locale) -> str:
    span, item = count_in_words(shape, locale), shape.child(0)
    each = "" if secret else expectation(item, locale)
    among = "" if secret else expectation(item.joined(*shape.all_of("contains")), locale)
    is_counted = span not in ("", _span(1, None, locale))
    return sentences(
        say("needs.counted" if is_counted else "needs.commas", locale, span=span),
        each and say("needs.each", locale, expected=each),
        shape.get("contains") and among and say("needs.contains", locale, expected=among),
    )


def last_resort(shape: Shape, value: Any, locale: Locale) -> str:
    """The pattern itself, where there is no better way to say it."""
    from clerkwork.contracts.schema.validator import matches

    if not isinstance(value, str):
        return ""
    failed = [p for p in shape.present.all_of("pattern") if not matches(p, value)]
    if not failed or patterns.in_words(failed[0], locale):
        return ""
    return say("needs.pattern", locale, pattern=f'"{failed[0]}"')


# What is wrong


def fault(shape: Shape, value: Any, what: str, locale: Locale) -> str:
    """Why a value does not fit, without quoting it. `what` is the label of its place."""
    if shape.choices is not None:
        return say("fault.choice", locale, what=what)
    if value is None:
        return say("fault.null", locale, what=what)
    if (kind := type_of(value)) not in shape.types:
        is_fraction = shape.types & NUMBERS and kind == "number"
        kind = "fraction" if is_fraction else "number" if kind == "integer" else kind
        expected, given = kind_in_words(shape, locale), say(f"kind.{kind}", locale)
        return say("fault.type", locale, what=what, expected=expected, given=given)
    options = [option for option in scalar_options(shape) if "string" in option.types]
    if isinstance(value, list):
        return say(_list_fault(shape.present, value), locale, what=what)
    if isinstance(value, str) and len(options) == 1:
        most = options[0].get("maxLength")
        return say(_text_fault(options[0], value), locale, what=what, count=most)
    return say("fault.unfit", locale, what=what)


def _list_fault(shape: Shape, items: list[Any]) -> str:
    if len(items) > shape.get("maxItems", len(items)):
        return "fault.too_many"
    if len(items) < shape.get("minItems", 0):
        return "fault.too_few"
    is_repeated = shape.get("uniqueItems") and len(set(map(repr, items))) < len(items)
    return "fault.twice" if is_repeated else "fault.unfit"


def _text_fault(shape: Shape, text: str) -> str:
    if len(text) > shape.get("maxLength", len(text)):
        return "fault.too_long"
    if len(text) < (least := shape.get("minLength", 0)):
        return "fault.too_short" if least > 1 else "fault.empty"
    return "fault.unfit"


def broken_bound(shape: Shape, value: Any, what: str, locale: Locale) -> str:
    """The bound that a number is beyond, as a sentence. Empty if that is not its fault."""
    if type_of(value) not in NUMBERS or shape.choices is not None:
        return ""
    given = exact(value) or Decimal()
    for keyword, is_beyond in _IS_BEYOND.items():
        if (bound := exact(shape.numeric.get(keyword))) is not None and is_beyond(given, bound):
            return say(f"fault.{keyword}", locale, what=what, bound=number(bound, locale))
    return ""
