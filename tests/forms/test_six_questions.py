import pytest
from support.shipping import DIALOGUE, FINAL, INPUT, quote_shipping

import clerkwork as cw


def test_the_form_asks_exactly_six_questions():
    form = cw.Form(quote_shipping.contract, INPUT)
    for kind, mentions, reply in DIALOGUE:
        assert form.question.kind == kind
        assert all(word in form.question.text for word in mentions), form.question.text
        form = form.answer(reply)
    assert form.question is None
    assert form.values == FINAL


def test_an_unusable_reply_is_asked_again_with_a_reason():
    form = cw.Form(quote_shipping.contract, {"mode": "air"})
    again = form.answer("heavy")
    assert again.question.path == ("weight",)
    assert "number" in again.question.text
    assert again.values == form.values


def test_a_plain_call_is_validated_without_quoting_secrets():
    assert str(quote_shipping(mode="air", weight=10).price) == "42.00"
    with pytest.raises(cw.ContractViolation) as raised:
        quote_shipping(mode="air", weight=10, api_key="k-123", oauth_token="t-456")
    assert "api_key" in str(raised.value)
    assert "k-123" not in str(raised.value)
