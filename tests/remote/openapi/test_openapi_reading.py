import json
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import pytest
import yaml
from fastapi import FastAPI
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from clerkwork.remote import RemoteError, RemoteSetupError, openapi_functions
from clerkwork.remote.openapi.document import OpenApiDocument
from clerkwork.remote.openapi.encoding import encode
from clerkwork.remote.openapi.operations import FORM, Operation, OperationParameter

SPEC = Path(__file__).parents[1] / "shop.yaml"


async def functions_of(spec, **settings):
    settings = {"spec": str(spec), "url": "http://127.0.0.1"} | settings
    async with openapi_functions("shop", **settings) as functions:
        return {function.name: function for function in functions}


async def test_a_3_0_spec(caplog):
    functions = await functions_of(SPEC)
    assert {name: function.idempotent for name, function in functions.items()} == {
        "getOrder": True,
        "delete_orders_by_id": True,
        "createOrder": False,
        "refunds_create": False,
        "putNote": True,
        "look": True,
        "act": False,
    }
    assert "`upload` cannot be imported. Its body is image/png" in caplog.text
    assert list(functions["getOrder"].contract.fields) == ["id", "country", "tags", "X-Note"]
    assert "api_key" not in functions["refunds_create"].contract.fields

    order = functions["createOrder"].contract
    assert list(order.fields) == ["item", "quantity", "gift", "due", "parts"]
    assert order.fields["due"]["examples"] == ["2027-01-05"]
    assert set(order.schema["$defs"]) == {"Order", "Base"}
    valid = {"item": "a", "quantity": 1}
    assert order.is_valid(valid | {"gift": None, "parts": [valid]})
    for wrong in ({"quantity": 0}, {"item": None}, {"parts": [{}]}, {"id": "7"}):
        assert not order.is_valid(valid | wrong)

    refund = functions["refunds_create"].contract
    assert refund.is_valid({}) and not refund.is_valid({"amount": 1})


async def test_a_3_1_spec_from_fastapi(tmp_path):
    class Tag(BaseModel):
        id: int
        label: str | None = None

    app = FastAPI()

    @app.put("/tags/{id}", operation_id="rename")
    def rename(id: int, tag: Tag, force: bool | None = None): ...

    @app.post("/tags", operation_id="add")
    def add(tags: list[Tag]): ...

    (spec := tmp_path / "spec.json").write_text(json.dumps(app.openapi()), encoding="utf-8-sig")
    functions = await functions_of(spec, prefix="tags_")
    assert functions["tags_rename"].contract.is_valid({"id": 1, "force": None, "body": {"id": 2}})
    assert functions["tags_add"].contract.is_valid({"body": [{"id": 2, "label": None}]})
    assert not functions["tags_add"].contract.is_valid({"body": [{}]})


HEAD = "openapi: 3.1.0\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def with_parameter(text):
    return HEAD + f"paths: {{/a: {{get: {{operationId: a, parameters: [{text}]}}}}}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not OpenAPI 3.0 or 3.1"),
        ("swagger: '2.0'", "Swagger 2.0"),
        ("openapi: 3.10.0", "not OpenAPI 3.0 or 3.1"),
        ('{"openapi": ', "not valid JSON"),
        (HEAD + "a: [", "not valid YAML.*line"),
        (HEAD + "a: &a [*a]", "aliases"),
        (HEAD + BOMB, "aliases unfold"),
        (HEAD + "a: " + "[" * 5000, "nested deeper|nesting depth"),
        (HEAD + "paths: [1]", "wrong type"),
        (with_parameter("{in: query}"), "'name' is missing"),
        (with_parameter("$ref: 'other.yaml#/p'"), "Bundle the spec"),
        (with_parameter("$ref: '#/p'"), "leads nowhere"),
        (with_parameter("$ref: '#/p'") + "p: {$ref: '#/p'}", "circle"),
        (with_parameter("{in: query, name: q, schema: {type: file}}"), "cannot be imported"),
    ],
    ids=range(14),
)
async def test_a_broken_spec(tmp_path, text, message):
    (tmp_path / "spec").write_text(text)
    with pytest.raises(RemoteSetupError, match=message):
        await functions_of(tmp_path / "spec", only=["a"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"only": ["getOrdr"]}, r"`openapi\.shop\.only`.*Did you mean `getOrder`"),
        ({"functions": {"creatOrder": {"approval": True}}}, "Did you mean `createOrder`"),
        ({"functions": {"look": {"secrets": ["pin"]}}}, r"functions\.look`.*pin"),
        ({"functions": {"look": {"approval": {"above": {"kinds": 1}}}}}, "Did you mean `kind`"),
        ({"credentials": {"Bearer": "x"}}, "Did you mean `bearer`"),
        ({"credentials": {"login": "x"}}, "Basic authentication takes"),
        ({"headers": {"X-Key": "a\nb"}}, "line breaks"),
        ({"url": None}, r"`openapi\.shop\.url`: The spec gives no whole address"),
        ({"url": "shop.example"}, "whole address"),
    ],
)
async def test_wrong_settings(settings, message):
    with pytest.raises(RemoteSetupError, match=message):
        await functions_of(SPEC, **settings)


