"""Taking back, skipping, declining and confirming, and what a snapshot holds."""

import json

import pytest
from support.schemas import (
    FLAG,
    NUMBER,
    SECRET,
    TEXT,
    after,
    asking,
    contract,
    finished,
    list_of,
    record,
)
from support.shipping import DIALOGUE, INPUT, quote_shipping

import clerkwork as cw
from clerkwork.secrets.wrap import masked


def test_each_answer_can_be_taken_back_in_another_process():
    forms = [cw.Form(quote_shipping.contract, INPUT)]
    for _, _, reply in DIALOGUE:
        forms.append(after(forms[-1], reply))
    form = forms.pop()
    for earlier in reversed(forms):
        form = cw.Form.resume(form.contract, form.snapshot()).back()
        assert (form.values, form.question) == (earlier.values, earlier.question)
    assert "no answer to take back" in form.back().question.text


def test_taking_back_a_choice_takes_back_what_it_filled_in():
    options = [record("kind n", kind={"const": kind}, n=NUMBER) for kind in "ab"]
    form = after(asking(list_of({"oneOf": options})), "2", "a", "undo")
    assert form.values == {"x": []}
    assert finished(form, "b", "1", "a", "2") == {
        "x": [{"kind": "b", "n": 1}, {"kind": "a", "n": 2}]
    }


def test_only_an_optional_value_can_be_skipped():
    form = cw.Form(contract("b", a=NUMBER, b=NUMBER), {"a": "?"})
    for skipped in (form.skip(), form.answer("Skip"), form.answer("/skip"), form.answer("")):
        assert (skipped.values, skipped.question.path) == ({}, ("b",))
    assert "can't go on without" in form.skip().skip().question.text


def test_a_declined_form_asks_no_more_and_gives_no_values():
    for form in (asking(NUMBER).decline(), after(asking(FLAG), "decline")):
        resumed = cw.Form.resume(form.contract, form.snapshot())
        assert resumed.declined
        assert resumed.question is None
        with pytest.raises(cw.Declined):
            _ = resumed.values
        assert resumed.back().question.path == ("x",)


@pytest.mark.parametrize("schema", [TEXT, SECRET])
def test_a_command_never_swallows_a_value(schema):
    assert finished(asking(schema), "decline") == {"x": "decline"}
    assert finished(asking({"enum": ["skip", "back"]}), "back") == {"x": "back"}
    form = after(asking(schema), "/decline")
    assert finished(form, "text") == {"x": "/decline"}
    assert after(form, "yes").declined
    assert after(form, "/decline").declined


def test_a_value_that_nobody_vouched_for_is_confirmed():
    form = cw.Form(contract(box=record(kg=NUMBER)), {"box": {"kg": 100}}, confirm=[("box", "kg")])
    assert form.question.kind == "confirm"
    assert finished(form, "yes") == {"box": {"kg": 100}}
    assert finished(form, "1") == finished(form, "no", "1") == {"box": {"kg": 1}}


def test_confirmation_follows_a_value_that_moves():
    stated = NUMBER | {"x-stated": True}
    closed = cw.Contract(
        "t", record(weight=stated, more=list_of(stated)) | {"additionalProperties": False}
    )
    values = {"wieght": 100, "more": ["?", 7]}
    form = after(cw.Form(closed, values, confirm=closed.stated_paths(values)), "yes", "skip")
    assert {q.path for q in form.questions if q.kind == "confirm"} == {("weight",), ("more", 0)}


def test_no_snapshot_or_question_shows_a_secret():
    pin = SECRET | {"minLength": 8, "default": "hush-default", "examples": ["hush-example"]}
    logins = contract(
        "logins n", logins=list_of(record("pin", pin=pin)), n=NUMBER | {"writeOnly": True}
    )
    values = {"logins": [{"pin": "hush1", "pni": "hush2"}, "hush3"]}
    form = cw.Form(logins, values, confirm=[("logins", 0, "pin")])
    for reply in ["hush4", "hush-long-5", "hush-long-6", "7,770", "7770"]:
        assert form.question.secret
        form = after(form, reply)
        shown = json.dumps([masked(form.snapshot()), [q.to_json() for q in form.questions]])
        assert "hush" not in shown
        assert "777" not in shown
    assert form.question is None


def test_a_snapshot_does_not_grow_with_the_rounds():
    form = after(asking(NUMBER | {"maximum": 1}), *map(str, range(100, 130)))
    longer = after(form, *map(str, range(200, 260)))
    assert len(json.dumps(longer.snapshot())) == len(json.dumps(form.snapshot())) < 1000


async def test_a_run_takes_back_and_declines_by_typed_words(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [quote_shipping]) as clerk:
        run = await clerk.start(quote_shipping, {})
        for path, reply in [
            ("mode", "sea"),
            ("weight", "1,500"),
            ("weight", "back"),
            ("weight", "back"),
            ("mode", "decline"),
        ]:
            (question,) = (await run.wait()).questions
            assert question.path == (path,)
            await run.answer(question.id, reply)
        with pytest.raises(cw.ClerkworkError, match="declined"):
            await run.result()
