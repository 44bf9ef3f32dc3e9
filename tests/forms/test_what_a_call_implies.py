"""A field's unit and tense, where only its name or the rest of its call tells them."""

from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel
from support.chat import chat_with

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import expressions_in
from clerkwork.testing import Call, ScriptedReader


class Money(BaseModel):
    currency: Literal["EUR", "USD", "GBP"]
    value: Decimal


@cw.function
def pay(amount: Annotated[Decimal, cw.Stated], currency: str = "EUR") -> str:
    return f"{amount} {currency}"


@cw.function
def refund(amount: Decimal) -> None:
    """Refund an order, in euros."""


@cw.function
def lend(money: Money) -> None: ...


@cw.function
def ship(weight: float, unit: Literal["kg", "lb"], insured_for: float = 0) -> None:
    """Ship a parcel within 3 days."""


@pytest.mark.parametrize(
    ("function", "given", "taken", "refused"),
    [
        (pay, {}, ["50", "50 €", "fifty euros"], ["$50", "50 pounds", "CHF 50"]),
        (pay, {"currency": "USD"}, ["$50", "50 bucks"], ["50 €"]),
        (refund, {}, ["50", "EUR 50"], ["$50", "£50"]),
        (lend, {"money": {"currency": "GBP"}}, ["£50", "50 pounds"], ["50 euros"]),
        (ship, {"unit": "lb"}, ["50 lb", "50 pounds"], ["50 kg"]),
        (ship, {"unit": "kg"}, ["50 kg"], ["50 lb"]),
    ],
)
def test_a_field_has_the_unit_of_its_call(function, given, taken, refused):
    form = cw.Form(function.contract, given)
    for reply in taken:
        assert form.answer(reply).question is None, reply
    for reply in refused:
        assert "unit or currency" in form.answer(reply).question.text, reply


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize(("currency", "runs"), [("USD", True), ("EUR", False)])
async def test_dollars_do_not_vouch_for_euros(tmp_path, reads, currency, runs):
    line = "Send $50"
    reader = ScriptedReader({line: Reading(words={"amount": "$50"})})
    calls = {line: Call("pay", {"amount": "50", "currency": currency})}
    options = {"reader": reader} if reads else {}
    async with chat_with(tmp_path / "runs.db", calls, [pay], **options) as chat:
        state = await chat.say(line)
    assert bool(state.questions) != runs
    assert currency not in str([request.fields for request in reader.requests])


def asked_for(name, description=""):
    schema = {"type": "string", "format": "date", "description": description}
    return cw.Form(cw.Contract.of_value("f", name, schema), timezone="UTC")


@pytest.mark.parametrize(
    ("name", "description", "is_past"),
    [
        ("purchase_date", "", True),
        ("orderDate", "", True),
        ("delivered_on", "", True),
        ("day", "When the bag was lost", True),
        ("Bestelldatum", "", True),
        ("fecha_de_compra", "", True),
        ("day", "When it should be delivered", False),
        ("delivery_date", "For the order", False),
    ],
)
def test_the_year_of_a_past_date_is_asked_for(name, description, is_past):
    then = date.today() - timedelta(15)
    form = asked_for(name, description).answer(f"{then.day} {then:%B}")
    if is_past:
        assert str(then.year) in form.question.text
    else:
        assert form.values[name] > date.today().isoformat()


@pytest.mark.parametrize(
    ("city", "is_sure"), [("Tokyo", False), ("New York", False), ("Rome", True)]
)
def test_a_time_in_a_city_with_other_clocks_is_not_sure(city, is_sure):
    schema, locale = {"type": "string", "format": "date-time"}, Locale(timezone="Europe/Berlin")
    [found] = expressions_in(f"tomorrow at 7pm in {city}", schema, locale)
    assert found.sure == is_sure


def test_a_full_stop_after_a_title_does_not_change_a_choice():
    form = cw.Form(cw.Contract.of_value("f", "doctor", {"enum": ["Dr Weber", "Dr Lang"]}))
    assert form.answer("Dr. Weber").values == {"doctor": "Dr Weber"}


def test_a_confirmation_names_the_currency_beside_it():
    form = cw.Form(pay.contract, {"amount": "20"}, confirm=[("amount",)])
    assert "20 EUR" in form.question.text
