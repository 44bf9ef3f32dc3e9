import json
import random

import jsonschema_rs
from hypothesis import given, settings
from hypothesis import strategies as st
from support import corpus
from support.person import fill_in, spoiled
from support.schemas import FLAG, NUMBER, TEXT, WHOLE, list_of, record

import clerkwork as cw


def completes(name, schema, seeds):
    contract = cw.Contract(name, schema)
    is_valid = jsonschema_rs.validator_for(schema, validate_formats=True).is_valid
    for seed in seeds:
        chance = random.Random(seed)
        form, dialogue = fill_in(contract, spoiled(schema, chance) if seed else {}, chance)
        assert is_valid(form.values), (name, seed)
        assert all(question.schema.get("type") != "object" for question, _ in dialogue)


def test_every_corpus_schema_is_filled_in_from_nothing_and_from_wrong_values():
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text("utf-8").splitlines()
    assert lines
    for row in map(json.loads, lines):
        completes(row["name"], row["schema"], range(5))


LEAVES = st.sampled_from(
    [
        *(TEXT, FLAG, {}, {"const": "c"}, {"enum": ["a", 1, None]}, {"type": ["integer", "null"]}),
        *(WHOLE | {"minimum": 1, "maximum": 4}, NUMBER | {"exclusiveMinimum": 0}),
        *(TEXT | {"format": "date"}, TEXT | {"pattern": "^[A-Z]{2}$"}),
    ]
)
EXTRAS = st.sampled_from(
    [
        *({}, {}, {"additionalProperties": False}, {"minProperties": 2}, {"maxProperties": 2}),
        {"dependentRequired": {"b": ["c"]}},
        {"not": {"required": ["b", "c"]}},
        {"oneOf": [{"required": ["b"]}, {"required": ["c"]}]},
        {"if": {"required": ["b"]}, "then": {"required": ["c"]}, "else": {"required": ["a"]}},
    ]
)


def objects(inner):
    def build(a, b, c, required, extras):
        return record(required, a=a, b=b, c=c) | extras

    return st.builds(build, inner, inner, inner, st.sampled_from(["", "a", "a c"]), EXTRAS)


def tagged(options):
    return {
        "oneOf": [record("tag of", tag={"const": f"t{n}"}, of=o) for n, o in enumerate(options)]
    }


def composites(inner):
    few = st.lists(inner, min_size=2, max_size=3)
    counts = st.sampled_from([{}, {"minItems": 1}, {"maxItems": 1}, {"uniqueItems": True}])
    lists = st.builds(lambda items, more: list_of(items, **more), inner, counts)
    return objects(inner) | lists | few.map(tagged) | few.map(lambda options: {"anyOf": options})


@settings(max_examples=150)
@given(objects(st.recursive(LEAVES, composites, max_leaves=5)))
def test_any_generated_schema_is_filled_in(schema):
    completes("generated", schema, range(4))