def test_yaml_is_read_as_1_2():
    text = (
        HEAD
        + "a: [no, on, 2027-01-05, 1e3, 12:30, '1', ~, True]\n200: &b {x: 1}\nc: {<<: *b, y: 2}"
    )
    root = OpenApiDocument(text.encode()).root
    assert root["a"] == ["no", "on", "2027-01-05", 1000, "12:30", "1", None, True]
    assert (root["200"], root["c"]) == ({"x": 1}, {"x": 1, "y": 2})


words = st.text("abc -:#'\"\né", max_size=6)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(json_values)
def test_yaml_and_json_agree(value):
    document = {"openapi": "3.1.0", "x": [value, value]}
    assert OpenApiDocument(yaml.safe_dump(document).encode()).root == document


COLOURS, RGB = ["blue", "black"], {"R": 1, "G": 2}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "expected"),
    [
        ("path", "simple", False, COLOURS, "/blue,black"),
        ("path", "simple", False, RGB, "/R,1,G,2"),
        ("path", "simple", True, RGB, "/R=1,G=2"),
        ("path", "label", False, COLOURS, "/.blue,black"),
        ("path", "label", True, COLOURS, "/.blue.black"),
        ("path", "matrix", False, COLOURS, "/;c=blue,black"),
        ("path", "matrix", True, RGB, "/;R=1;G=2"),
        ("query", "form", True, True, "c=true"),
        ("query", "form", True, RGB, "R=1&G=2"),
        ("query", "form", False, ["a,b", "c"], "c=a%2Cb,c"),
        ("query", "spaceDelimited", False, COLOURS, "c=blue%20black"),
        ("query", "pipeDelimited", False, COLOURS, "c=blue%7Cblack"),
        ("query", "deepObject", True, RGB, "c%5BR%5D=1&c%5BG%5D=2"),
    ],
)
def test_styles(place, style, explode, value, expected):
    path = "/{c}" if place == "path" else ""
    operation = Operation("GET", path, {"c": OperationParameter("c", place, style, explode)})
    request = encode(operation, {"c": value})
    assert request.path + "&".join(request.query) == expected


@settings(max_examples=200)
@given(st.text(max_size=8) | st.text("./\\%&=?#{}\r\n ", max_size=6))
def test_any_text_arrives_as_itself(text):
    places = ("path", "query", "header")
    parameters = {place: OperationParameter.described(place, place, {}) for place in places}
    operation = Operation("POST", "/a/{path}/b", parameters, media_type=FORM)
    try:
        request = encode(operation, dict.fromkeys([*places, "field"], text))
    except RemoteError:
        assert text in ("", ".", "..")
        return
    assert [unquote(part) for part in request.path.split("/")] == ["", "a", text, "b"]
    assert not set(request.path) & set("?#")
    assert parse_qsl(request.query[0], keep_blank_values=True) == [("query", text)]
    assert parse_qsl(request.body["content"], keep_blank_values=True) == [("field", text)]
    header = request.headers["header"]
    assert header.isascii() and header.isprintable() and header == header.strip()
