"""What the words around an expression do to it."""

import re
from itertools import pairwise

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Senses, Span
from clerkwork.forms.parsing.grammar.field import Kind

_LEAD_INS = ("the", "on", "at", "of", "a", "roughly")
_NUMBERS = ("digits", "quantity", "scale", "fraction", "vague_number")
_CALENDAR = ("month", "weeks_away", "months_away", "years_away", "year")
_CHANGES_NEXT: dict[Kind, tuple[str, ...]] = {
    "number": ("changes_next_number", "part"),
    "duration": ("changes_next_number",),
    "date": ("changes_next_date",),
    "moment": ("changes_next_date",),
    "time": ("changes_next_time",),
}
# Digits or letters that run on, as in A-450, 4500/7 and 5'10.
_RUNS_INTO = re.compile(r"(?:\w|\w[-/_@]|[0-9][.,:']|[#@=\\])\Z")
_RUNS_ON = re.compile(r"\w|[_@]\w|[.,:'/-][0-9]|-[A-Z]{1,2}\b")
_NEGATION_REACH = 4


def among_neighbours(chart: Chart, spans: list[Span], kind: Kind) -> list[Span]:
    """The same spans, with doubt on each that its surroundings may change."""
    linked: set[int] = set()
    for index, (first, second) in enumerate(pairwise(spans)):
        if _are_linked(chart, first, second, kind):
            linked |= {index, index + 1}
    starts = {span.start for span in spans}
    judged = []
    for index, span in enumerate(spans):
        senses: Senses = span.value
        if not chart.is_whole(span):
            senses = senses.bound(_runs_on(chart, span) or _is_beside_number(chart, span, kind))
            senses = senses.doubted(
                index in linked
                or _is_changed_before(chart, span, kind)
                or _is_changed_after(chart, span, kind)
                or _is_negated(chart, span, starts)
            )
            if kind in ("number", "duration") and chart.ending(span.start, "roughly"):
                senses = senses.at_best(Certainty.SPOKEN).doubted(kind == "number")
        judged.append(span._replace(value=senses))
    return judged


def _are_linked(chart: Chart, first: Span, second: Span, kind: Kind) -> bool:
    """Whether two expressions are a range, alternatives, or the parts of one."""
    gap = chart.skip(first.end, ",")

    def is_across(*kinds: str) -> bool:
        links = chart.starting(gap, *kinds)
        return any(second.start in range(gap, chart.skip(s.end, *_LEAD_INS) + 1) for s in links)

    if is_across("joiner"):
        return True
    if is_across("and") and _is_changed_before(chart, first, kind):
        return True  # "Between 3 and 5."
    if kind in ("date", "moment"):
        # The two ends of a stay are each a date that was meant.
        return first.end == second.start
    if kind == "number" and chart.ending(first.end, "units"):
        if is_across("of") and not first.value.free_standing:
            return True  # "20% of 500."
        # "5 feet 10" and "a week and 2 days".
        is_measure = chart.ending(second.end, "units")
        if first.end == second.start or (is_measure and (gap == second.start or is_across("and"))):
            return True
    is_apart = kind == "number" and not (first.value.free_standing and second.value.free_standing)
    return is_across("until") and not is_apart


def _runs_on(chart: Chart, span: Span) -> bool:
    start, end = chart.tokens[span.start].start, chart.tokens[span.end - 1].end
    before = _RUNS_INTO.search(chart.line[max(start - 2, 0) : start])
    after = _RUNS_ON.match(chart.line, end)
    # A date and a time are written together in 2027-01-05T14:30.
    is_iso = "t" in (chart.word(span.start - 1), chart.word(span.end)) and span.end - span.start > 2
    return bool(before or after) and not is_iso


def _is_beside_number(chart: Chart, span: Span, kind: Kind) -> bool:
    """Numbers in a row are a phone number, a code, or a way of speaking that is not known."""
    others = {"number": ("time", "date"), "time": ("date",)}.get(kind, ("time",))

    def is_loose(numbers: list[Span], owners: list[Span]) -> bool:
        is_owned = any(s.value.free_standing and s.end - s.start > 1 for s in owners)
        return not is_owned and any(not chart.is_a("a", each) for each in numbers)

    before, after = chart.skip_back(span.start, ")", "("), chart.skip(span.end, ")", "(")
    if chart.starting(span.start, *_NUMBERS) and is_loose(
        chart.ending(before, *_NUMBERS, "point"), chart.ending(before, *others)
    ):
        return True
    return bool(chart.ending(span.end, *_NUMBERS)) and is_loose(
        chart.starting(after, *_NUMBERS), chart.starting(after, *others)
    )


