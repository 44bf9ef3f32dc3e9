from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

import clerkwork as cw
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.values import describe_values
from clerkwork.secrets.wrap import Secret


class Line(BaseModel):
    sku: str
    unit_price: Decimal
    pin: SecretStr | None = None


@cw.function
def order(
    day: date,
    lines: list[Line],
    gift_wrap: bool = False,
    note: str | None = None,
    at: datetime | None = None,
    within: timedelta | None = None,
    weight: float = 0,
    tags: dict[str, int] | None = None,
    card: SecretStr | None = None,
): ...


def described(values, locale=UNKNOWN):
    return {title: text for _, title, text in describe_values(order.contract, values, locale)}


@pytest.mark.parametrize(
    ("values", "english", "german"),
    [
        ({"day": "2027-01-08"}, "Friday, January 8, 2027", "Freitag, 8. Januar 2027"),
        ({"day": "soon"}, '"soon"', '"soon"'),
        ({"gift_wrap": True}, "yes", "ja"),
        ({"note": None}, "none", "keine Angabe"),
        ({"weight": 1500.5}, "1500.5", "1500,5"),
        ({"weight": 100.0}, "100", "100"),
        ({"within": "P1DT90M"}, "1 day 90 minutes", "1 Tag 90 Minuten"),
        (
            {"at": "2027-01-08T23:30:00-05:00"},
            "Friday, January 8, 2027 at 23:30 UTC-05:00",
            "Freitag, 8. Januar 2027 um 23:30 UTC-05:00",
        ),
        (
            {"lines": [{"sku": "A", "unit_price": "20.50"}, {"sku": "B", "pin": "4711"}]},
            '(sku: "A"; unit price: 20.50), (sku: "B"; pin: ********)',
            '(sku: "A"; unit price: 20,50); (sku: "B"; pin: ********)',
        ),
    ],
)
def test_a_value_is_written_as_the_language_writes_it(values, english, german):
    assert list(described(values).values()) == [english]
    assert list(described(values, Locale("de")).values()) == [german]


def test_every_argument_is_there_in_the_order_of_the_contract():
    found = describe_values(order.contract, {"gift_wrap": False, "lines": []}, UNKNOWN)
    assert found == [(("lines",), "lines", "empty"), (("gift_wrap",), "gift wrap", "no")]


def test_text_and_keys_cannot_pass_for_other_values():
    found = described({"note": 'a"\nweight: 1\u202e', "tags": {"A_b\n": 1}})
    assert found == {"note": r'"a\"\nweight: 1\u202e"', "tags": r'"A_b\n": 1'}


def test_secrets_are_masked_whether_or_not_they_were_wrapped():
    found = described({"card": "4111", "note": Secret("pin 4111", "pin ********")})
    assert found == {"card": "********", "note": '"pin ********"'}


def test_a_language_without_a_catalogue_is_answered_in_english():
    assert say("approval.for", Locale("ja"), principal="{x}") == "This is for {x}."
    assert say("approval.go_ahead", Locale(guessed="de-AT")) == "Darf ich fortfahren?"
