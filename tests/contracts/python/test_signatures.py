import enum
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, NotRequired, TypedDict

import pytest
from pydantic import AwareDatetime, BaseModel, Field, SecretStr, field_validator, model_validator
from support.schemas import NUMBER, after, finished, record

import clerkwork as cw
from clerkwork.contracts.rules import check
from clerkwork.errors import ContractError


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Box:
    size: Size
    kg: Annotated[float, cw.Stated] = 1


class Note(TypedDict):
    text: str
    reply: NotRequired["Note"]


class Login(BaseModel):
    user: str
    pin: SecretStr = SecretStr("0000")

    @field_validator("user", "pin")
    @classmethod
    def not_root(cls, value):
        text = value if isinstance(value, str) else value.get_secret_value()
        if text.startswith("root"):
            raise ValueError(f"{text} is reserved")
        return value


class Stay(BaseModel):
    first: int
    last: int

    @model_validator(mode="after")
    def in_order(self):
        if self.first > self.last:
            raise ValueError("it ends before it starts")
        return self


@cw.function
def pack(boxes: list[Box], note: Note | None, day: date, price: Decimal, tags: set[int]):
    """Pack boxes.

    Args:
        day: When the van
            comes.
    """
    return boxes, note, day, price, tags


def test_the_function_gets_the_types_that_it_declared():
    values = finished(cw.Form(pack.contract), "1", "L", "y", "hi", "5 Jan 2027", "1 234,10", "1, 2")
    expected = ([Box(Size.LARGE)], {"text": "hi"}, date(2027, 1, 5), Decimal("1234.10"), {1, 2})
    assert repr(pack(**values)[1:]) == repr(pack(*expected)[1:]) == repr(expected[1:])
    assert pack(**values)[0] == expected[0]
    assert pack.contract.stated_paths({"boxes": [{"kg": 1}]}) == [("boxes", 0, "kg")]


def test_descriptions_come_from_the_docstring():
    assert pack.contract.description == "Pack boxes."
    assert pack.contract.fields["day"]["description"] == "When the van comes."


def test_times_need_a_zone_only_where_declared():
    @cw.function
    def meet(at: datetime, until: AwareDatetime, daily: time, span: timedelta):
        return at, until, daily, span

    given = (
        datetime(2027, 1, 5, 9),
        datetime(2027, 1, 5, 10, tzinfo=UTC),
        time(14, 30),
        timedelta(hours=1),
    )
    replies = "5 Jan 2027 09:00", "5 Jan 2027 10:00", "yes", "2:30 pm", "1 hour"
    assert meet(**finished(cw.Form(meet.contract), *replies)) == meet(*given) == given
    for span in (timedelta(seconds=1.5), timedelta(days=-1), timedelta(days=400, seconds=1)):
        assert meet(*given[:3], span)[3] == span


def test_a_validator_that_refuses_a_value_becomes_a_question():
    @cw.function
    def enter(login: Login, stay: Stay): ...

    form = after(cw.Form(enter.contract), "root")
    assert (form.question.kind, form.question.path) == ("correct", ("login", "user"))
    assert "root is reserved" in form.question.text
    form = after(form, "ann", "5", "3")
    assert "ends before it starts" in form.question.text
    assert finished(form, "last", "6")["stay"] == {"first": 5, "last": 6}


def test_neither_a_secret_default_nor_a_validators_quote_of_a_secret_shows():
    @cw.function
    def enter(login: Login, key: SecretStr = "plain-key"): ...

    values = {"login": {"user": "ann", "pin": "root-hush"}}
    shown = f"{cw.Form(enter.contract, values).question} {enter.contract.violations(values)}"
    assert "reserved" in shown
    assert "hush" not in shown
    assert "plain-key" not in str(enter.contract.to_data())
    assert enter.contract.with_defaults({}) == {}


def test_a_decimals_bounds_and_digits_are_asked_about():
    @cw.function(rules=[cw.sum_lte("net", "tax", limit=Decimal("100.30"))])
    def pay(
        net: Annotated[Decimal, Field(gt=0, le=100, decimal_places=2)],
        tax: Decimal = Decimal("0.5"),
    ):
        return net + tax

    form = cw.Form(pay.contract)
    for wrong in ("100.01", "0", "1.005", "NaN"):
        assert after(form, wrong).question.path == ("net",)
    assert "0.3 at most" in after(form, "100").question.text
    assert str(pay(**finished(form, "100", "0.10000000000000000001"))) == "100.10000000000000000001"
    for wrong in ("NaN", "1e999999999", Decimal("Infinity")):
        with pytest.raises(cw.ContractViolation):
            pay(net=1, tax=wrong)