def _is_changed_before(chart: Chart, span: Span, kind: Kind) -> bool:
    start = span.start
    for _ in range(3):
        if chart.ending(start, "changes_next", *_CHANGES_NEXT[kind]):
            return True
        start = min((each.start for each in chart.ending(start, *_LEAD_INS)), default=start)
    if chart.word(span.start - 1) == "-":
        # A sign, or a range whose other end is only a figure.
        is_sign = chart.is_joined(span.start) and kind == "duration"
        return is_sign or bool(chart.ending(span.start - 1, "digits"))
    if kind not in ("date", "moment"):
        # The 2 of "2 or 3 hours".
        links = chart.ending(span.start, "joiner", "until") if kind == "duration" else []
        return any(chart.ending(link.start, "quantity") for link in links)
    # "Last March 5" and "the week of March 5".
    before = chart.skip_back(span.start, "of", "the")
    is_week = any(each.value == "week" for each in chart.ending(before, "unit"))
    is_own_clause = chart.starting(span.start, "on", "hence")
    return bool(chart.ending(before, "next", "last", "ordinal", "end_of")) or (
        is_week and not is_own_clause
    )


def _is_changed_after(chart: Chart, span: Span, kind: Kind) -> bool:
    end = chart.skip(span.end, "-")
    if chart.starting(end, "changes_last"):
        return True
    if chart.starting(end, "changes_length") and chart.ending(span.end, "length"):
        return True
    # "March 3 or 4" and "an hour or two".
    for link in chart.starting(span.end, "joiner"):
        is_number = chart.starting(link.end, "digits", "spelled")
        if kind != "time" and is_number and not _is_time_of_day(chart, link.end, kind):
            return True
    if kind in ("date", "moment") and _has_more_calendar(chart, span, kind):
        return True
    if kind in ("time", "moment"):
        return _has_unknown_zone(chart, span)
    # "3 tickets more", "two and a half of", and the 15 of "2 days 15".
    is_counted = chart.is_noun(end) and chart.starting(end + 1, "changes_count")
    has_rest = kind == "duration" and chart.starting(end, "digits") and not chart.is_noun(end + 1)
    has_part = kind != "date" and chart.starting(chart.skip(end, "and"), "part", "point")
    return bool(is_counted or has_rest or has_part)


def _has_more_calendar(chart: Chart, span: Span, kind: Kind) -> bool:
    """Whether it goes on in a way that no rule took, as in "Friday of the following week"."""
    after = chart.skip(span.end, "of", "in", "the")
    if chart.starting(after, *_CALENDAR):
        return True
    if links := chart.starting(after, "changes_last_date"):
        return not _is_time_of_day(chart, links[0].end, kind)
    units = {each.value for index in (after, after + 1) for each in chart.starting(index, "unit")}
    is_own_clause = chart.starting(after, "for", ",", ".", "quantity")
    return bool(units & {"week", "month", "year"}) and not is_own_clause


def _is_time_of_day(chart: Chart, index: int, kind: Kind) -> bool:
    """Whether a time begins here, which leaves a date as it is: "Friday after 5 pm"."""
    return kind == "date" and any(s.value.free_standing for s in chart.starting(index, "time"))


def _has_unknown_zone(chart: Chart, span: Span) -> bool:
    """As in "5 pm NZST", "5 pm berlin time" and "5 pm New York time"."""
    after = chart.skip(span.end, "(", ",")
    words = [token.text for token in chart.tokens[after : after + 2]]
    if words and chart.is_noun(after) and re.fullmatch("[A-Z]{2,5}", words[0]):
        return True
    name = 2 if all(map(str.istitle, words)) else 1 if chart.is_noun(after) else 0
    return any(chart.starting(after + length, "zone_word") for length in range(name + 1))


def _is_negated(chart: Chart, span: Span, starts: set[int]) -> bool:
    for index in range(span.start, max(span.start - _NEGATION_REACH, 0), -1):
        if chart.ending(index, "negation"):
            return True
        if not chart.word(index - 1).isalnum() or chart.ending(index, "contrast"):
            break
    for index in range(span.end, span.end + _NEGATION_REACH):
        if found := chart.starting(index, "negation"):
            # In "Friday not Saturday", it belongs to what follows.
            return not {found[0].end, chart.skip(found[0].end, *_LEAD_INS)} & starts
        if not chart.word(index).isalnum() or chart.starting(index, "contrast", "and"):
            break
    return False
