from decimal import Decimal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.schemas import FLAG, NUMBER, TEXT, WHOLE, contract, list_of, record

import clerkwork as cw
from clerkwork.contracts.rules import at_least_one, check, ordered, rule_from_data
from clerkwork.errors import ContractError

MOMENT = TEXT | {"format": "date-time"}


@pytest.mark.parametrize(
    ("value", "is_given"), [(None, False), (False, False), (0, True), ("", True), ([], True)]
)
def test_what_counts_as_given(value, is_given):
    def holds(rule, **more):
        return contract("", rule, a={}, b={}).is_valid({"a": value, **more})

    assert holds(cw.requires("a", "b")) is not is_given
    assert holds(cw.requires("a", "b"), b=False)
    assert holds(cw.mutually_exclusive("a", "b"), b=1) is not is_given
    assert holds(at_least_one("a", "b")) is is_given


def test_a_violation_carries_its_rules_name_and_its_leaf():
    rule = cw.requires("mode", "to.zip", "note", when=1, name="post")
    declared = contract("", rule, mode={}, to=record(zip=TEXT), note=TEXT)
    found = declared.violations({"mode": 1.0})
    assert [(v.name, v.path) for v in found] == [("post", ("to", "zip")), ("post", ("note",))]
    assert declared.is_valid({"mode": True})


@given(st.lists(st.decimals(-(10**10), 10**10, places=3), min_size=2, max_size=2))
def test_a_sum_is_inclusive_and_exact(terms):
    values = dict(zip("ab", map(float, terms), strict=True))
    for limit, fits in [(sum(terms), True), (sum(terms) - Decimal("1e-12"), False)]:
        assert (
            contract("", cw.sum_lte("a", "b", limit=limit), a=NUMBER, b=NUMBER).is_valid(values)
            is fits
        )


def test_a_missing_term_counts_as_its_default():
    box = record(kg=NUMBER | {"default": 0.2})
    declared = contract("", cw.sum_lte("a", "box.kg", limit=0.3), a=NUMBER, box=box)
    assert declared.is_valid({"a": 0.1})
    assert not declared.is_valid({"a": 0.11})
    assert declared.is_valid({"a": 0.3, "box": {"kg": 0}})


def test_order_is_by_moment_and_not_by_spelling():
    declared = contract("", ordered("a", "b"), a=MOMENT, b=MOMENT)
    assert declared.is_valid({"a": "2027-01-05T10:00:00+02:00", "b": "2027-01-05T08:00:00Z"})
    assert not declared.is_valid({"a": "2027-01-05T10:00:00-02:00", "b": "2027-01-05T11:00:00Z"})
    assert declared.is_valid({"a": "2027-01-05T10:00:00Z"})


def test_a_check_sees_none_for_a_missing_field():
    needs_reason = check(lambda n, why: n < 9 or why, "n", "why", question="Why so many?")
    declared = contract("", needs_reason, n=WHOLE, why=TEXT)
    assert [declared.is_valid(v) for v in ({}, {"n": 1}, {"n": 9})] == [True, True, False]


def test_a_field_whose_name_has_dots_can_be_ruled():
    declared = contract("", cw.requires("a.b", "c"), c=TEXT, **{"a.b": FLAG})
    assert not declared.is_valid({"a.b": True})


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (
            lambda: contract("", cw.requires("a", "wieght"), a=FLAG, weight=NUMBER),
            "Did you mean `weight`",
        ),
        (
            lambda: contract("", cw.requires("a", "b.c"), a=FLAG, b=record(d=TEXT)),
            "`b.c` is not one",
        ),
        (lambda: contract("", at_least_one("a.b"), a=list_of(record(b=TEXT))), "inside a list"),
        (lambda: contract("", cw.sum_lte("a", limit=1), a=TEXT), "not declared a number"),
        (
            lambda: contract("a", cw.sum_lte("a", limit=1), a=NUMBER | {"minimum": 2}),
            "cannot be met",
        ),
        (
            lambda: contract("a", cw.sum_lte("a", limit=0), a=NUMBER | {"exclusiveMinimum": 0}),
            "cannot be met",
        ),
        (lambda: cw.sum_lte("a", limit=float("nan")), "finite number"),
        (lambda: cw.requires("a"), "at least 2"),
        (lambda: cw.mutually_exclusive("a", "a"), "twice"),
        (lambda: contract("a b", cw.mutually_exclusive("a", "b"), a=TEXT, b=TEXT), "cannot be met"),
        (
            lambda: contract(
                "", cw.requires("a", "b"), cw.mutually_exclusive("a", "b"), a=FLAG, b=TEXT
            ),
            "cannot be met",
        ),
        (
            lambda: contract("", cw.requires("a", "b", when="rail"), a={"enum": ["air"]}, b=TEXT),
            "never",
        ),
        (lambda: contract("", ordered("a", "b"), a=TEXT, b=NUMBER), "cannot be put in order"),
        (
            lambda: contract(
                "", ordered("a", "b"), a=WHOLE | {"minimum": 5}, b=WHOLE | {"maximum": 4}
            ),
            "cannot be met",
        ),
        (lambda: contract(a=NUMBER | {"minimum": 5, "maximum": 4}), "bounds of `a`"),
        (
            lambda: contract(a=WHOLE | {"exclusiveMinimum": 1, "exclusiveMaximum": 2}),
            "bounds of `a`",
        ),
        (lambda: contract(a=TEXT | {"minLength": 5, "maxLength": 4}), "`minLength` is above"),
        (lambda: contract(a={"type": "text"}), "not valid JSON Schema"),
        (lambda: rule_from_data({"sum_lte": ["a"], "limt": 1}), "no setting `limt`"),
        (lambda: rule_from_data({"needs": ["a", "b"]}), "A rule has one of"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, message):
    with pytest.raises(ContractError, match=message):
        declare()


FIELDS = st.lists(
    st.sampled_from(["a", "b", "c", "in.d", "in.e"]), min_size=2, max_size=3, unique=True
)
SCALARS = st.sampled_from([None, False, True, 0, 1, 1.0, "", "x", [], {}])
RULES = st.one_of(
    FIELDS.map(lambda names: cw.requires(*names)),
    st.builds(
        lambda n, when: cw.requires(*n, when=when),
        FIELDS,
        st.sampled_from([True, False, 0, 1, "x"]),
    ),
    FIELDS.map(lambda names: cw.mutually_exclusive(*names)),
    FIELDS.map(lambda names: at_least_one(*names)),
)
INNER = SCALARS | st.dictionaries(st.sampled_from("de"), SCALARS)
VALUES = st.fixed_dictionaries({}, optional={"a": SCALARS, "b": SCALARS, "c": SCALARS, "in": INNER})


@settings(max_examples=200)
@given(
    st.lists(RULES, min_size=1, max_size=2), st.lists(VALUES, min_size=4, max_size=4), st.booleans()
)
def test_the_export_and_the_validator_agree(rules, samples, is_recursive):
    inner = {"properties": {"d": {}, "e": {"default": 1}}}
    third = {"anyOf": [{"$ref": "#"}, FLAG, NUMBER]} if is_recursive else {}
    declared = contract("", *rules, a={}, b={"default": True}, c=third, **{"in": inner})
    exported = jsonschema_rs.validator_for(declared.json_schema())
    for values in samples:
        assert exported.is_valid(values) == declared.is_valid(values)


@given(RULES | FIELDS.map(lambda names: cw.sum_lte(*names, limit=0.1, name="n")))
def test_a_rule_comes_back_from_plain_data(rule):
    assert rule_from_data(rule.to_data()) == rule