def test_a_check_sees_declared_types():
    weekday = check(
        lambda day, size: day.weekday() < 5 or size is Size.SMALL, "day", "box.size", question="?"
    )

    @cw.function(rules=[weekday])
    def deliver(day: date, box: Box): ...

    assert deliver.contract.is_valid({"day": "2027-01-02", "box": {"size": "s"}})
    assert not deliver.contract.is_valid({"day": "2027-01-02", "box": {"size": "l"}})


@cw.function
def greet(
    call: cw.CallContext,
    name: str,
    /,
    from_: Annotated[str, Field(alias="from")] = "",
    *,
    n: int = Field(1, ge=1),
):
    return call.deps, name, from_, n


def test_a_plain_call_binds_like_python():
    context = cw.CallContext("deps")
    assert greet("ann") == (None, "ann", "", 1)
    assert greet(context, "ann", "bo", n=2) == ("deps", "ann", "bo", 2)
    assert greet(name="ann", from_="bo", call=context) == ("deps", "ann", "bo", 1)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (("a", "b", 3), {}, "2 by position at most"),
        (("a",), {"name": "b"}, "both by position and by name"),
        ((), {"nmae": "a"}, "Did you mean `name`"),
        (("a",), {"n": True}, "`n`"),
        (("a",), {"call": {"deps": 1}}, "must be a `CallContext`"),
    ],
)
def test_a_wrong_plain_call_is_a_violation(args, kwargs, message):
    with pytest.raises(cw.ContractViolation, match=message):
        greet(*args, **kwargs)


async def test_a_wrong_result_is_the_functions_fault(tmp_path):
    @cw.function
    async def count() -> Annotated[int, Field(ge=0)]:
        return -1

    described = cw.Function(cw.Contract("total", record(), outputs=NUMBER), lambda *_: "many")
    with pytest.raises(cw.CallFailed, match="does not fit"):
        await count()
    with pytest.raises(cw.CallFailed, match="does not fit"):
        described()
    async with cw.Clerk(tmp_path / "runs.db", [count, described]) as clerk:
        for target in (count, described):
            assert (await (await clerk.start(target, {})).wait()).status == "failed"


def test_a_function_keeps_its_code_under_an_overlay():
    strict = greet.with_contract(greet.contract.overlaid(rules=[cw.sum_lte("n", limit=2)]))
    assert greet("ann", n=3)[3] == 3
    with pytest.raises(cw.ContractViolation):
        strict("ann", n=3)


def untyped(x): ...
def variadic(*x: int): ...
def unknown(x: "Nowhere"): ...  # noqa: F821
def opaque(x: subprocess.Popen): ...
def crossed(x: Annotated[int, Field(ge=5, le=1)]): ...


@pytest.mark.parametrize("target", [untyped, variadic, unknown, opaque, crossed])
def test_a_signature_that_cannot_be_asked_for_is_refused(target):
    with pytest.raises(ContractError, match=target.__name__):
        cw.function(target)


def test_heavy_libraries_wait_until_they_are_used():
    program = "import sys, clerkwork.functions.function, clerkwork.forms.form; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "pydantic_core", "jsonschema_rs", "dateparser", "yaml"} & set(loaded)


def test_a_model_passes_although_it_reads_and_writes_other_names():
    class Line(BaseModel):
        sku: str = Field(validation_alias="SKU", serialization_alias="code")

    class Order(BaseModel):
        lines: list[Line] = Field(serialization_alias="rows")

    @cw.function
    def echo(order: Order) -> Order:
        return order

    order = Order(lines=[Line(SKU="a")])
    assert echo(order) == order
    assert echo.result.load(echo.result.dump(order)) == order


def test_the_fields_of_a_returned_dataclass_are_validated():
    @dataclass(slots=True)
    class Price:
        amount: float

    @cw.function
    def price(amount: float | str) -> Price:
        return Price(amount)

    assert price(2.5) == Price(2.5)
    with pytest.raises(cw.CallFailed, match="amount"):
        price("much")


@pytest.mark.parametrize("amount", ["1e999999999", "1e-999999999", " 1e99_999_999"])
def test_a_decimal_too_long_to_write_out_is_asked_for_again(amount):
    @cw.function(rules=[cw.sum_lte("amount", limit=5)])
    def pay(amount: Decimal) -> None: ...

    assert cw.Form(pay.contract, {"amount": amount}).question.kind == "correct"
