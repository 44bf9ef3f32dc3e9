import pydantic
import pytest
from pydantic import SecretStr

import clerkwork as cw
from clerkwork.secrets.wrap import masked


def contract(**schema):
    pins = {"type": "object", "writeOnly": True, **schema}
    return cw.Contract("f", {"type": "object", "required": ["pins"], "properties": {"pins": pins}})


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"type": "integer"}},
        {"additionalProperties": False, "properties": {"k": {}}},
        {"propertyNames": {"maxLength": 2}},
    ],
)
def test_no_question_violation_or_snapshot_names_a_key(schema):
    wanted, values = contract(**schema), {"pins": {"marked": "x"}}
    first = cw.Form(wanted, values)
    second = first.answer('{"marked_too": "y"}')
    last = cw.Form.resume(wanted, second.snapshot()).answer('{"k": 1}')
    assert first.question.secret and last.values == {"pins": {"k": 1}}
    assert cw.Form.resume(wanted, last.snapshot()).back().values == second.values
    shown = [wanted.violations(values), first.questions, second.questions, masked(last.snapshot())]
    assert "marked" not in str(shown)


def test_a_secret_map_that_needs_entries_is_asked_for_whole():
    form = cw.Form(contract(minProperties=1))
    assert form.question.secret and form.answer("ana").question.secret
    assert form.answer('{"ana": 1}').values == {"pins": {"ana": 1}}


def test_which_keys_and_types_are_sealed():
    @cw.function
    def call(pin: pydantic.Secret[int], by_name: dict[str, SecretStr]) -> None: ...

    def stored(**values):
        return masked(call.contract.wrap_secrets(values))

    assert stored(pin=4821, by_name={"clientId": "x"}) == {
        "pin": "********",
        "by_name": {"clientId": "********"},
    }
    assert stored(by_name={"ana@example.com": "x"}) == {"by_name": "********"}
