"""People's own words, from public data sets that are kept outside the project."""

import json
import re
from datetime import UTC, datetime

import pytest
from support import corpus

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import expressions_in, is_converted, with_name
from clerkwork.forms.parsing.replies import Unusable, read_value

LOCALE = Locale(timezone="UTC", now=datetime(2030, 3, 1, 9, tzinfo=UTC).timestamp())


def rows(name):
    lines = (corpus("dialogues") / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def labelled():
    found = [(row["line"], row["field"], row) for row in rows("replies")]
    found += [
        (row["line"], *field) for row in rows("statements") for field in row["fields"].items()
    ]
    # The labels' year was moved to 2030, and the lines' was not.
    return [
        (line, with_name(label["schema"], name), label["words"], label["value"])
        for line, name, label in found
        if is_converted(label["schema"]) and "2019" not in line
    ]


def outcome(line, schema, words, value, cut=slice(None)):
    """What comes of pointing at the words, or at only some of them."""
    spans = [each.span() for each in re.finditer(r"\S+", words)][cut]
    start, end = line.index(words) + spans[0][0], line.index(words) + spans[-1][1]
    found = expressions_in(line, schema, LOCALE)
    touched = [each for each in found if each.start < end and start < each.end]
    if len(touched) != 1:
        return "asked"
    values = [str(each).removesuffix("+00:00") for each, _ in touched[0].readings]
    if touched[0].sure:
        return "sure" if values == [str(value)] else "wrong"
    return "spoken" if touched[0].spoken and str(value) in values else "asked"


def test_spelled_values_are_read_right_or_asked_about():
    right = 0
    for row in rows("spelled"):
        try:
            value = read_value(row["schema"], row["words"], Locale(row["language"]))
        except Unusable:
            continue
        assert value == row["value"], row
        right += 1
    assert right >= 0.75 * len(rows("spelled"))


@pytest.mark.parametrize(
    "cut", [slice(None), slice(1), slice(-1, None)], ids=["all", "first", "last"]
)
def test_values_in_sentences_are_found_and_never_wrong(cut):
    outcomes = [(outcome(*case, cut), case) for case in labelled()]
    assert [case for name, case in outcomes if name == "wrong"] == []
    assert sum(name != "asked" for name, _ in outcomes) > 0.97 * len(outcomes)
