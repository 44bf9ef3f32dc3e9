import functools
import json
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    AnyUrl,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    SecretStr,
    create_model,
    field_validator,
    model_validator,
)

import clerkwork as cw
from clerkwork.contracts.python.codec import WHOLE, Codec
from clerkwork.secrets.wrap import Secret

T = TypeVar("T")


class Approved(BaseModel):
    id: str


class Rejected(BaseModel):
    id: str


class Vip(Approved):
    level: int


class Payment(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


class Tags(BaseModel):
    names: list[str]

    @model_validator(mode="before")
    @classmethod
    def split(cls, given):
        return {"names": given["names"].split(",")}


class Fee(BaseModel):
    kind: Literal["fee"] = "fee"
    amount: int

    @model_validator(mode="after")
    def in_cents(self):
        self.amount *= 100
        return self


class Free(BaseModel):
    kind: Literal["free"] = "free"


class Bill(BaseModel):
    fees: list[Fee]


class Patch(BaseModel):
    name: str | None = None
    email: str = None
    user_id: int = Field(0, alias="userId")


class Page(BaseModel, Generic[T]):
    items: list[T]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)
    token: str = Field("", exclude=True)
    _lock = PrivateAttr(default_factory=threading.Lock)

    def __eq__(self, other):
        return repr(self) == repr(other)


class Colour(Enum):
    RED = "red"


class Point(NamedTuple):
    x: Decimal
    colour: Colour | str


@dataclass(frozen=True)
class Doubled:
    amount: int
    notes: set[str] = field(default_factory=set)

    def __post_init__(self):
        object.__setattr__(self, "amount", self.amount * 2)


class Key:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text == other.text

    def __repr__(self):
        return self.text


class Stored(Patch):
    key: Annotated[
        Key,
        PlainValidator(lambda v: Key(str(v)), json_schema_input_type=str),
        PlainSerializer(repr),
    ]


class Line(TypedDict):
    price: Annotated[int, AfterValidator(lambda euros: euros * 100)]


BRUSSELS = ZoneInfo("Europe/Brussels")
VALUES = [
    (Approved | Rejected, Rejected(id="1")),
    (list[Approved | Rejected], [Approved(id="1"), Rejected(id="2")]),
    (Payment, Payment(amount=5)),
    (Fee, Fee(amount=5)),
    (list[Annotated[Fee | Free, Field(discriminator="kind")]], [Fee(amount=5), Free()]),
    (Bill, Bill(fees=[{"amount": 5}])),
    (dict[str, Payment | None], {"a": Payment(amount=5), "b": None}),
    (Tags, Tags(names="a,b")),
    (Patch, Patch(email="a@example.com", userId=4)),
    (Approved, Vip(id="1", level=3)),
    (Page[Approved], Page[Approved](items=[Vip(id="1", level=3)])),
    (RootModel[list[Payment]], RootModel[list[Payment]]([Payment(amount=1)])),
    (Open, Open(token="t-1", since=date(2027, 1, 4))),
    (Stored, Stored(key="k")),
    (Doubled, Doubled(2, {"a"})),
    (Point, Point(Decimal("1.10"), Colour.RED)),
    (datetime, datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=BRUSSELS)),
    (float | Decimal, Decimal("0.1234567890123456789012")),
    (time, time(9, tzinfo=BRUSSELS)),
    (date | datetime, datetime(2027, 1, 4)),
    (str | date, date(2027, 1, 4)),
    (dict, {1: "a", "1": "b", (2, 3): None}),
    (Any, {"at": timedelta(1), "path": Path("a"), "url": AnyUrl("https://example.com"), "b": b"x"}),
    (Any, [Rejected(id="1"), (1, 2), SecretStr("hunter22")]),
    (defaultdict[str, list[int]], defaultdict(list, a=[1])),
]


def through_the_journal(kind, value, then=None):
    return Codec(then or kind).load(*Codec(kind).keep(value))


@pytest.mark.parametrize(("kind", "value"), VALUES, ids=lambda each: str(each)[:30])
def test_a_value_comes_back_as_it_was_returned(kind, value):
    before = repr(value)
    loaded = through_the_journal(kind, value)
    assert (loaded, repr(loaded)) == (value, before)
    if isinstance(value, BaseModel):
        assert loaded.model_fields_set == value.model_fields_set


@pytest.mark.parametrize(("kind", "value"), VALUES[:7] + VALUES[8:11], ids=lambda x: str(x)[:30])
def test_a_plain_call_gets_a_fresh_copy_of_what_it_was_given(kind, value):
    @cw.function
    def same(x: kind) -> kind:
        return x

    before = repr(value)
    assert repr(got := same(value)) == before
    assert got is not value


