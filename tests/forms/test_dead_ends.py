"""No form asks without end, and none takes a remark for a value."""

import enum
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field
from support.schemas import (
    FLAG,
    NUMBER,
    SECRET,
    TEXT,
    WHOLE,
    after,
    asking,
    contract,
    finished,
    list_of,
    record,
)

import clerkwork as cw
from clerkwork.contracts.declarations import is_satisfiable
from clerkwork.forms.form import MOST_TRIES
from clerkwork.forms.question import SKIP


def even(n):
    if n % 2:
        raise ValueError("it must be even")
    return n


class Kind(enum.Enum):
    CASH = "cash"


class Card(BaseModel):
    kind: Literal["card"]
    number: Annotated[str, Field(pattern=r"^\d+$")]


class Invoice(BaseModel):
    kind: Literal["invoice"]
    number: str
    days: Annotated[int, AfterValidator(even)]


class Cash(BaseModel):
    kind: Kind
    coins: int


class Transfer(BaseModel):
    number: str
    bank: str


@pytest.mark.parametrize(
    "union",
    [
        Card | Invoice,
        Invoice | Cash | Card | None,
        Card | Invoice | Transfer | int,
        Annotated[Card | Invoice, Field(discriminator="kind")],
    ],
)
@pytest.mark.parametrize("in_list", [False, True])
def test_a_member_of_a_tagged_union_is_asked_only_for_what_it_lacks(union, in_list):
    def pay(by): ...

    pay.__annotations__["by"] = list[union] if in_list else union
    wrapped, at = (lambda v: [v], ("by", 0)) if in_list else (lambda v: v, ("by",))
    form = cw.Form(cw.function(pay).contract, {"by": wrapped({"kind": "invoice", "number": "X"})})
    assert [(q.kind, q.path) for q in form.questions] == [("missing", (*at, "days"))]
    odd = after(form, "3")
    assert [(q.path, "must be even" in q.text) for q in odd.questions] == [((*at, "days"), True)]
    assert finished(odd, "4") == {"by": wrapped({"kind": "invoice", "number": "X", "days": 4})}


def test_a_decimal_beside_a_word_takes_either():
    def refund(amount: Decimal | Literal["all"]): ...

    form = cw.Form(cw.function(refund).contract)
    assert form.question.text == "What is the amount? It should be a number, or all."
    assert finished(form, "All") == {"amount": "all"}
    assert finished(form, "12,50") == {"amount": "12.50"}


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [WHOLE | {"minimum": 5}, {"maximum": 4}]},
        WHOLE | {"exclusiveMinimum": 1, "exclusiveMaximum": 2},
        WHOLE | {"multipleOf": 0.5, "minimum": 0.2, "maximum": 0.7},
        TEXT | {"pattern": "^[A-Z]{5}$", "maxLength": 3},
        TEXT | {"pattern": r"^\d{2,3}$", "minLength": 4},
        {"allOf": [TEXT | {"pattern": "^a$"}, {"pattern": "bb"}]},
        TEXT | {"format": "date", "maxLength": 8},
        TEXT | {"format": "uuid", "minLength": 40},
        TEXT | {"format": "email", "pattern": "^[a-z.]+$"},
        {"allOf": [TEXT | {"format": "date"}, {"format": "uuid"}]},
        TEXT | {"not": TEXT},
        WHOLE | {"not": NUMBER},
        NUMBER | {"minimum": 1, "not": {"exclusiveMinimum": 0}},
        WHOLE | {"minimum": 1, "maximum": 2, "not": {"enum": [1, 2]}},
        FLAG | {"not": {"enum": [True, False]}},
        {"oneOf": [TEXT, TEXT | {"title": "Also text"}]},
        TEXT | {"oneOf": [{"minLength": 0}, {"maximum": 5}]},
        {"oneOf": [record("a", a=TEXT), record("a", a=TEXT | {"title": "A"})]},
        WHOLE | {"enum": ["a", "b"]},
        list_of(FLAG, minItems=3, uniqueItems=True),
        list_of(TEXT, contains=WHOLE),
        record(a=TEXT) | {"additionalProperties": False, "minProperties": 2},
        record("long", long=TEXT) | {"propertyNames": {"maxLength": 2}},
    ],
)
def test_a_field_that_nothing_satisfies_is_named_at_once(schema):
    with pytest.raises(cw.ClerkworkError, match=r"satisfy `x\.y`|bounds of `x\.y"):
        _ = asking(record("y", y=schema)).question


PIECES = st.sampled_from(
    [
        *(TEXT, WHOLE, NUMBER, FLAG, {"type": ["string", "integer"]}, {"enum": [1, "a", True]}),
        *({"minimum": 1}, {"maximum": 2}, {"exclusiveMinimum": 1}, {"exclusiveMaximum": 2}),
        *({"multipleOf": 2}, {"multipleOf": 0.5}, {"minLength": 2}, {"maxLength": 1}),
        *({"pattern": "^a+$"}, {"pattern": "^a|b$"}, {"pattern": "^.$"}, {"format": "email"}),
        *({"required": ["a"]}, {"properties": {"a": TEXT}}, {"properties": {"a": {"const": 1}}}),
        *({"items": WHOLE}, {"minItems": 2}, {"uniqueItems": True}, {"contains": {"minimum": 2}}),
    ]
)
SCHEMAS = st.recursive(
    PIECES,
    lambda inner: st.one_of(
        st.builds(lambda own, barred: {"allOf": [own], "not": barred}, inner, inner),
        st.dictionaries(
            st.sampled_from(["allOf", "oneOf", "anyOf"]),
            st.lists(inner, min_size=2, max_size=3),
            min_size=1,
        ),
    ),
    max_leaves=6,
)
VALUES = {
    "string": ["", "a", "aa", "b", "ab@b", "a@b.co"],
    "number": [0, 1, 1.5, 1.25, 2, 3, 4],
    "boolean": [True, False],
    "object": [{}, {"a": 1}, {"a": "a"}, {"a": True}],
    "array": [[], [1], [1, 2], [2, 2], ["a"]],
}


