import json
import shutil

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import clerkwork, corpus
from support.schemas import FLAG, NUMBER, TEXT, WHOLE, contract, list_of, record

import clerkwork as cw
from clerkwork.contracts.compatibility import bump_for, changes
from clerkwork.forms.wording.reference import markdown

CARD, BANK = (record("kind", kind={"const": kind}) for kind in ("card", "bank"))
# Each first schema takes less than its second.
WIDENINGS = [
    (WHOLE, NUMBER),
    (TEXT, {"anyOf": [TEXT, {"type": "null"}]}),
    (TEXT, {}),
    ({"enum": ["a"]}, {"enum": ["a", "b"]}),
    ({"enum": ["a"]}, TEXT),
    (NUMBER | {"maximum": 1}, NUMBER | {"maximum": 2}),
    (NUMBER | {"exclusiveMinimum": 0}, NUMBER | {"minimum": 0}),
    (NUMBER | {"multipleOf": 0.2}, NUMBER | {"multipleOf": 0.1}),
    (TEXT | {"pattern": "a"}, TEXT),
    (TEXT | {"format": "date"}, TEXT),
    (list_of(WHOLE), list_of(NUMBER)),
    (list_of(TEXT, uniqueItems=True), list_of(TEXT)),
    (record("a", a=TEXT), record(a=TEXT)),
    ({"oneOf": [CARD]}, {"oneOf": [BANK, CARD]}),
    ({"additionalProperties": WHOLE}, {"additionalProperties": NUMBER}),
]


def bump(old, new):
    return bump_for(changes(old, new))


@pytest.mark.parametrize(("narrow", "wide"), WIDENINGS)
def test_inputs_may_widen_and_outputs_may_narrow(narrow, wide):
    takes = [contract(x=schema) for schema in (narrow, wide)]
    gives = [cw.Contract("test", record(), outputs=schema) for schema in (narrow, wide)]
    assert (bump(*takes), bump(*takes[::-1])) == ("minor", "major")
    assert (bump(*gives), bump(*gives[::-1])) == ("major", "minor")


def summed(limit):
    return contract("", cw.sum_lte("a", limit=limit), a=NUMBER)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (summed(5), "none"),
        (summed(6), "minor"),
        (summed(4), "major"),
        (contract(a=NUMBER), "minor"),
        (contract(a=NUMBER, b=TEXT), "minor"),
        (contract("b", a=NUMBER, b=TEXT), "major"),
        (contract(b=NUMBER), "major"),
        (contract("", cw.requires("b", "a"), a=NUMBER, b=FLAG), "minor"),
        (contract("", cw.requires("a", "b"), a=NUMBER, b=FLAG), "major"),
        (contract("", cw.sum_lte("a", limit=5), a=NUMBER | {"description": "A."}), "patch"),
    ],
)
def test_fields_and_rules(new, expected):
    assert bump(summed(5), new) == expected


def test_a_change_inside_a_recursive_definition_is_found():
    old, new = (contract(name=kind, children=list_of({"$ref": "#"})) for kind in (TEXT, WHOLE))
    assert bump(old, new) == "major"


PIECES = st.sampled_from([schema for pair in WIDENINGS[:12] for schema in pair])
SCHEMAS = PIECES | st.builds(
    lambda k, *o: {k: list(o)}, st.sampled_from(["anyOf", "oneOf", "allOf"]), PIECES, PIECES
)
SAMPLES = [
    None,
    True,
    -1,
    0,
    0.1,
    0.2,
    1,
    1.5,
    2,
    3,
    "",
    "a",
    "b",
    "2027-01-05",
    [],
    [1],
    [0.5],
    ["a", "a"],
    {},
]


@settings(max_examples=400)
@given(SCHEMAS, SCHEMAS)
def test_a_compatible_change_refuses_nothing_that_was_taken(old, new):
    if bump(contract(x=old), contract(x=new)) != "major":
        for value in SAMPLES:
            assert contract(x=new).is_valid({"x": value}) >= contract(x=old).is_valid(
                {"x": value}
            ), value


def test_each_corpus_schema_equals_itself_and_can_be_described():
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text("utf-8").splitlines()
    for row in map(json.loads, lines):
        one, other = (cw.Contract(row["name"], row["schema"]) for _ in range(2))
        assert changes(one, other) == []
        assert all(f"`{name}`" in markdown(one) for name in one.fields)
        assert jsonschema_rs.is_valid(one.model_schema, {})


def test_diff_names_the_bump_and_fails_ci_on_a_breaking_change(tmp_path):
    for name, version, most in [("a.yaml", "1.2.3", 5), ("b.toml", "2.0.0", 4)]:
        cw.Contract("f", record(n=NUMBER | {"maximum": most}), version=version).save(
            tmp_path / name
        )
    done = clerkwork("diff", "a.yaml", "b.toml", cwd=tmp_path)
    assert done.returncode == 1
    assert "breaking  inputs.n  maximum changed from 5 to 4" in done.stdout
    assert "major version bump: 1.2.3 to 2.0.0" in done.stdout
    assert clerkwork("diff", "a.yaml", "b.toml", "--allow-bumped", cwd=tmp_path).returncode == 0
    done = clerkwork("diff", "b.toml", "a.yaml", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["bump"]) == (0, "minor")
    assert clerkwork("diff", "a.yaml", "gone.yaml", cwd=tmp_path).returncode == 2


def test_diff_sees_a_change_in_a_module_that_functions_import(tmp_path):
    code = "import clerkwork as cw\nfrom _kinds import Size\n@cw.function\ndef f(n: Size): ...\n"
    (tmp_path / "old/functions").mkdir(parents=True)
    (tmp_path / "old/functions/f.py").write_text(code)
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    for folder, kind in [("old", "float"), ("new", "int")]:
        (tmp_path / folder / "functions/_kinds.py").write_text(f"Size = {kind}")
    assert "can no longer be a fraction" in clerkwork("diff", "old", "new", cwd=tmp_path).stdout


def test_describe_prints_markdown_or_json_schema(desk):
    page = clerkwork("describe", "quote_shipping", cwd=desk).stdout
    assert "| `weight` | a number from 1 to 5000 | yes |" in page
    assert "- `weight` + `volume` must be at most 6000." in page
    schema = json.loads(
        clerkwork("describe", "quote_shipping", "--format", "json-schema", cwd=desk).stdout
    )
    assert jsonschema_rs.is_valid(schema, {"mode": "air", "weight": 1})
    assert not jsonschema_rs.is_valid(schema, {"mode": "air", "weight": 1, "express": True})


def test_a_description_stays_text_in_markdown():
    page = markdown(contract(x=TEXT | {"description": "a | b\n<script> ![c](d)"}))
    assert r"a \| b \<script> !\[c](d)" in page


def test_another_source_for_a_stated_value_is_a_change():
    old, new = (contract(iban=TEXT | {"x-stated": by}) for by in (True, "person"))
    assert bump_for(changes(old, new)) == "minor"
