import json
from collections import OrderedDict, deque

import jsonschema_rs
import pytest
from support.schemas import NUMBER, SECRET, TEXT, contract, list_of, record

import clerkwork as cw
from clerkwork.contracts.values import jsonable
from clerkwork.errors import ContractError, UsageError
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed

LOGIN = record("kind user key", kind={"const": "login"}, user=TEXT, key=SECRET)
TOKEN = record("kind token", kind={"const": "token"}, token=TEXT | {"writeOnly": True})
SERVERS = cw.Contract(
    "servers",
    record(
        "hosts",
        hosts=list_of(record("auth", auth={"$ref": "#/$defs/auth"})),
        env={"additionalProperties": SECRET},
    )
    | {"$defs": {"auth": {"oneOf": [LOGIN, TOKEN]}}},
)


def test_secrets_are_found_at_any_depth_even_in_invalid_values():
    values = {
        "hosts": [{"auth": {"user": "u", "key": "k", "token": 5, "kye": "k"}}, "u:k"],
        "env": {"A": "k"},
    }
    hidden = {"user": "u", "key": MASK, "token": MASK, "kye": MASK}
    assert masked(SERVERS.wrap_secrets(values)) == {
        "hosts": [{"auth": hidden}, MASK],
        "env": {"A": MASK},
    }
    made_up = {"hosts": [{"auth": {"user": "u", "key": "k"}}], "env": {"A": "k"}}
    assert SERVERS.without_secrets(made_up) == {"hosts": [{"auth": {"user": "u"}}], "env": {}}


def test_a_model_sees_no_secret_and_no_demand():
    shown = json.dumps(SERVERS.model_schema)
    assert "user" in shown
    assert not any(word in shown for word in ('"key"', "writeOnly", "password", "required"))
    assert jsonschema_rs.is_valid(SERVERS.model_schema, {"hosts": [{"auth": {}}]})


def test_a_field_named_like_a_keyword_is_still_shown_to_a_model():
    declared = contract("required", required=TEXT, **{"not": TEXT})
    assert list(declared.model_schema["properties"]) == ["required", "not"]


def test_violations_name_the_leaf_of_the_alternative_that_was_meant():
    found = SERVERS.violations({"hosts": [{"auth": {"kind": "login", "key": ["hush"]}}]})
    assert {(v.path[3:], v.keyword) for v in found} == {(("user",), "required"), (("key",), "type")}
    assert "hush" not in str(found)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        *(
            ({keyword: limit}, "hush")
            for keyword, limit in [("minLength", 9), ("pattern", "(?=x)")]
        ),
        ({"not": {"const": "hush"}}, "hush"),
        ({"enum": ["hush-right"]}, "hush"),
        ({"oneOf": [TEXT, TEXT]}, "hush"),
        ({"prefixItems": [{}], "unevaluatedItems": False}, [1, "hush"]),
        ({"items": False}, ["hush"]),
        ({"uniqueItems": True}, ["hush", "hush"]),
        ({"propertyNames": {"maxLength": 1}}, {"ab": "hush"}),
    ],
)
def test_no_keywords_violation_or_question_quotes_a_secret(schema, value):
    declared = contract(x=schema | {"writeOnly": True})
    assert declared.violations({"x": value})
    assert (
        "hush"
        not in f"{declared.violations({'x': value})} {cw.Form(declared, {'x': value}).questions}"
    )


def test_an_overlay_marks_one_use_of_a_shared_definition():
    card = {"$ref": "#/$defs/card"}
    schema = record(a=card, more=list_of(card)) | {"$defs": {"card": record(n=TEXT, cap=NUMBER)}}
    plain = cw.Contract("pay", schema)
    laid = plain.overlaid(
        secrets=["more.n"], stated=["a.cap"], rules=[{"requires": ["a.n", "a.cap"]}]
    )
    values = {"a": {"n": "1", "cap": 2}, "more": [{"n": "2", "cap": 3}]}
    assert masked(laid.wrap_secrets(values)) == values | {"more": [{"n": MASK, "cap": 3}]}
    assert laid.stated_paths(values) == [("a", "cap")]
    assert laid.model_schema["properties"]["more"]["items"]["properties"] == {"cap": NUMBER}
    assert (plain.is_valid({"a": {"n": "1"}}), laid.is_valid({"a": {"n": "1"}})) == (True, False)
    with pytest.raises(ContractError, match=r"`a\.pin` is not one of its fields"):
        plain.overlaid(secrets=["a.pin"])


def nested(depth):
    return {"x": nested(depth - 1)} if depth else 1


