import pytest

import clerkwork as cw


def nested_unions(levels):
    definitions = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    definitions[f"d{levels}"] = {"type": "integer"}
    return {"required": ["a"], "properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": definitions}


def test_unions_that_multiply_past_the_limit_are_refused_when_declared():
    with pytest.raises(cw.ContractError, match="10,000 ways"):
        cw.Contract("deep", nested_unions(40))


def test_those_below_it_can_be_asked_about():
    assert cw.Form(cw.Contract("deep", nested_unions(8))).answer("7").values == {"a": 7}
