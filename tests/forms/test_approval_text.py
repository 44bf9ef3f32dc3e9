"""Groups and lists in the text of an approval."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

import clerkwork as cw
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.wording.calls import approval_text, call_label
from clerkwork.forms.wording.notation import in_quotes
from clerkwork.paths import leaves


class Item(BaseModel):
    sku: str
    weight: float


class Address(BaseModel):
    street: str
    door_code: SecretStr


@cw.function
def order(items: list[Item], ship_to: Address, express: bool):
    """Place an order."""


VALUES = {
    "items": [{"sku": "A-1", "weight": 2.5}, {"sku": "B\n2. sku", "weight": 1}],
    "ship_to": {"street": "5 High St", "door_code": "4711"},
    "express": True,
}


def test_groups_get_lines_of_their_own():
    assert approval_text(order.contract, VALUES, UNKNOWN).splitlines() == [
        "Place an order.",
        "Items:",
        '  1. sku: "A-1"; weight: 2.5',
        '  2. sku: "B\\n2. sku"; weight: 1',
        "Ship to:",
        '  - street: "5 High St"',
        "  - door code: ********",
        "Express: yes",
        "May I go ahead?",
    ]


@pytest.mark.parametrize(
    ("language", "opening", "item"),
    [
        ("en", "Send the items (see below)?", 'Items (X):\n  1. sku: "A-1"; weight: 2.5'),
        ("de", "Send „items“ (siehe unten)?", 'Items (X):\n  1. sku: "A-1"; weight: 2,5'),
        ("es", "Send «items» (véase abajo)?", 'Items (X):\n  1. sku: "A-1"; weight: 2,5'),
        ("fr", "Send « items » (voir ci-dessous)?", 'Items (X) :\n  1. sku : "A-1"; weight : 2,5'),
    ],
)
def test_a_template_points_to_a_group_below_it(language, opening, item):
    sources = dict.fromkeys(VALUES, "X")
    text = approval_text(
        order.contract, VALUES, Locale(language), template="Send {items}?", sources=sources
    )
    assert text.replace("\xa0", " ").replace("\u202f", " ").startswith(f"{opening}\n{item}")
    assert "5 High St" in text and "4711" not in text


def test_a_label_gives_the_first_values_of_a_group():
    assert call_label(order.contract, VALUES, UNKNOWN) == (
        'Place an order (items: "A-1", 2.5, "B\\n2. sku", …, '
        'ship to: "5 High St", ********, express: yes)'
    )


TEXT = st.text(max_size=4)
NESTED = st.recursive(
    TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8
)


@given(NESTED)
def test_every_key_and_value_is_shown(value):
    contract = cw.Contract("keep", {"type": "object", "properties": {"data": {}}})
    text = approval_text(contract, {"data": value}, UNKNOWN)
    for path, leaf in leaves(value):
        assert all(in_quotes(each) in text for each in (*path, leaf) if isinstance(each, str))
