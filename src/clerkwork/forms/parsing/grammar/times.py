"""Times of day, and moments, which are a date with a time."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span, spoken
from clerkwork.forms.parsing.grammar.dates import DateRules
from clerkwork.forms.parsing.grammar.durations import DAY

_DIGITAL = re.compile(
    r"(?<![0-9])(?<![0-9]:)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)?"
)
_UNMARKED = re.compile(r"(?<![0-9.,])([0-9]{1,2})[.,]?([0-5][0-9])(?![0-9])")
_OFFSET = re.compile(
    r"(?<![a-z])(?:(?:utc|gmt) ?(?=[-+])|(?=[-+]))([-+])([0-9]{1,2})(?::?([0-5][0-9]))?(?![0-9])"
    r"|(?<![a-z])(?:utc|gmt|z)(?![a-z])",
    re.I,
)
_IANA = re.compile(r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+){1,2}")
_NOON = 12 * 60
_MIDNIGHT = 24 * 60


class Clock(NamedTuple):
    hour: int
    # Below zero for "quarter to".
    minute: int = 0
    second: int = 0
    microsecond: int = 0
    # As a timetable has it: 7:30 or 7h30.
    is_digital: bool = False
    # It is on the 24-hour clock whatever the hour, as 07:30 and "noon" are.
    is_fixed: bool = False
    # Nothing in it says that it is a time, as in 7 or 7.30.
    is_bare: bool = False
    certainty: Certainty = Certainty.SURE


class TimeRules:
    """Adds `time` and `moment`, whose values are `Senses`."""

    def __init__(self, dates: DateRules) -> None:
        self.dates = dates
        self.chart = dates.chart

    def add_times(self) -> None:
        _add_clocks(self.chart)
        _add_spoken_clocks(self.chart)
        self._add_dayparts()
        self._add_zones()

    def _add_dayparts(self) -> None:
        chart = self.chart
        for m in chart.find("meridiem .?"):
            chart.add("half_day", m, m["meridiem"])
        for m in chart.find("at|roughly roughly? hour_article?", "hour_article", "at? sharp"):
            chart.add("lead", m, True)
        for m in chart.find(
            "lead? clock sharp? half_day? sharp?",
            "lead? clock half_day? sharp? in|of|at|on? the? daypart",
            "daypart ,? lead? clock half_day?",
        ):
            clock: Clock = m["clock"]
            is_led = "lead" in m or "sharp" in m
            is_marked = is_led or "half_day" in m or "daypart" in m
            is_count = clock.is_bare and m.end == m.parts["clock"].end and chart.is_noun(m.end)
            if is_count and (chart.starting(m.end, "units") or (is_marked and not is_led)):
                continue
            senses = self._times(m)
            if clock.is_bare and not is_led and "half_day" not in m:
                # "A table for 4 in the evening."
                may_count = chart.ending(m.start, "for") or chart.ending(m.end, "days_away")
                senses = senses.at_best(Certainty.SPOKEN, may_count or not is_marked)
                senses = replace(senses, free_standing=is_marked or chart.is_whole(m))
            elif clock.is_bare and "half_day" not in m and "daypart" not in m:
                senses = senses.at_best(
                    Certainty.SPOKEN, is_count or chart.starting(m.start, "roughly")
                )
            chart.add("time", m, senses)

    def _times(self, m: Match) -> Senses:
        clock: Clock = m["clock"]
        minutes = (clock.hour * 60 + clock.minute) % _MIDNIGHT
        either = [minutes % _NOON, minutes % _NOON + _NOON]
        is_small = 1 <= clock.hour <= 12
        if "half_day" in m or "daypart" in m:
            options = either if is_small else [minutes]
            fitting = [each for each in options if _is_within(each, m)]
            # "Quarter to 12 pm" and "12 in the morning" are said of both halves of the day.
            is_unclear = clock.hour == 12 and (
                clock.minute < 0
                if "half_day" in m
                else fitting == either[:1] and _is_within(540, m)
            )
            senses = spoken(options if is_unclear else fitting or options).doubted(not fitting)
        else:
            senses = spoken([minutes] if not is_small or self._is_plain(m) else either)
        values = tuple(
            time(each // 60, each % 60, clock.second, clock.microsecond) for each in senses.values
        )
        return Senses(values, max(senses.certainty, clock.certainty))

    def _is_plain(self, m: Match) -> bool:
        """Whether an hour up to 12 is on the 24-hour clock, with no word to say so."""
        chart, clock = self.chart, m["clock"]
        elsewhere = [s for s in chart.all("daypart") if not s.overlaps(m)]
        if any(not _holds(span.value, clock.hour * 60) for span in elsewhere):
            return False
        if clock.is_fixed or (clock.hour == 12 and not clock.is_bare):
            return True
        is_technical = (
            chart.is_whole(m)
            or chart.starting(m.end, "offset")
            or chart.ending(chart.skip_back(m.start, ","), "year", "numeric_date")
        )
        return clock.is_digital and (
            (clock.hour >= 10 and bool(is_technical))
            or (clock.hour >= 7 and chart.vocabulary.settings.get("clock_24", False))
        )

    def _add_zones(self) -> None:
        chart = self.chart
        for span in chart.all("zone_name"):
            if chart.text(span).isupper() or chart.word(span.start) not in ("et", "est", "ist"):
                chart.add("zone", span, Senses((ZoneInfo(span.value),)).doubted())
        for span in chart.written(_IANA):
            with suppress(KeyError, ValueError, OSError):
                chart.add("zone", span, Senses((ZoneInfo(span.value[0]),)))
        for m in chart.find("time ,? zone|offset", "time ( zone|offset )"):
            zone = m["zone"] or self._offset(m)
            if zone is not None:
                values = tuple(each.replace(tzinfo=zone.values[0]) for each in m["time"].values)
                chart.add("time", m, replace(m["time"], values=values).at_best(zone.certainty))

    def _offset(self, m: Match) -> Senses | None:
        """A zone, unless it is the end of a range, as in 14:00-16:00."""
        chart, written = self.chart, m["offset"]
        sign, hours, minutes = written.groups()
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        if offset > timedelta(hours=12 if sign == "-" else 14):
            return None
        senses = Senses((timezone(-offset if sign == "-" else offset),))
        if written[0][0] not in "+-":
            return senses
        if len(hours) < 2 or chart.starting(m.end, "half_day", "oclock", "units"):
            return None
        start = m.parts["offset"].start
        has_seconds = chart.text(m.parts["time"]).count(":") > 1
        if sign == "+" or has_seconds or chart.word(m.start - 1) == "t":
            return senses.doubted(not minutes and not has_seconds)
        if not minutes or any(each.hour < int(hours) for each in m["time"].values):
            return None
        return senses.doubted(chart.is_joined(start) or m["time"].values[0].hour >= 18)

    def find_times(self) -> list[Span]:
        for span in self._counted():
            values = tuple(each.replace(tzinfo=None).time() for each in span.value.values)
            self.chart.add("time", span, replace(span.value, values=values))
        today = self.dates.today
        found = []
        for span in self.chart.widest("time"):
            moments = tuple(datetime.combine(today, each) for each in span.value.values)
            senses = self._zoned(replace(span.value, values=moments))
            found.append(
                span._replace(
                    value=replace(senses, values=tuple(m.timetz() for m in senses.values))
                )
            )
        return found

    def find_moments(self) -> list[Span]:
        chart = self.chart
        for span in chart.all("date"):
            days = tuple(datetime.combine(day, time()) for day in span.value.values)
            chart.add("moment", span, replace(span.value, values=days).doubted())
        for span in chart.all("time"):
            if span.value.free_standing and not chart.starting(span.start, "days_away"):
                values = tuple(map(self._next, span.value.values))
                if not chart.ending(span.end, "days_away") and not _is_only_digits(chart, span):
                    chart.add("moment", span, Senses(values).doubted())
        for index, token in enumerate(chart.tokens):
            if token.word == "t":
                chart.add("T", Span(index, index + 1, None), True)
        for m in chart.find("date ,|-|T|@|in|for? the? time", "time ,|of? date"):
            if m["time"].free_standing:
                chart.add("moment", m, self._combined(m["date"], m["time"], m))
        # "Tonight at 8": one word gives the day and the part of it.
        for span in chart.all("time"):
            for day in chart.all("date"):
                if day.overlaps(span) and any(
                    d.overlaps(day) and d.overlaps(span) for d in chart.all("daypart")
                ):
                    both = Match(min(day.start, span.start), max(day.end, span.end), {})
                    chart.add("moment", both, self._combined(day.value, span.value, both))
        for span in self._counted():
            values = span.value.values
            if self.dates.field.local:
                values = tuple(each.replace(tzinfo=None) for each in values)
            chart.add("moment", span, replace(span.value, values=values))
        return [span._replace(value=self._zoned(span.value)) for span in chart.widest("moment")]

    def _combined(self, days: Senses, times: Senses, m: Match) -> Senses:
        values = [datetime.combine(day, each) for day in days.values for each in times.values]
        certainty = max(days.certainty, times.certainty)
        words = [s for s in self.chart.all("daypart", "named_hour") if s.overlaps(m)]
        is_night = any(
            s.value == 0 or _holds(str(s.value), 23 * 60) for s in words if s.value != 12
        )
        if is_night or "24:00" in self.chart.text(m):
            # Friday night at 1 is on Saturday, to most.
            later = [
                each + timedelta(1) for each in values if each.hour < 6 and each.date() < date.max
            ]
            return Senses((*later, *values), certainty).at_best(Certainty.SPOKEN, later)
        return Senses(tuple(values), certainty)

    def _next(self, clock: time) -> datetime:
        now = self.dates.now
        is_past = clock.replace(tzinfo=None) < now.time()
        return datetime.combine(now.date() + timedelta(is_past), clock)

    def _counted(self) -> list[Span]:
        """ "Now", "in two hours" and "ten minutes ago"."""
        chart, now = self.chart, self.dates.now
        found = [
            span._replace(value=self.dates.relative(Senses((now,))))
            for span in chart.all("now")
            if chart.is_whole(span)
        ]
        for m in chart.find(
            "hence length", "length later_than now", "ago_before length", "length ago_after"
        ):
            length = m["length"]
            if length.step < DAY and not length.months and length.seconds < 10**9:
                seconds = int(length.seconds) * (1 if "hence" in m or "now" in m else -1)
                moment = (now.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(now.tzinfo)
                senses = self.dates.relative(Senses((moment,), length.certainty))
                found.append(Span(m.start, m.end, senses))
        return found

    def _zoned(self, senses: Senses) -> Senses:
        """The moments with a zone or without, as the field needs, and each zone as an offset."""
        field, given = self.dates.field, self.dates.locale.timezone
        if any(each.tzinfo for each in senses.values) and not field.zoned:
            return Senses()
        values: list[datetime] = []
        for moment in senses.values:
            zone: tzinfo | None = moment.tzinfo
            if zone is None and not field.local:
                zone = ZoneInfo(given) if given else UTC
                senses = senses.doubted(not given)
            # When the clocks change, an hour happens twice or not at all.
            offsets = dict.fromkeys(moment.replace(tzinfo=zone, fold=n).utcoffset() for n in (0, 1))
            senses = senses.doubted(len(offsets) > 1)
            values += [moment.replace(tzinfo=None if o is None else timezone(o)) for o in offsets]
        return replace(senses, values=tuple(values))


def _is_only_digits(chart: Chart, span: Span) -> bool:
    return chart.text(span).isdecimal()


def _add_clocks(chart: Chart) -> None:
    for span in chart.written(_OFFSET):
        chart.add("offset", span, span.value)
    for span in chart.written(_DIGITAL):
        hour, minute, second, part = span.value.groups()
        numbers = int(hour), int(minute), int(second or 0), int(f"{part or ''}000000"[:6])
        is_fixed = hour[0] == "0" or bool(second) or chart.word(span.start - 1) == "t"
        if (numbers[0] < 24 or numbers[:3] == (24, 0, 0)) and max(numbers[1:3]) < 60:
            chart.add("clock", span, Clock(*numbers, is_digital=True, is_fixed=is_fixed))
    for span in chart.written(_UNMARKED):
        hour, minute = span.value.groups()
        if int(hour) < 24:
            clock = Clock(int(hour), int(minute), is_fixed=hour[0] == "0", is_bare=True)
            is_plain = "." in span.value[0] or chart.starting(span.end, "meridiem", "oclock")
            certainty = Certainty.SURE if is_plain else Certainty.SPOKEN
            chart.add("clock", span, clock._replace(certainty=certainty))
    for span in chart.all("whole"):
        text = chart.text(span)
        is_article = chart.starting(span.start, "a") and not (
            chart.starting(span.end, "oclock") or chart.ending(span.start, "hour_article")
        )
        if span.value <= 24 and not is_article and (len(text) <= 2 or not text.isdecimal()):
            chart.add("hour", span, Clock(span.value, is_fixed=text[0] == "0", is_bare=True))
        if span.value < 60:
            chart.add("minutes", span, span.value)
    for span in chart.all("named_hour"):
        chart.add("hour", span, Clock(span.value, is_fixed=True))
    for span in chart.all("hour"):
        chart.add("clock", span, span.value)
    for m in chart.find("clock oclock"):
        is_digital = m["clock"].is_digital or chart.word(m.end - 1) == "h" or m["clock"].minute > 0
        clock = m["clock"]._replace(is_bare=False, is_digital=is_digital)
        chart.add("clock", m, clock)
        if not clock.minute:
            chart.add("hour", m, clock)


def _add_spoken_clocks(chart: Chart) -> None:
    for m in chart.find("zero minutes"):
        if m["minutes"] < 10:
            chart.add("padded", m, m["minutes"])
    for m in chart.find("hour minutes|padded"):
        last = m.parts.get("minutes") or m.parts["padded"]
        text, hour = chart.text(last), m["hour"]
        is_padded = "padded" in m or last.value >= 10 or (text.isdecimal() and len(text) == 2)
        is_count = chart.is_noun(m.end) and not chart.is_joined(last.start)
        is_number = any(span.end >= m.end for span in chart.starting(m.start, "whole"))
        if (is_padded or not hour.is_bare) and not is_count and not is_number:
            is_digital = not hour.is_bare and text.isdecimal()
            clock = hour._replace(minute=last.value, is_digital=is_digital)
            chart.add(
                "clock",
                m,
                clock._replace(certainty=Certainty.SURE if is_padded else Certainty.DOUBTFUL),
            )
    for m in chart.find("hour_prefix hour"):
        clock = m["hour"]._replace(minute=m["hour_prefix"], is_bare=False, is_digital=False)
        chart.add("clock", m, clock)
        chart.add("hour", m, clock)
    for m in chart.find("minutes unit?", "part"):
        if m["unit"] in (None, "minute") and (m["part"] or 0) < 1:
            minutes = m["minutes"] if "minutes" in m else int(m["part"] * Decimal(60))
            chart.add("shift", m, (minutes, "unit" in m or "part" in m))
    for m in chart.find("shift past|to hour_article? hour", "hour then_past|then_to the? shift"):
        (minutes, is_marked), hour = m["shift"], m["hour"]
        is_last = m.parts["shift"].end == m.end
        if not is_marked and (minutes % 5 or (is_last and chart.is_noun(m.end))):
            continue
        # "10 to 2" is a range as well.
        may_be_range = "to" in m and not is_marked and chart.starting(m.parts["to"].start, "until")
        is_figure = chart.starting(m.start, "figure") or chart.ending(m.start, "starting")
        certainty = Certainty.DOUBTFUL if is_figure else Certainty.SPOKEN
        minute = hour.minute + (minutes if "past" in m or "then_past" in m else -minutes)
        clock = Clock(hour.hour, minute, is_fixed=hour.is_fixed, is_bare=is_last and hour.is_bare)
        chart.add(
            "clock",
            m,
            clock._replace(certainty=certainty)
            if may_be_range and minutes <= 24 and (is_figure or minutes <= 12)
            else clock,
        )


def _is_within(minutes: int, m: Match) -> bool:
    in_half = "half_day" not in m or m["half_day"] * 60 <= minutes < (m["half_day"] + 12) * 60
    return in_half and ("daypart" not in m or _holds(m["daypart"], minutes))


def _holds(daypart: str, minutes: int) -> bool:
    """Whether a time is within hours such as `12-20`, or `17-6`, which pass midnight."""
    start, end = (int(hour) * 60 for hour in daypart.split("-"))
    return start <= minutes < end if start < end else not end <= minutes < start