def test_a_validator_in_the_return_type_runs_once():
    assert through_the_journal(Line, {"price": 5}) == {"price": 500}
    assert through_the_journal(Payment, {"amount": 5}).amount == 500


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(max_size=5),
    st.decimals(allow_nan=False),
    st.dates(),
    st.uuids(),
    st.just(Colour.RED),
    st.datetimes(
        datetime(2000, 1, 1), datetime(2040, 1, 1), timezones=st.sampled_from([None, UTC, BRUSSELS])
    ),
)
NESTED = st.recursive(
    LEAVES | st.builds(Payment, amount=st.integers()) | st.builds(Rejected),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(LEAVES, inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(NESTED)
def test_any_nesting_of_values_comes_back(value):
    assert repr(through_the_journal(Any, value)) == repr(value)


def test_json_that_says_it_all_is_stored_once():
    assert Codec(list[int]).keep([1]) == ([1], None)
    assert Codec(Approved).keep(Approved(id="1")) == ({"id": "1"}, WHOLE)


def test_what_the_json_leaves_out_is_sealed():
    plain, exact = Codec(Open).keep(Open(token="t-1"))
    assert "t-1" not in json.dumps(plain)
    assert isinstance(exact, Secret)


def receipt(name="Receipt", **fields):
    return create_model(name, **fields)


@pytest.mark.parametrize("given", [{"id": "R", "note": ""}, {"id": "R"}], ids=["whole", "unset"])
def test_a_recorded_value_loads_in_full_or_not_at_all(given):
    before = receipt(id=str, note=(str, ""))

    def after(name="Receipt", **fields):
        return through_the_journal(before, before(**given), receipt(name, **fields))

    assert after(id=str, note=(str, ""), currency=(str, "EUR")).currency == "EUR"
    assert type(after("Proof", id=str, note=(str, ""))).__name__ == "Proof"
    for fields, named in [
        ({"id": str, "note": (str, ""), "currency": str}, "currency"),
        ({"id": str}, "note"),
        ({"id": int, "note": (str, "")}, "id"),
    ]:
        with pytest.raises(cw.CallFailed, match=named):
            after(**fields)


def test_a_member_that_left_a_union_is_not_taken_for_another():
    with pytest.raises(cw.CallFailed):
        through_the_journal(Approved | Rejected, Rejected(id="1"), Approved | None)


def test_json_can_name_one_of_two_members_that_look_alike():
    @cw.function
    def kinds(verdicts: list[Approved | Rejected | Payment]) -> list[str]:
        return [type(verdict).__name__ for verdict in verdicts]

    given = [{"id": "1", "kind": "Rejected"}, {"id": "2", "kind": "Approved"}, {"amount": 1}]
    assert kinds(given) == ["Rejected", "Approved", "Payment"]
    with pytest.raises(cw.ContractViolation):
        kinds([{"id": "1", "kind": "Other"}])


class Quote(BaseModel):
    price: float = Field(ge=0)


@pytest.mark.parametrize(
    ("kind", "value", "place"),
    [
        (Quote, Quote.model_construct(price=-15), "price"),
        (Quote, Quote.model_construct(), "price"),
        (Page[Quote], Page[Quote](items=[Quote.model_construct(price="x")]), "items.0.price"),
        (dict[str, Doubled], {"a": Doubled("x")}, "a.amount"),
    ],
)
def test_a_returned_model_is_held_to_its_own_declaration(kind, value, place):
    with pytest.raises(cw.CallFailed, match=f"`{place}`"):
        Codec(kind).keep(value)


def test_a_set_of_text_keeps_one_order_through_its_operations():
    names = Codec(dict[str, set[str]]).load({"a": list("zyxwvu")})["a"]
    assert list(names - {"x"}) == list({"z", "y", "w", "v", "u"} & names) == list("uvwyz")
    assert (names.pop(), repr(names)) == ("u", "{'v', 'w', 'x', 'y', 'z'}")


def greet(name: str, greeting: str) -> str:
    """Greet someone."""
    return f"{greeting}, {name}"


class Greeter:
    async def __call__(self, name: str) -> str:
        """Greet someone."""
        return f"Hello, {name}"


async def test_partials_and_callable_objects_are_functions():
    partial = cw.function(functools.partial(greet, greeting="Hello"))
    callable = cw.function(Greeter())
    for function, name in [(partial, "greet"), (callable, "Greeter")]:
        assert (function.name, list(function.contract.fields)) == (name, ["name"])
        assert function.contract.description == "Greet someone."
    assert callable.is_async
    assert partial("Ann") == await callable("Ann") == "Hello, Ann"


def test_a_generator_is_refused():
    def lines() -> Any:
        yield 1

    async def more() -> Any:
        yield 1

    for body in (lines, functools.partial(more)):
        with pytest.raises(cw.ContractError, match="yields"):
            cw.function(body)
