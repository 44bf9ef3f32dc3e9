import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import corpus
from support.schemas import TEXT, contract, record
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.contracts.rules import check
from clerkwork.errors import ContractError
from clerkwork.folder.contract_files import functions_in

SUFFIXES = ["yaml", "json", "toml"]
LEAVE = """\
name: leave
version: 1.10
inputs:
  type: object
  required: [country]
  properties:
    country: {enum: [NO, on, 010, 12:30]}
    from: {type: string, format: date, default: 2027-01-05}
    days: {type: number, maximum: 1e2}
rules:
  - {requires: [days, from], name: dated}
"""


def round_trips(declared, path):
    declared.save(path)
    loaded = cw.Contract.load(path)
    assert json.dumps(loaded.to_data()) == json.dumps(declared.to_data())
    assert loaded == declared


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_signatures_contract_round_trips(suffix, tmp_path):
    round_trips(quote_shipping.contract, tmp_path / f"c.{suffix}")


def test_corpus_schemas_round_trip(tmp_path):
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text("utf-8").splitlines()
    for number, row in enumerate(map(json.loads, lines)):
        declared = cw.Contract(row["name"], row["schema"], description=row["description"])
        round_trips(declared, tmp_path / f"c.{SUFFIXES[number % 3]}")


WORDS = st.text(max_size=6) | st.sampled_from(
    ["no", "1e3", "010", "~", "", "<<", "a\r\nb", "2027-01-05"]
)
SCALARS = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e30, 1e30) | WORDS
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=6
)


@settings(max_examples=60)
@given(value=JSON)
def test_any_json_survives_each_format(value, tmp_path):
    for suffix in SUFFIXES:
        round_trips(contract(x={"default": value}), tmp_path / f"c.{suffix}")


@pytest.mark.parametrize("text", [LEAVE, "\ufeff" + LEAVE.replace("\n", "\r\n\r\n")])
def test_yaml_means_what_it_looks_like(text, tmp_path):
    (tmp_path / "c.YML").write_bytes(text.encode())
    leave = cw.Contract.load(tmp_path / "c.YML")
    assert leave.version == "1.10"
    assert leave.fields["country"]["enum"] == ["NO", "on", "010", "12:30"]
    assert leave.fields["days"]["maximum"] == 100
    assert leave.with_defaults({}) == {"from": "2027-01-05"}


LAUGHS = "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "inputs: {a: [}", "line 1"),
        ("c.yaml", "inputs: {}\ninputs: {}", "twice"),
        ("c.yaml", "inputs: !!python/name:os.getcwd", "JSON has no"),
        ("c.yaml", "inputs: {a: string, b: {type: number}}", "under `properties`"),
        ("c.yaml", "inputs: {properties: [a]}", "not valid JSON Schema"),
        ("c.yaml", "inputs: {}\nrules: [{check: [a]}]", "is Python"),
        ("c.yaml", "", "mapping"),
        ("c.yaml", LAUGHS, "aliases unfold"),
        ("c.json", '{"input": {}}', "no `input`"),
        ("c.json", "[" * 100_000, "nested"),
        ("c.toml", "inputs = ", "Invalid"),
        ("c.txt", "", "ends in"),
    ],
    ids=range(12),
)
def test_a_wrong_file_is_named_with_its_fault(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ContractError, match=f"{name}.*{message}"):
        cw.Contract.load(tmp_path / name)


def test_a_check_is_not_dropped_from_a_file_in_silence(tmp_path):
    with pytest.raises(ContractError, match="is Python"):
        contract("", check(bool, "a", question="?"), a=TEXT).save(tmp_path / "c.json")


def test_a_contract_file_in_a_folder_is_a_form_that_returns_its_values(tmp_path):
    (tmp_path / "leave.yaml").write_text(LEAVE)
    (tmp_path / "data.json").write_text(json.dumps(record()))
    (leave,) = functions_in(tmp_path)
    assert leave(country="NO") == {"country": "NO", "from": "2027-01-05"}
