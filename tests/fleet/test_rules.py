import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clerkwork import fleet
from clerkwork.fleet.rules import FIELDS

RUN = {"kind": "run", "state": "running"}
BLANK = dict.fromkeys(FIELDS, "")

PASSING = {
    "model": [
        "meta-llama/Llama-3.1-8B",
        "openai:gpt-5",
        "llama3.2:3b",
        "claude-opus-4[1m]",
        "google-vertex:claude-sonnet-4@20250514",
        "bedrock:us.anthropic.claude-opus-4-v1:0",
        "ollama:hf.co/bartowski/Llama-3.2-1B-GGUF:Q4_K_M",
        "ft:gpt-4o:acme::9abc",
        "m" * 64,
    ],
    "task": ["JIRA-12", "fix/login_page.v2", "a/..b", "a/b..", "t" * 256],
    "repository": ["acme/shop", "acme/.github", "a/-", f"{'o' * 100}/{'n' * 100}"],
    "runtime": ["clerkwork", "-._:", "r" * 64],
    "activity": ["working", "blocked", "idle", "done", "unknown"],
    "run_id": ["order-A-17", "a:1.5", "r" * 64],
    "session_id": ["c_1"],
}
FAILING = {
    "model": [
        "/etc/passwd",
        "~/m.gguf",
        "C:/Users/x/m.gguf",
        "C:\\Users\\x",
        "c:m.gguf",
        "ollama:C:Users/x",
        "openai-chat:/home/x/m.gguf",
        "ollama:./m.gguf",
        "ollama:../m.gguf",
        "https://u:pw@h/x",
        "HTTPS:h/x",
        "file:m.gguf",
        "u:pw@h/x",
        "git@h.example:o/n",
        "ann@corp.example",
        "10.0.0.7:8080/v1",
        "a/../../b",
        "a/..",
        "a/./b",
        "m" * 65,
    ],
    "task": ["fix the bug", "/home/x", ".env", "a/../../b", "a/..", "a/.", "a:b", "t" * 257],
    "repository": [
        "shop",
        "a/b/c",
        "a/..",
        "a/.",
        ".a/b",
        "a/",
        f"{'o' * 101}/n",
        f"o/{'n' * 101}",
    ],
    "runtime": ["a/b", "r" * 65],
    "activity": ["Working", "busy"],
}
NEVER = ["a\n", "a b", "a٣", "é", "Ａ", "\u212a", "a\x00", "a\ud800", 7, 0, b"a", ["a"], False]


def cases(table):
    return [(field, value) for field, values in table.items() for value in values]


@pytest.mark.parametrize(("field", "value"), cases(PASSING))
def test_a_good_value_passes_but_not_with_a_newline(field, value):
    assert fleet.clean(RUN | {field: value, "cwd": "/home/x"}) == BLANK | RUN | {field: value}
    expected = None if field.endswith("_id") else BLANK | RUN
    assert fleet.clean(RUN | {field: f"{value}\n"}) == expected


@pytest.mark.parametrize("field", FAILING)
def test_a_failing_value_is_blanked(field):
    for value in FAILING[field] + NEVER:
        assert fleet.clean(RUN | {field: value}) == BLANK | RUN, value


@pytest.mark.parametrize("field", ["kind", "state", "session_id", "run_id"])
def test_a_failing_identity_drops_the_agent(field):
    for value in [*NEVER, "a/b", "x" * 65]:
        assert fleet.clean(RUN | {field: value}) is None, value
    for empty in ("", None):
        assert fleet.clean(RUN | {field: empty}) == (None if field in RUN else BLANK | RUN)


def test_each_kind_has_its_own_states():
    states = ["live", "parked", "running", "completed", "failed", "timeout", "abandoned"]
    passing = {
        kind: [state for state in states if fleet.clean({"kind": kind, "state": state})]
        for kind in ("session", "run")
    }
    assert passing == {"session": states[:2], "run": states[2:]}


def test_what_is_not_a_readable_record_is_dropped():
    class Unreadable(dict):
        def get(self, key):
            raise RuntimeError

    for record in (None, "run", [RUN], 7, {}, Unreadable(RUN)):
        assert fleet.clean(record) is None


near_misses = st.text("aC1._:/@+[]- \n\\é", max_size=12)
anything = st.one_of(near_misses, near_misses, st.text(), st.none(), st.integers(), st.just([]))
records = st.builds(
    lambda identity, more: identity | more,
    st.sampled_from([RUN, {"kind": "session", "state": "live"}]),
    st.dictionaries(st.sampled_from([*FIELDS, "cwd"]), anything, max_size=3),
)


@given(records)
def test_clean_is_idempotent_and_only_ever_blanks(record):
    if cleaned := fleet.clean(record):
        assert fleet.clean(cleaned) == cleaned
        assert list(cleaned) == list(FIELDS)
        assert all(value in ("", record.get(field)) for field, value in cleaned.items())


@given(st.lists(st.sampled_from(["a", "b.c", ".", "..", "...", "-"]), min_size=1, max_size=5))
def test_a_task_passes_exactly_when_no_segment_is_a_dot_segment(segments):
    task = "/".join(["t", *segments])
    assert fleet.is_task_name(task) == {".", ".."}.isdisjoint(segments)
    assert bool(fleet.clean(RUN | {"task": task})["task"]) == fleet.is_task_name(task)


def test_unsafe_characters():
    runes = "\x00\t\n\x1b\x7f\x85\xad\u200b\u200d\u202e\ufeff\u2028\u2029\ud800\udfff\U000e0041"
    texts = "\ufffd\ue000\U000f0000\u0378\uffff\xa0\u2003\u3000\u2800\u115f\u1160\u3164\uffa0"
    safe = " a~é漢\u0301🙂<"
    assert [c for c in runes + texts + safe if fleet.unsafe_rune(c)] == list(runes)
    assert [c for c in runes + texts + safe if fleet.unsafe_text(c)] == list(runes + texts)


def test_free_text_is_measured_in_bytes():
    assert fleet.is_free_text("é" * 128) and fleet.is_free_text("Büro 2")
    assert not any(map(fleet.is_free_text, ["é" * 128 + "a", "a\ud800", "a\n", None]))
    assert not any(map(fleet.is_task_name, ["", None, "a\n"]))


def test_the_rules_and_a_publisher_that_is_off_import_nothing_heavy():
    program = """
import asyncio, sys
from clerkwork import fleet

async def main():
    async with fleet.publishing(None, {"agents": True}):
        fleet.clean({})

before = set(sys.modules)
asyncio.run(main())
assert not [name for name in set(sys.modules) - before if name.startswith("clerkwork")]
assert not {"httpx2", "pydantic_core", "sqlite3", "fastapi"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
