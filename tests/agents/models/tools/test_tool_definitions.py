"""What is sent is held to each provider's published rules, which are written out again here."""

import json
import re

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corpus
from support.providers import ANTHROPIC, CHAT, GEMINI, RESPONSES, Turn

import clerkwork as cw
from clerkwork.agents.models import dialects
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.models.tools.toolset import OVERFLOW, Toolset
from clerkwork.agents.prompt.pieces import Call, Piece, Prompt, Tool
from clerkwork.contracts.schema.document import subschemas

FIELD_NAMES = {ANTHROPIC: r"[a-zA-Z0-9_.-]{1,64}", GEMINI: r"[a-zA-Z_][a-zA-Z0-9_]{0,63}"}
every_provider = pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC, GEMINI])
TEXT = {"type": "string"}
AWKWARD = {
    "pay": {"oneOf": [{"properties": {"iban": TEXT}}, {"properties": {"card": TEXT}}]},
    "ship": {"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"properties": {"to": TEXT}}}},
    "Billing Agent": {"properties": {"$filter": TEXT, "ids[]": {"type": "array"}, "größe": TEXT}},
    "orders.find": {"properties": {"a b": TEXT, "c": {"$ref": "#/properties/a%20b", "title": "C"}}},
    "9" * 80: {"properties": {"at": {"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}}},
    "legacy": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"at": {"type": "array", "items": [TEXT], "additionalItems": False}},
        "not": {"enum": [{}]},
    },
    "loop": {
        "properties": {"a": {"$ref": "#/$defs/a", "description": "A"}},
        "$defs": {
            "a": {"properties": {"b": {"allOf": [{"$ref": "#/$defs/b"}], "description": "B"}}},
            "b": {"properties": {"a": {"$ref": "#/$defs/a", "description": "A"}}},
        },
    },
    "tree": {"properties": {"kids": {"items": {"$ref": "#"}}, "name": {"pattern": "^\\p{L}+$"}}},
}


def tools_in(request):
    tools = request["tools"][0].get("functionDeclarations") or request["tools"]
    keys = "parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema"
    described = [tool.get("function", tool) for tool in tools]
    return [(t["name"], next(t[key] for key in keys if key in t)) for t in described]


def nodes_of(schema):
    return [schema, *(node for _, inner in subschemas(schema) for node in nodes_of(inner))]


def assert_accepted(model, tools):
    assert len(tools) <= 128 or model == ANTHROPIC
    assert len({name for name, _ in tools}) == len(tools)
    for name, schema in tools:
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name)
        assert (schema["type"], type(schema["properties"])) == ("object", dict)
        assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not", "$ref", "$schema"}
        # This checks it against draft 2020-12, and follows each reference.
        jsonschema_rs.Draft202012Validator(schema)
        for node in nodes_of(schema):
            assert node.get("type") != "array" or isinstance(node["items"], dict), name
            re.compile(node.get("pattern", ""))
            for field in node.get("properties", ()):
                assert re.fullmatch(FIELD_NAMES.get(model, ".*"), field), name
            if model == GEMINI:
                assert "allOf" not in node and ("$ref" not in node or len(node) == 1), name


async def sent_for(server, model, contracts):
    server.script.append(Turn("Hello."))
    tools = [Tool(each.name, each.description, each.model_schema) for each in contracts]
    await resolve_model(model).reply(Prompt([Piece("message", "message", "Hi")], tools))
    return tools_in(server.requests[-1])


def contracts_of(schemas):
    return [cw.Contract(name, {"type": "object"} | schema) for name, schema in schemas.items()]


@every_provider
async def test_awkward_names_and_schemas_are_rewritten(server, model):
    tools = await sent_for(server, model, contracts_of(AWKWARD))
    assert_accepted(model, tools)
    pay, ship, *_ = (schema for _, schema in tools)
    assert ([*pay["properties"]], [*ship["properties"]]) == (["iban", "card"], ["to"])
    assert "iban; card" in pay["description"]


@pytest.mark.parametrize("model", [CHAT, ANTHROPIC, GEMINI])
async def test_every_schema_of_the_corpus_is_acceptable_and_keeps_its_fields(server, model):
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text().splitlines()
    contracts = [
        cw.Contract(f"{tool['source']} {tool['name']}", tool["schema"])
        for tool in map(json.loads, lines)
    ]
    assert len(contracts) == 150
    for half in contracts[:75], contracts[75:]:
        assert_accepted(model, tools := await sent_for(server, model, half))
        for contract, (_, schema) in zip(half, tools, strict=True):
            shown = cw.Contract("shown", contract.model_schema).fields
            assert len(schema["properties"]) == len(shown), contract.name
    assert_accepted(model, await sent_for(server, model, contracts))


@every_provider
async def test_a_renamed_function_is_called_by_its_own_names(server, talk, model):
    made = []
    inner = {"type": "object", "properties": {"max-age[]": TEXT}}
    fields = {"$filter": TEXT, "by": inner, "free": {"type": "object"}}
    contract = cw.Contract("orders.find", {"type": "object", "properties": fields})

    def call(request):
        ((name, schema),) = tools_in(request)
        first, _, _ = schema["properties"]
        (nested,) = schema["properties"]["by"]["properties"]
        arguments = {first: "x", "by": {nested: "y"}, "free": {"filter": 1}}
        return Turn(calls=[(name, json.dumps(arguments))])

    find = cw.Function(contract, lambda values, _: made.append(values))
    state, *_ = await talk(model, call, Turn("Found."), functions=[find])
    assert state.result == "Found."
    assert made == [{"$filter": "x", "by": {"max-age[]": "y"}, "free": {"filter": 1}}]
    again = json.dumps({key: value for key, value in server.requests[1].items() if key != "tools"})
    assert "orders.find" not in again
    assert model not in FIELD_NAMES or "$filter" not in again


async def test_functions_beyond_the_limit_are_reached_through_one_more(server, talk):
    contracts = contracts_of({f"f{n}": {"properties": {"x": TEXT}} for n in range(200)})
    functions = [cw.Function(c, lambda values, _, c=c: c.name + values["x"]) for c in contracts]
    call = Turn(calls=[(OVERFLOW, '{"f150": {"x": "!"}}')])
    await talk(CHAT, call, Turn("Done."), functions=functions, limits=cw.Limits(functions=200))
    assert_accepted(CHAT, tools := tools_in(server.requests[0]))
    assert len(tools) + len(dict(tools)[OVERFLOW]["properties"]) == 201
    *_, asked, answered = server.requests[1]["messages"]
    assert asked["tool_calls"][0]["function"]["name"] == OVERFLOW
    assert answered["content"] == "f150!"


NAMES = st.lists(st.text("ab_.$ é-9", min_size=1, max_size=70), min_size=1, max_size=5, unique=True)


@given(NAMES, NAMES, st.sampled_from([dialects.ANTHROPIC, dialects.GEMINI]))
def test_any_names_map_back_to_themselves(names, keys, dialect):
    schema = {"type": "object", "properties": dict.fromkeys(keys, TEXT)}
    toolset = Toolset([Tool(name, "", schema) for name in names], dialect)
    for name, shown in zip(names, toolset.shown, strict=True):
        call = Call(name, {key: key for key in keys}, "1")
        sent = toolset.sent(call, "1")
        assert (sent.name, [*sent.arguments]) == (shown.name, [*shown.schema["properties"]])
        assert dialects.FUNCTION_NAME.fullmatch(sent.name)
        assert all(map(dialect.field_name.fullmatch, sent.arguments))
        assert toolset.received(sent) == [call]