def test_input_over_a_limit_is_refused():
    anything = contract()
    laughs = ["ha"]
    for _ in range(40):
        laughs = [laughs, laughs]
    assert anything.is_valid(nested(64))
    assert anything.is_valid({"x": "a" * 4_000_000})
    large = ["a" * 4_200_000, "é" * 2_100_000, laughs, [1 / 3] * 250_000, [10**17] * 250_000]
    for values in (nested(65), *({"x": value} for value in large)):
        with pytest.raises(UsageError, match=r"4 MiB|deeper than 64"):
            anything.violations(values)
    with pytest.raises(UsageError, match="deeper than 64"):
        cw.Form(anything, nested(65))


@pytest.mark.parametrize("reference", ["https://example.com/s.json", "file:///s.json", "s.json#/a"])
def test_a_reference_to_a_file_or_url_is_refused(reference):
    with pytest.raises(ContractError, match="never read"):
        contract(x={"$ref": reference})
    with pytest.raises(ContractError, match="never read"):
        cw.Contract("test", record(), outputs={"$ref": reference})


@pytest.mark.parametrize("pattern", ["^(a+)+$", r"^(a|a?)+\1b$", "(?=.*x)y", "^(?=(a*)*$)b"])
def test_a_pattern_cannot_hang(pattern):
    declared = contract(x=TEXT | {"pattern": pattern})
    for length in (60, 30_000, 2_000_000):
        assert cw.Form(declared, {"x": "a" * length + "!"}).question.kind == "correct"


def test_lookahead_still_matches():
    declared = contract(x=TEXT | {"pattern": r"^(?=.*\d)(?=.*[a-z]).{8,}$"})
    assert declared.is_valid({"x": "1" + "a" * 500})
    assert [v.keyword for v in declared.violations({"x": "a" * 9})] == ["pattern"]


@pytest.mark.parametrize("value", [float("nan"), float("-inf")])
def test_nan_and_infinity_are_not_numbers(value):
    (violation,) = contract(x=list_of({"type": ["number", "null"]})).violations({"x": [1, value]})
    assert violation.path == ("x", 1)


def test_a_number_too_long_to_read_back_is_refused():
    for take in (jsonable, contract().violations):
        with pytest.raises(UsageError, match="digits"):
            take({"x": 10**5000})


def test_a_key_that_quotes_a_secret_is_hidden_but_a_field_name_is_not():
    value = {"password": {"k-123": "ok"}}
    (secrets := KnownSecrets()).learn([Secret("k-123"), Secret("password")])
    hidden = secrets.wrap(value)
    assert masked(hidden) == {"password": f'{{"{MASK}":"ok"}}'}
    assert revealed(hidden) == value


@pytest.mark.parametrize(
    "holder", [list, tuple, deque, lambda items: OrderedDict(enumerate(items))]
)
def test_a_value_that_repeats_itself_is_refused_before_it_is_copied(holder):
    value = "lol"
    for _ in range(30):
        value = holder([value] * 9)
    with pytest.raises(UsageError, match="4 MiB"):
        contract(x={}).violations({"x": value})
    with pytest.raises(UsageError, match="256 MiB"):
        jsonable(value)


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (lambda: cw.Contract("test", {}, version=1), "are text"),
        (lambda: cw.Contract("test", {}, cw.at_least_one("a")), "must be a list"),
        (lambda: contract(a={"$ref": "//["}), "not a valid"),
        (lambda: cw.check(lambda a: True, "a", "b", question="Why?"), "one value for each"),
        (lambda: cw.check(bool, "a", question=None), "needs a `question`"),
        (lambda: contract("", cw.at_least_one("a"), a={"const": False}), "cannot be met"),
        (
            lambda: contract(
                "", cw.ordered("a", "b"), a=TEXT | {"format": "date"}, b=TEXT | {"format": "time"}
            ),
            "in order",
        ),
        (
            lambda: contract(
                "",
                cw.ordered("a", "b"),
                a=NUMBER | {"minimum": 6},
                b=NUMBER | {"exclusiveMaximum": 6},
            ),
            "cannot be met",
        ),
        (
            lambda: cw.Contract(
                "test",
                record("a", a={"minimum": 0, "exclusiveMinimum": True})
                | {"$schema": "http://json-schema.org/draft-04/schema#"},
            ),
            "draft-04",
        ),
        (lambda: cw.function("quote"), "name="),
        (lambda: cw.sum_lte("a", limit="1e999999999"), "finite number"),
    ],
)
def test_a_faulty_declaration_names_its_fix(declare, advice):
    with pytest.raises(cw.ContractError, match=advice):
        declare()
