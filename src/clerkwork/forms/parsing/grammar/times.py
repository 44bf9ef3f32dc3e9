"""Times of day. It adds `time`, with the `Senses` of a time, which has a zone if one was named."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import time, timedelta, timezone
from zoneinfo import ZoneInfo

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, spoken
from clerkwork.forms.parsing.grammar.clocks import Clock, add_clocks

_OFFSET = re.compile(
    r"(?<![a-z])(?:(?:utc|gmt) ?)?([-+])([0-9]{1,2})(?::?([0-5][0-9]))?(?![0-9])"
    r"|(?<![a-z])(?:utc|gmt|z)(?![a-z])",
    re.I,
)
_IANA = re.compile(r"Etc/GMT[-+]?[0-9]{1,2}|[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_]+(?:-[A-Za-z]+)*){1,2}")
_HOUR = 60
_NOON = 12 * _HOUR
# Where the 24-hour clock is the custom, an earlier hour may still be one of the afternoon.
_EARLIEST_PLAIN_HOUR = 7


def add_times(chart: Chart) -> None:
    add_clocks(chart)
    for span in chart.written(_OFFSET):
        chart.add("offset", span, span.value)
    for m in chart.find("meridiem .?"):
        # The German "am" of "um 7 am Freitag".
        if not (chart.starting(m.start, "on") and chart.word(m.start + 1).isalnum()):
            chart.add("half_day", m, m["meridiem"])
    for m in chart.find("at|roughly roughly? hour_article?", "hour_article", "at? sharp"):
        chart.add("lead", m, True)
    dayparts = {span.value for span in chart.all("daypart")}
    for m in chart.find(
        "lead? clock sharp? half_day? sharp?",
        "lead? clock half_day? sharp? in|of|at|on? the? daypart",
        "daypart ,? lead? clock half_day?",
    ):
        if (senses := _as_time(chart, m, _senses(chart, m, dayparts))) is not None:
            # With one sense, nothing would ask whether it is a time at all.
            is_lone = len(senses.values) == 1 and not senses.free_standing
            chart.add("time", m, senses.doubted(is_lone))
    # "At 7 tomorrow evening."
    for m in chart.find("lead clock date in|of? the? daypart"):
        chart.add("time", m, senses := _senses(chart, m, dayparts))
        chart.add("time_around_date", m, (m["date"], senses))
    _add_zones(chart)


def holds(daypart: str, minutes: int) -> bool:
    """Whether a time is within hours such as `12-20`, or `17-6`, which pass midnight."""
    start, end = (int(hour) * _HOUR for hour in daypart.split("-"))
    return start <= minutes < end if start < end else not end <= minutes < start


def _as_time(chart: Chart, m: Match, senses: Senses) -> Senses | None:
    """A bare number may be a count. This is None where it plainly is one."""
    if not m["clock"].is_bare or "half_day" in m:
        return senses
    is_led = "lead" in m or "sharp" in m
    is_last = m.parts["clock"].end == m.end
    if is_last and chart.is_noun(m.end):
        is_count = chart.starting(m.end, "units") or ("daypart" in m and not is_led)
        return None if is_count else senses.unlikely("daypart" not in m)
    if "daypart" not in m:
        if chart.is_whole(m):
            return senses.at_best(Certainty.SPOKEN, not is_led)
        # "About 3" is a count as well.
        return senses.unlikely(not is_led or chart.starting(m.start, "roughly"))
    if is_led or is_last:
        return senses
    if chart.starting(m.end, "clock"):
        return None
    # "A table for 4 in the evening", and "2 tonight".
    may_count = chart.ending(m.start, "for") or chart.ending(m.end, "days_away")
    return senses.at_best(Certainty.SPOKEN, may_count)


def _senses(chart: Chart, m: Match, dayparts: set[str]) -> Senses:
    clock: Clock = m["clock"]
    minutes = (clock.hour * _HOUR + clock.minute) % (2 * _NOON)
    options = [minutes % _NOON, minutes % _NOON + _NOON] if 1 <= clock.hour <= 12 else [minutes]
    if "half_day" in m or "daypart" in m:
        fitting = [each for each in options if _fits(each, m)]
        senses = spoken(options if _is_either_twelve(m) else fitting or options).doubted(
            not fitting
        )
    else:
        is_plain = _is_24_hour(chart, m) and all(holds(each, minutes) for each in dayparts)
        senses = spoken([minutes] if is_plain else options)
    times = (time(n // _HOUR, n % _HOUR, clock.second, clock.microsecond) for n in senses.values)
    return Senses(tuple(times), max(senses.certainty, clock.certainty))


def _fits(minutes: int, m: Match) -> bool:
    in_half = "half_day" not in m or minutes // _NOON == m["half_day"] // 12
    return in_half and ("daypart" not in m or holds(m["daypart"], minutes))


def _is_either_twelve(m: Match) -> bool:
    """People say "quarter to 12 pm" and "12 in the morning" of both noon and midnight."""
    if m["clock"].hour != 12:
        return False
    return bool(m["clock"].minute < 0) if "half_day" in m else holds(m["daypart"], 9 * _HOUR)


def _is_24_hour(chart: Chart, m: Match) -> bool:
    """Whether an hour up to 12 is on the 24-hour clock, with no word to say so."""
    clock: Clock = m["clock"]
    if clock.is_fixed or (clock.hour == 12 and not clock.is_bare):
        return True
    if not clock.is_digital:
        return False
    if chart.vocabulary.settings.get("clock_24"):
        return clock.hour >= _EARLIEST_PLAIN_HOUR
    if any(each.value[0][0] != "-" for each in chart.starting(m.end, "offset")):
        return True
    # 10:30 alone, or after a year, is as a form or a program writes it.
    is_after_year = chart.ending(chart.skip_back(m.start, ","), "year", "numeric_date")
    is_formal = chart.is_whole(m) or is_after_year or chart.starting(m.end, "offset")
    return clock.hour >= 10 and bool(is_formal)


def _add_zones(chart: Chart) -> None:
    for span in chart.all("zone_name"):
        # In small letters, "et", "est" and "ist" are words.
        if chart.text(span).isupper() or not chart.starting(span.start, "common", "and"):
            chart.add("zone", span, Senses((ZoneInfo(span.value),)).doubted())
    for span in chart.written(_IANA):
        with suppress(KeyError, ValueError, OSError):
            chart.add("zone", span, Senses((ZoneInfo(span.value[0]),)))
    for m in chart.find("time ,? zone|offset", "time ( zone|offset )"):
        if (zone := m["zone"] or _offset(chart, m)) is not None:
            values = tuple(each.replace(tzinfo=zone.values[0]) for each in m["time"].values)
            chart.add("time", m, replace(m["time"], values=values).at_best(zone.certainty))


def _offset(chart: Chart, m: Match) -> Senses | None:
    """A zone, unless it is the end of a range, as in 14:00-16:00."""
    sign, hours, minutes = m["offset"].groups()
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    if offset > timedelta(hours=12 if sign == "-" else 14):
        return None
    zone = Senses((timezone(-offset if sign == "-" else offset),))
    if m["offset"][0][0].isalpha():
        return zone
    if len(hours) < 2 or chart.starting(m.end, "half_day", "oclock", "units", ":"):
        return None
    has_seconds = chart.text(m.parts["time"]).count(":") > 1
    if sign == "+" or has_seconds or chart.word(m.start - 1) == "t":
        return zone.doubted(not minutes and not has_seconds)
    hour = min(each.hour for each in m["time"].values)
    if not minutes or hour < int(hours):
        return None
    # 22:00-06:00 is a night's work.
    return zone.doubted(chart.is_joined(m.parts["offset"].start) or hour >= 18)
