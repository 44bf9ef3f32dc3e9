"""What the words around an expression do to it."""

import re

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Senses, Span
from clerkwork.forms.parsing.grammar.field import Kind

_LEAD_INS = ("the", "on", "at", "of", "a", "roughly")
_NUMBERS = ("digits", "quantity", "scale", "fraction", "vague_number")
_CALENDAR = ("month", "weeks_away", "months_away", "years_away", "year")
# Digits or letters that run on, as in A-450, 4500/7 and 5'10.
_RUNS_INTO = re.compile(r"(?:\w|\w[-/_@]|[0-9][.,:']|[#@=\\])\Z")
_RUNS_ON = re.compile(r"\w|[_@]\w|[.,:'/-][0-9]|-[A-Z]{1,2}\b")
_NEGATION_REACH = 4


def among_neighbours(chart: Chart, spans: list[Span], kind: Kind) -> list[Span]:
    """The same spans, with doubt on each that its surroundings may change."""
    starts, ends = {span.start for span in spans}, {span.end for span in spans}
    judged = []
    for span in spans:
        senses: Senses = span.value
        if not chart.is_whole(span):
            senses = senses.bound(
                _is_part_of_code(chart, span) or _is_beside_number(chart, span, kind)
            )
            senses = senses.doubted(
                _is_changed(chart, span, kind)
                or _is_negated(chart, span, starts)
                or _is_joined(chart, span, kind, starts, ends)
            )
            is_rough = kind in ("number", "duration") and chart.ending(span.start, "roughly")
            senses = senses.at_best(Certainty.SPOKEN, is_rough)
        judged.append(span._replace(value=senses))
    return judged


def _is_part_of_code(chart: Chart, span: Span) -> bool:
    start, end = chart.tokens[span.start].start, chart.tokens[span.end - 1].end
    before = _RUNS_INTO.search(chart.line[max(start - 2, 0) : start])
    after = _RUNS_ON.match(chart.line, end)
    # A date and a time are written together in 2027-01-05T14:30.
    is_iso = chart.word(span.start - 1) == "t" or chart.word(span.end) == "t"
    return bool(before or after) and not (is_iso and span.end - span.start > 2)


def _is_beside_number(chart: Chart, span: Span, kind: Kind) -> bool:
    """Numbers in a row are a phone number, a code, or a way of speaking that is not known."""
    before = chart.skip_back(span.start, ")", "(")
    after = chart.skip(span.end, ")", "(")
    others = ("time", "date") if kind == "number" else ("date",) if kind == "time" else ("time",)
    if chart.starting(span.start, *_NUMBERS) and chart.ending(before, *_NUMBERS, "point"):
        is_article = chart.ending(before, "a") and kind != "number"
        if not is_article and not _any_firm(chart.ending(before, *others)):
            return True
    if chart.ending(span.end, *_NUMBERS) and chart.starting(after, *_NUMBERS):
        is_article = chart.starting(after, "a")
        return not is_article and not _any_firm(chart.starting(after, *others))
    return False


def _any_firm(spans: list[Span]) -> bool:
    return any(span.value.free_standing and span.end - span.start > 1 for span in spans)


def _is_changed(chart: Chart, span: Span, kind: Kind) -> bool:
    start = span.start
    for _ in range(3):
        if chart.ending(start, "changes_next") or (
            kind == "number" and chart.ending(start, "changes_next_number", "part")
        ):
            return True
        start = min((each.start for each in chart.ending(start, *_LEAD_INS)), default=start)
    end = chart.skip(span.end, "-")
    if chart.starting(end, "changes_last"):
        return True
    if kind in ("date", "moment") and _has_more_calendar(chart, span):
        return True
    if kind in ("time", "moment") and _has_unknown_zone(chart, span):
        return True
    if kind in ("number", "duration"):
        # "3 tickets more", "two and a bit", and the inches of "5 feet 10".
        is_counted = chart.word(end).isalpha() and end not in chart.known
        has_rest = chart.ending(span.end, "units") and chart.starting(end, "quantity")
        return bool(
            (is_counted and chart.starting(end + 1, "changes_count"))
            or (has_rest and not chart.starting(end, "a"))
            or (chart.ending(span.start, "units") and chart.ending(span.start - 1, "quantity"))
            or chart.starting(chart.skip(end, "and"), "part", "point")
        )
    return False


