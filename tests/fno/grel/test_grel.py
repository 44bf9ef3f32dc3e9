"""What the public cases leave open. No document is loaded: GREL is built in."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fno import GREL

from clerkwork import fno
from clerkwork.fno.grel import patterns

CATALOG = fno.load()
NOON = datetime(2030, 1, 31, 12, 5, tzinfo=UTC)


def grel(name, *values):
    parameters = CATALOG.description(GREL + name).parameters
    return CATALOG.execute(
        GREL + name, {p.predicate: v for p, v in zip(parameters, values, strict=False)}
    )


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("string_split", "a|b||", "|"), ["a", "b"]),
        (("string_split", "a|b", r"\|"), ["a", "b"]),
        (("string_split", "a.b", "."), ["a", "b"]),
        (("string_split", "a||b", "||"), ["a", "b"]),
        (("string_split", "a1b22c", r"/(\d)+/"), ["a", "b", "c"]),
        (("string_replace", "a/b", "/", "-"), "a-b"),
        (("string_replace", "Doe, Jo", r"/(\w+), (?<first>\w+)/", r"${first} $1 \$"), "Jo Doe $"),
        (("string_replace", "aé", r"/\w/", "_"), "_é"),
        (("string_replace", "aé-", r"/[\p{L}&&[^\w]]/", "_"), "a_-"),
        (("string_replace", "a-b c", r"/[^\w-]/", "_"), "a-b_c"),
        (("string_partition", "parallel", "a"), ["p", "a", "rallel"]),
        (("string_rpartition", "parallel", "a", True), ["par", "llel"]),
        (("string_substring", "profound", 1, -1), "rofoun"),
        (("string_toString", 2.5, "%.0f"), "3"),
        (("string_toString", 1234, "%,d%% of %-6s|"), "1,234% of 1234  |"),
        (("string_toString", NOON, "EEE d MMMM yy 'at' h:mm a"), "Thu 31 January 30 at 12:05 PM"),
        (("string_toNumber", "0.10"), Decimal("0.10")),
        (("escape", "é<", "html"), "&eacute;&lt;"),
        (("string_unescape", "?a=1&copy=2 &eacute;", "html"), "?a=1&copy=2 é"),
        (("array_sum", ["0.1", 0.2, 1]), Decimal("1.3")),
        (("array_uniques", [1, "1", 1, True]), [1, "1", True]),
        (("boolean_or", ["false", "0"]), False),
        (("math_round", -2.5), -2),
        (("math_round", "0.49999999999999999999"), 0),
        (("math_quotient", -9, 2), -4),
        (("math_fact", 25), 15511210043330985984000000),
        (("date_toDate", "203001311305+0100", "yyyyMMddHHmmZ"), NOON),
        (("date_toDate", "31 jan 2030 12:05 pm", "d MMM yyyy hh:mm a"), NOON),
        (("date_inc", NOON, 1, "months"), NOON.replace(month=2, day=28)),
        (("date_diff", NOON, "2030-02-28", "months"), 0),
        (("date_datePart", "2030-01-31T23:30:00-01:00", "day"), 1),
    ],
)
def test_value(call, expected):
    assert grel(*call) == expected


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (("date_toDate", "2030-02-31", "yyyy-MM-dd"), "day"),
        (("date_toDate", "01/02/2030"), "pattern"),
        (("date_inc", NOON, 1, "fortnights"), "unit is one of"),
        (("escape", "a", "sql"), "mode is one of"),
        (("math_fact", 10**9), "Factorials"),
        (("string_match", "a", "/(a{9999}){9999}/"), "repeats"),
    ],
)
def test_refusal(call, words):
    with pytest.raises(fno.ImplementationFailed, match=words):
        grel(*call)


def test_a_regular_expression_cannot_run_for_ever(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    with pytest.raises(fno.ImplementationFailed, match="Timeout"):
        grel("string_match", "a" * 60 + "!", "/(a|aa)+/")


@given(st.text(), st.sampled_from(["html", "xml", "csv", "url", "javascript"]))
def test_unescape_undoes_escape(text, mode):
    assert grel("string_unescape", grel("escape", text, mode), mode) == text


@given(
    st.datetimes(timezones=st.just(UTC)).map(lambda at: at.replace(microsecond=7000)),
    st.sampled_from(
        ["yyyyMMddHHmmssSSS", "EEEE, d MMM yyyy h:m:s.S a z", "yyyy-DDD'T'kk:mm:ss.SSSX"]
    ),
)
def test_a_formatted_date_parses_back(moment, pattern):
    assert grel("date_toDate", grel("string_toString", moment, pattern), pattern) == moment