@settings(max_examples=300)
@given(SCHEMAS, st.sampled_from(sorted(VALUES)))
def test_no_field_with_a_valid_value_is_called_impossible(schema, kind):
    shape = contract("x", x={"type": kind, "allOf": [schema]}).shape.child("x")
    assert is_satisfiable(shape) or not any(map(shape.accepts, VALUES[kind]))


def never(value):
    raise ValueError("no")


def refusing(x: Annotated[str, AfterValidator(never)]): ...


@pytest.mark.parametrize(
    ("endless", "replies"),
    [
        (contract("x", x={"allOf": [TEXT | {"pattern": "^a"}, {"pattern": "^b"}]}), ["a", "b"]),
        (contract("x", x=TEXT | {"pattern": "a^b"}), ["ab"]),
        (contract("x", cw.check(lambda x: False, "x", question="Another?"), x=TEXT), ["a"]),
        (cw.function(refusing).contract, ["a"]),
        (
            contract("x", x=record("a", a=TEXT) | {"if": {"required": ["a"]}, "then": False}),
            ["a", "start again"],
        ),
    ],
)
def test_a_question_with_no_known_answer_ends_in_an_error(endless, replies):
    with pytest.raises(cw.ContractError, match=r"20 tries satisfies `x` of"):
        after(cw.Form(endless), *replies * (MOST_TRIES + 2))


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        (WHOLE | {"minimum": 1000, "multipleOf": 7}, "1", 1001),
        (NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1}, "1", 0.5),
        (TEXT | {"pattern": r"^(HS|hs)-\d+$", "minLength": 9}, "x", "HS-123456"),
        (TEXT | {"format": "email"}, "x", "a@example.com"),
        (list_of(WHOLE, minItems=3, uniqueItems=True), "1", [1, 2, 3]),
    ],
)
def test_a_question_that_has_an_answer_is_asked_as_often_as_it_takes(schema, wrong, right):
    assert finished(asking(schema), *[wrong] * 2 * MOST_TRIES, right) == {"x": right}


async def test_a_run_that_meets_such_a_question_fails_and_says_why(journal):
    function = cw.function(refusing)
    async with cw.Clerk(journal, [function]) as clerk:
        run = await clerk.start(function, {"x": "a"})
        for _ in range(MOST_TRIES):
            await run.answer((await run.wait()).questions[0], "b")
        state = await run.wait()
    assert state.status == "failed"
    assert "`x` of `refusing`" in str(state.error)


# Where a yes is expected


def confirming(schema=TEXT, value="Elm Street"):
    return cw.Form(contract("street", street=schema), {"street": value}, confirm=[("street",)])


def doubting():
    return confirming().doubt(("street",), [("Elm Street", "Elm Street")])


@pytest.mark.parametrize("start", [confirming, doubting])
@pytest.mark.parametrize(
    "remark",
    ["Yes, please proceed.", "nein", "Hmm, I suppose it will do", "skip", "Make it 2", "wat"],
)
def test_a_remark_never_becomes_the_value(start, remark):
    form = after(start(), remark)
    assert form.values.get("street") in (None, "Elm Street")
    if form.says_back(("street",)):
        assert after(form, remark).values.get("street") in (None, "Elm Street")


def test_new_text_is_said_back_for_a_yes():
    form = after(confirming(), "Oak Road")
    assert form.question.text == 'Do you mean "Oak Road" as the street? Say yes or no.'
    assert (
        finished(form, "yes") == finished(form, form.question.choices[0]) == {"street": "Oak Road"}
    )
    assert finished(form, "no", "yes") == {"street": "Elm Street"}
    assert finished(form, "Ash Lane", "ja") == {"street": "Ash Lane"}


@pytest.mark.parametrize("reply", ["A-17", "ann@example.com", "Elm Street"])
def test_one_code_or_the_same_text_is_taken_at_once(reply):
    assert finished(confirming(), reply) == {"street": reply}


def test_a_remark_is_no_list_of_texts_and_a_choice_is_no_remark():
    assert after(confirming(list_of(TEXT), ["a"]), "Well, let me see").values == {"street": ["a"]}
    assert finished(confirming({"enum": ["air", "by sea"]}, "air"), "By sea") == {
        "street": "by sea"
    }


def test_a_secret_is_not_said_back():
    form = after(confirming(SECRET), "open sesame")
    assert "sesame" not in repr([form.question, form.snapshot(), form.values])
    assert finished(form, "no", "open sesame") == {"street": "open sesame"}


def test_a_page_can_skip_any_optional_text_and_leave_out_what_to_type():
    form = cw.Form(contract(x=TEXT | {"maxLength": 5, "default": "a"}), {"x": "too long"})
    assert form.question.can_skip
    assert form.question.bare_text.endswith("What should it be?")
    assert finished(form, SKIP) == {}
    assert not asking(TEXT).question.can_skip
    assert after(asking(TEXT), SKIP).question
