"""A form sends what it shows, and can show any valid value."""

import json
import random
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr
from support import corpus, counter
from support.form_filler import FormFiller, sample
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.contracts.schema.shapes import same
from clerkwork.paths import ABSENT
from clerkwork.serve.console.controls import Posted, control_for
from clerkwork.serve.console.form_values import follow_ups
from clerkwork.serve.console.html_form import HtmlForm

EARLY = datetime.fromisoformat("2027-01-06T07:00:30+02:00")


class Room(BaseModel):
    adults: int = 2
    cot: bool = False


@cw.function(rules=[cw.check(lambda day: day.weekday() < 6, "arrival", question="Not Sunday.")])
def stay(
    guest: str,
    rooms: list[Room],
    amount: Decimal | Literal["all"],
    names: str | list[str],
    place: tuple[int, str],
    arrival: date = date(2027, 1, 5),
    wake: datetime = EARLY,
    meals: list[Literal["breakfast", "dinner"]] = ["dinner", "breakfast"],  # noqa: B006
    spare: Room | None = Room(adults=1),  # noqa: B008
    note: str = "none",
    rate: Annotated[Decimal, Field(ge=0.0)] = Decimal("1.500"),
    code: SecretStr = SecretStr("1234"),  # noqa: B008
    heated: bool = True,
) -> None: ...


def differences(shape, wanted, arrived, path=()):
    """Where two values differ by more than a default that is spelled out or left to the run."""
    if isinstance(wanted, dict) and isinstance(arrived, dict):
        for key in wanted.keys() | arrived.keys():
            one, other = wanted.get(key, ABSENT), arrived.get(key, ABSENT)
            child = shape.loose.child(key)
            # A field that can have only one value, such as a union's tag, is as good as a default.
            implied = [
                *child.all_of("default"),
                *child.all_of("const"),
                *_lone(child.all_of("enum")),
            ]
            pairs = [(each, other) for each in implied] if one is ABSENT else []
            pairs += [(one, each) for each in implied] if other is ABSENT else []
            found = [list(differences(child, *p, (*path, key))) for p in [(one, other), *pairs]]
            yield from min(found, key=len)
    elif isinstance(wanted, list) and isinstance(arrived, list) and len(wanted) == len(arrived):
        for index, pair in enumerate(zip(wanted, arrived, strict=True)):
            yield from differences(shape.loose.child(index), *pair, (*path, index))
    elif not same(wanted, arrived) and arrived not in _spellings(shape, wanted):
        yield path, wanted, arrived


def _spellings(shape, value):
    if shape.get("format") == "decimal":
        return [str(value)]
    return [str(value).replace("Z", "+00:00")] if "date-time" in shape.all_of("format") else []


def _lone(enums):
    return [enum[0] for enum in enums if len(enum) == 1]


def check_any_value_arrives(contracts, tries):
    chance, entered, as_json = random.Random(20), 0, 0
    for contract in contracts:
        for _ in range(tries):
            if not contract.shape.accepts(values := sample(contract.shape, chance)):
                continue
            filler = FormFiller(contract)
            form = filler.enter(values)
            assert not form.unreadable and not form.unfolded, (contract.name, values)
            assert not list(differences(contract.shape, values, form.values)), contract.name
            entered, as_json = entered + 1, as_json + filler.used_json
    return entered, as_json


def test_any_valid_value_of_a_public_schema_can_be_entered_and_arrives_equal():
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text().splitlines()
    contracts = [cw.Contract(tool["name"], tool["schema"]) for tool in map(json.loads, lines)]
    entered, as_json = check_any_value_arrives(contracts, 6)
    print(f"{entered} values, {as_json} of them with some part as JSON")
    assert entered > 700 and as_json < entered / 2


def test_any_valid_value_of_a_python_signature_can_be_entered_and_arrives_equal():
    contracts = [each.contract for each in (stay, counter.book_pickup, quote_shipping)]
    assert check_any_value_arrives(contracts, 60)[0] > 120


