import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.person import fill_in
from support.schemas import FLAG, NUMBER, SECRET, TEXT, WHOLE, after, contract, finished, record

import clerkwork as cw
from clerkwork.contracts.rules import at_least_one, check, ordered

POSITIVE = NUMBER | {"minimum": 0}
DATE = TEXT | {"format": "date"}


def lowering(values, **fields):
    return cw.Form(contract("", cw.sum_lte(*fields, limit=100), **fields), values)


@pytest.mark.parametrize(
    ("last", "values", "field", "most"),
    [
        (POSITIVE, {"a": 60, "b": 60}, "b", 40),
        (POSITIVE, {"a": 120, "b": 10}, "a", 90),
        (NUMBER, {"a": 120, "b": 10}, "a", 90),
        (NUMBER | {"minimum": 50}, {"a": 60, "b": 60}, "a", 40),
        (NUMBER | {"exclusiveMinimum": 0}, {"a": 100, "b": 5}, "a", 95),
        (WHOLE, {"a": 59.5, "b": 60}, "b", 40),
        (WHOLE | {"multipleOf": 25}, {"a": 60, "b": 50}, "b", 25),
        ({"enum": [10, 30, 70]}, {"a": 60, "b": 70}, "b", 30),
        (POSITIVE | {"default": 50}, {"a": 60}, "b", 40),
        (POSITIVE, {"a": 99.9, "b": 0.2}, "b", 0.1),
    ],
)
def test_the_last_field_that_can_absorb_the_excess_is_lowered(last, values, field, most):
    form = lowering(values, a=POSITIVE, b=last)
    assert (form.question.kind, form.question.path) == ("lower", (field,))
    assert f" {most} at most" in form.question.text
    assert finished(form, str(most)) == values | {field: most}


def test_where_no_field_can_absorb_it_alone_each_comes_down_in_turn():
    form = lowering({"a": 200, "b": 300}, a=POSITIVE, b=POSITIVE)
    assert "100 at most" in form.question.text
    assert finished(form, "70", "30") == {"a": 30, "b": 70}


def test_a_sum_does_not_give_away_a_secret_term():
    form = lowering({"a": 77, "b": 60}, a=POSITIVE | {"writeOnly": True}, b=POSITIVE)
    assert not any(figure in str(form.question) for figure in ("77", "137", "23"))


def test_a_follow_up_reaches_into_an_object_and_takes_no_null():
    address = record("city", city={"type": ["string"]}, zip={"type": ["string", "null"]})
    rule = cw.requires("mode", "to.zip", when="post")
    form = cw.Form(contract("", rule, mode=TEXT, to=address), {"mode": "post"})
    assert form.question.text == "Since the mode is post, what is the city of the to?"
    assert after(form, "Ghent", None).question.path == ("to", "zip")
    assert finished(form, "Ghent", "9000")["to"] == {"city": "Ghent", "zip": "9000"}


def test_at_least_one_asks_which_and_then_for_it():
    form = cw.Form(
        contract("", at_least_one("email", "pickup"), email=TEXT, pickup=FLAG), {"pickup": False}
    )
    assert form.question.choices == ("email", "pickup")
    assert finished(form, "email", "a@b.c") == {"pickup": False, "email": "a@b.c"}
    assert finished(form, "email", "/skip", "1", "pickup") == {"pickup": True}


def test_keeping_one_field_does_not_bring_the_other_back():
    rules = cw.requires("a", "b"), cw.mutually_exclusive("b", "c")
    form = after(cw.Form(contract("", *rules, a=FLAG, b=TEXT, c=TEXT), {"a": True, "c": "c"}), "b")
    assert "Keeping c also leaves out a" in form.question.text
    assert finished(form, "c") == {"c": "c"}
    required = cw.Form(contract("b", rules[1], b=TEXT, c=TEXT), {"b": "b", "c": "c"})
    assert required.question.choices == ("b",)


def test_order_asks_for_the_end_or_on_request_the_start():
    trip = contract("start end", ordered("start", "end"), start=DATE, end=DATE)
    form = cw.Form(trip, {"start": "2027-03-01", "end": "2027-02-01"})
    assert "can't be before the start, which is 2027-03-01" in form.question.text
    assert finished(form, "1 Mar 2027")["end"] == "2027-03-01"
    assert finished(form, "skip", "1 Jan 2027") == {"start": "2027-01-01", "end": "2027-02-01"}


def test_an_order_and_a_sum_do_not_undo_each_other():
    both = contract("a b", ordered("a", "b"), cw.sum_lte("a", "b", limit=6), a=POSITIVE, b=POSITIVE)
    assert finished(cw.Form(both, {"a": 8, "b": 8}), "4", "2") == {"a": 2, "b": 4}


def test_a_check_asks_its_own_question():
    rule = check(lambda a, b: a != b, "a", "b", question="Where else does it go?")
    form = cw.Form(contract("a b", rule, a=TEXT, b=SECRET), {"a": "x", "b": "x"})
    assert form.question.text.startswith("Where else does it go?")
    assert form.question.secret
    assert finished(form, "x", "y") == {"a": "x", "b": "y"}


NAMES = st.permutations("abcd").flatmap(lambda names: st.sampled_from([names[:2], names[:3]]))
RULES = st.one_of(
    *(
        NAMES.map(lambda n, make=make: make(*n))
        for make in (cw.requires, cw.mutually_exclusive, at_least_one, ordered)
    ),
    NAMES.map(lambda names: cw.sum_lte(*names, limit=6)),
)


@settings(max_examples=200)
@given(st.lists(RULES, max_size=3), st.dictionaries(st.sampled_from("abcd"), st.integers(-1, 12)))
def test_any_mix_of_rules_comes_to_an_end(rules, values):
    digit = WHOLE | {"minimum": 0, "maximum": 9}
    try:
        declared = contract("", *rules, **dict.fromkeys("abcd", digit))
    except cw.ClerkworkError:
        return
    form, _ = fill_in(declared, values, random.Random(1), most=60)
    assert declared.is_valid(form.values)