def _has_more_calendar(chart: Chart, span: Span) -> bool:
    """Whether it goes on in a way that no rule took, as in "Friday of the following week"."""
    after = chart.skip(span.end, "of", "in", "the")
    units = [s.value for i in (after, after + 1) for s in chart.starting(i, "unit")]
    is_period = {"week", "month", "year"} & set(units) and not chart.starting(
        after, "for", ",", ".", "quantity"
    )
    before = chart.skip_back(span.start, "of", "the")
    return bool(
        is_period
        or chart.starting(after, *_CALENDAR, "changes_last_date")
        or chart.ending(before, "next", "last", "ordinal", "end_of")
        or (
            chart.ending(span.start, "units")
            and not chart.starting(span.start, "on", "the", "hence")
            and any(s.value == "week" for s in chart.ending(span.start, "unit"))
        )
    )


def _has_unknown_zone(chart: Chart, span: Span) -> bool:
    after = chart.skip(span.end, "(", ",")
    is_name = [
        chart.is_noun(index) or bool(chart.starting(index, "common"))
        for index in (after, after + 1)
    ]
    reach = 1 + is_name[0] + all(is_name)
    text = chart.tokens[after].text if after < len(chart.tokens) else ""
    return bool(re.fullmatch("[A-Z]{1,4}T", text)) or any(
        chart.starting(index, "zone_word")
        for index in range(after, after + reach)
        if index == after or not chart.ending(index, "points_at")
    )


def _is_negated(chart: Chart, span: Span, starts: set[int]) -> bool:
    for index in range(span.start, max(span.start - _NEGATION_REACH, 0), -1):
        if chart.ending(index, "negation"):
            return True
        if not chart.word(index - 1).isalnum() or chart.ending(index, "contrast"):
            break
    for index in range(span.end, span.end + 3):
        if found := chart.starting(index, "negation"):
            # In "Friday not Saturday", it belongs to what follows.
            return not {found[0].end, chart.skip(found[0].end, *_LEAD_INS)} & starts
        if not chart.word(index).isalnum() or chart.starting(index, "contrast", "and"):
            break
    return False


def _is_joined(chart: Chart, span: Span, kind: Kind, starts: set[int], ends: set[int]) -> bool:
    """Whether it is one end of a range, or one of several alternatives."""
    # The two ends of a stay are each a date that was meant.
    links = ("joiner",) if kind in ("date", "moment") else ("joiner", "until")
    if (
        kind != "number"
        and (span.end in starts or span.start in ends)
        and (
            chart.ending(span.end, "weekday")
            or chart.starting(span.start, "weekday")
            or kind == "date"
        )
    ):
        return True
    for link in chart.starting(chart.skip(span.end, ","), *links):
        nexts = {link.start, link.end, chart.skip(link.end, *_LEAD_INS)}
        is_dashed = chart.word(link.start) == "-" and chart.starting(link.end, "digits")
        if (
            nexts & starts
            or is_dashed
            or (
                kind == "date"
                and chart.starting(link.end, "day")
                and not chart.is_noun(link.end + 1)
            )
        ):
            return True
    before = chart.skip_back(span.start, *_LEAD_INS)
    for link in (
        chart.ending(before, *links)
        + chart.ending(span.start, *links)
        + chart.starting(span.start, *links)
    ):
        if chart.skip_back(link.start, ",") in ends - {span.end}:
            return True
        if chart.word(link.start) == "-" and chart.ending(link.start, "digits"):
            return True
    # The second half of "between 3 and 5".
    if chart.ending(before, "and") and before - 1 in ends:
        first = max(start for start in starts if start < before)
        return bool(chart.ending(chart.skip_back(first, *_LEAD_INS), "changes_next"))
    return False