def filled(**typed):
    filler = FormFiller(stay.contract)
    for name, text in typed.items():
        filler.type(f"v.{name}", text)
    return filler.send()


def test_defaults_are_shown_and_a_secrets_is_not():
    shown = {control.name: control.held for control in filled().controls}
    assert shown["v.arrival"] == ("2027-01-05",) and shown["v.spare.adults"] == ("1",)
    assert shown["v.meals"] == ('"breakfast"', '"dinner"') and shown["v.heated"] == ("true",)
    assert shown["v.wake"] == ("2027-01-06T07:00:30+02:00",) and not any(shown["v.code"])
    assert filled().values == {"rooms": [{"adults": 2}]}


def test_what_was_emptied_does_not_come_back_as_its_default():
    emptied = filled(meals=None, note="", heated=None, **{"spare:open": None, "rooms.0:open": None})
    assert emptied.values == {"rooms": [], "meals": [], "note": "", "heated": False, "spare": None}
    assert filled(arrival="").unreadable and filled(rate=" ").unreadable


def test_text_is_never_a_command_and_one_line_is_one_item():
    values = filled(
        guest=" /skip ", amount="All", **{"names:kind": "1", "names~1": "Li, Ann"}
    ).values
    assert (values["guest"], values["amount"], values["names"]) == ("/skip", "all", ["Li, Ann"])
    assert filled(amount="lots").unreadable and filled(**{"place.1": "only the second"}).unreadable


def test_a_form_that_has_just_unfolded_says_so():
    filler = FormFiller(stay.contract)
    filler.fields["v.rooms.1:open"] = ["true"]
    assert filler.send().unfolded and not filler.send().unfolded


def test_a_rule_shows_once_its_own_fields_are_filled():
    def notes(contract, values):
        return " ".join(question.bare_text for question in follow_ups(contract, values))

    assert "Not Sunday" in notes(stay.contract, {"arrival": "2027-01-10"})
    assert not notes(stay.contract, {"arrival": "2027-01-09", "names": "Ann"})
    assert "customs code" in (said := notes(quote_shipping.contract, {"express": True}))
    assert "/skip" not in said


def test_a_nested_form_gives_typed_values():
    posted = {
        "v.day": "2027-01-05",
        "v.address.city": " Cork ",
        "v.parcels.0.weight": "2,5",
        "v.payment:kind": "1",
        "v.payment~1.days": "30",
        "v.payment~0.number": "of another kind, so not sent",
        "v.references": "a, b\r\n\r\n007\r\n",
        "v.remind_at": "2027-07-04T09:30",
        "v.return_to.city": "closed, so not sent",
        "zone": "Europe/Paris",
    }
    ticked = [("v.extras", '"insurance"'), ("v.extras", '"signature"')]
    assert HtmlForm(counter.book_pickup.contract, Posted([*posted.items(), *ticked])).values == {
        "day": "2027-01-05",
        "address": {"city": "Cork"},
        "parcels": [{"weight": 2.5}],
        "payment": {"kind": "invoice", "days": 30},
        "extras": ["insurance", "signature"],
        "references": ["a, b", "007"],
        "remind_at": "2027-07-04T09:30:00+02:00",
    }
    assert HtmlForm(quote_shipping.contract, Posted()).values == {}


@pytest.mark.parametrize(
    ("schema", "widget"),
    [
        ({"type": "integer", "minimum": 0}, "numeric"),
        ({"type": "number"}, "text"),
        ({"type": "boolean"}, "radio"),
        ({"enum": list(range(9))}, "select"),
        ({"type": "string"}, "line"),
        ({"type": "string", "format": "date"}, "date"),
        ({"type": "string", "format": "email"}, "email"),
        ({"type": "string", "writeOnly": True}, "password"),
        ({"type": "string", "maxLength": 5000}, "textarea"),
    ],
)
def test_a_question_gets_the_input_for_its_type(schema, widget):
    question = cw.Form(cw.Contract.of_value("f", "value", schema)).question
    assert control_for(question, "reply").widget == widget
