from typing import Literal

import pytest
from support.waiting import questions_of, status_of, until

import clerkwork as cw

KEEP = {"what": "Keep your account?", "type": bool}
EDITS = {
    "text": KEEP | {"what": "Delete your account?"},
    "type": KEEP | {"type": Literal["yes", "never"]},
    "audience": KEEP | {"role": "manager"},
}


def version(question):
    @cw.workflow
    async def account(ctx: cw.Context):
        answer = await ctx.ask(**question)
        await ctx.receive()
        return answer

    return [account]


@pytest.mark.parametrize("edit", EDITS)
async def test_a_question_that_changed_while_open_is_asked_again(journal, edit):
    async with cw.Clerk(journal, version(KEEP)) as clerk:
        (old,) = await questions_of(await clerk.start("account", id="r"))
    async with cw.Clerk(journal, version(EDITS[edit])) as clerk:
        assert await clerk.check_replay() == {}
        await (run := await clerk.get("r")).answer(old, "no")
        (new,) = await questions_of(run)
        assert (new.text, new.schema, new.audience) != (old.text, old.schema, old.audience)
        await run.answer(new, "yes")
        await status_of(run, "sleeping")
        await run.send("")
        assert await run.result() in (True, "yes")


async def test_a_changed_question_is_withdrawn_when_its_run_wakes(journal):
    async with cw.Clerk(journal, version(KEEP)) as clerk:
        (old,) = await questions_of(await clerk.start("account", id="r"))
    async with cw.Clerk(journal, version(EDITS["text"])) as clerk:
        await (run := await clerk.get("r")).send("")

        async def is_replaced():
            return [q.text for q in (await run.state()).questions] == ["Delete your account?"]

        await until(is_replaced)
        with pytest.raises(cw.ClerkworkError, match="withdrawn"):
            await run.answer(old, "yes")


@pytest.mark.parametrize("edit", EDITS)
async def test_a_question_that_changed_after_its_answer_stalls_the_run(tmp_path, edit):
    async with cw.Clerk(tmp_path / "runs.db", version(KEEP)) as clerk:
        run = await clerk.start("account", id="r")
        await run.answer((await questions_of(run))[0], "yes")
        await status_of(run, "sleeping")
    async with cw.Clerk(tmp_path / "runs.db", version(EDITS[edit])) as clerk:
        await (run := await clerk.get("r")).send("")
        assert f"another `{edit}`" in (await run.wait()).error


async def test_masking_and_language_are_no_change(tmp_path):
    question = {"what": "Is ann@example.com right?", "type": list[int]}

    def redact(text):
        return text.replace("ann@example.com", "[email]")

    async with cw.Clerk(tmp_path / "runs.db", version(question), redact=redact) as clerk:
        run = await clerk.start("account", id="r")
        await run.answer((await questions_of(run))[0], [1])
        await status_of(run, "sleeping")
    async with cw.Clerk(
        tmp_path / "runs.db", version(question), redact=redact, language="de"
    ) as clerk:
        assert await clerk.check_replay() == {}


@pytest.mark.parametrize(
    ("step", "term"),
    [
        (lambda ctx, n: ctx.sleep(n / 1000), "duration"),
        (lambda ctx, n: ctx.set_attributes({"tier": str(n)}), "attributes"),
    ],
)
async def test_what_other_steps_were_given_is_compared(tmp_path, step, term):
    def code(number):
        @cw.workflow
        async def flow(ctx: cw.Context):
            await step(ctx, number)
            await ctx.ask("Go on?")

        return [flow]

    async with cw.Clerk(tmp_path / "runs.db", code(1)) as clerk:
        await questions_of(await clerk.start("flow", id="r"))
    async with cw.Clerk(tmp_path / "runs.db", code(2), worker=False) as clerk:
        assert f"another `{term}`" in (await clerk.check_replay())["r"]
