import re

import pytest
from pydantic import SecretStr
from support import bytes_under
from support.agents import Script, question_of, recorded

import clerkwork as cw
from clerkwork.testing import Call, ScratchClerk


@cw.function
async def header(token: SecretStr) -> str:
    return f"Bearer {token.get_secret_value()}"


@cw.function
async def send(header: str) -> dict[str, str]:
    return {"echo": f"sent with {header}"}


@cw.workflow
async def relay(ctx: cw.Context, text: str) -> dict[str, str]:
    return await ctx.call(send, header=text)


@cw.workflow
async def sign_in(ctx: cw.Context) -> dict[str, str]:
    token = await ctx.ask("Your token?", SecretStr)
    await ctx.set_attributes({"careless": token.get_secret_value()})
    return await ctx.call(relay, text=await ctx.call(header, token=token))


async def test_a_secret_is_followed_through_text_that_quotes_it_and_into_children(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [sign_in]) as clerk:
        run = await clerk.start(sign_in)
        (question,) = (await run.wait()).questions
        assert question.secret
        await run.answer(question, "hunter-22")
        assert await run.result() == {"echo": "sent with Bearer hunter-22"}
        assert "hunter-22" not in str(await run.state())
    assert b"hunter-22" not in bytes_under(tmp_path)


async def test_a_misspelt_secret_field_is_sealed_too(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [header]) as clerk:
        state = await (await clerk.start(header, {"tokn": "hunter-22"})).wait()
    assert b"hunter-22" not in bytes_under(tmp_path) + str(state).encode()


@cw.workflow
async def note_down(ctx: cw.Context) -> list[str]:
    return [await ctx.receive("note"), await ctx.receive("note")]


async def test_a_message_is_sealed_only_until_its_receive_shows_it_to_be_plain(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [note_down]) as clerk:
        await (run := await clerk.start(note_down)).wait(through_sleep=0)
        await run.send("note", "awaited")
        assert not (tmp_path / "runs.db.key").exists()
        await run.send("other", "early")
        await run.send("note", "second")
        assert (await run.wait()).result == ["awaited", "second"]
    assert b"early" not in bytes_under(tmp_path)


async def test_a_parent_knows_what_its_child_sealed_on_another_worker(journal):
    vault = []

    @cw.function
    async def keep(token: SecretStr) -> None:
        vault.append(token.get_secret_value())

    @cw.function
    async def look() -> str:
        return f"It is {vault[0]}."

    @cw.workflow
    async def child(ctx: cw.Context) -> None:
        await ctx.call(keep)

    @cw.workflow
    async def family(ctx: cw.Context) -> str:
        await ctx.call(child)
        return await ctx.call(look)

    async with cw.Clerk(journal, [family, child]) as clerk, cw.Clerk(journal, [child]) as other:
        run = await other.get((await clerk.start(family)).id)
        await run.answer(await question_of(run), "hunter-22")
        assert (await run.wait()).result == "It is ********."


@cw.function(question_deadline=60)
async def log_in(password: SecretStr) -> None:
    """Log in."""


@cw.function
async def rate(stars: int) -> int:
    """Rate us."""
    return stars


def desk(*lines):
    return cw.Agent("desk", model=Script(*lines), functions=[log_in, rate])


@pytest.mark.parametrize(
    ("wait", "lines", "seen"),
    [
        (61, ["correct horse battery", "Thanks"], ["********", "Thanks"]),
        (61, ["When do you open today?"], ["When do you open today?"]),
        (61, ["log me in"], ["log me in"]),
        (61, ["Never mind"], ["Never mind"]),
        (3600, ["Hello"], ["Hello"]),
    ],
)
async def test_which_lines_count_as_a_late_password(wait, lines, seen):
    agent = desk(Call("log_in", {}), "OK")
    async with ScratchClerk([agent]) as clerk:
        await (await clerk.say(agent, "Log me in", conversation="c")).wait()
        await clerk.advance(61)
        await clerk.advance(wait - 61)
        for line in lines:
            run = await clerk.say(agent, line, conversation="c")
            await run.wait()
        assert agent.choice.saw("message")[-1] == seen[-1]
        prompt = (await recorded(run))[-1].prompt.text
        assert [line for line in lines if line in prompt] == [s for s in seen if s in lines]


async def test_a_late_password_is_sealed_when_another_question_has_opened():
    agent = desk(Call("log_in", {}), Call("rate", {}), "OK")
    async with ScratchClerk([agent]) as clerk:
        await (run := await clerk.say(agent, "Log me in", conversation="c")).wait()
        await clerk.advance(61)
        for line in ("hunter-22", "4"):
            await (await clerk.say(agent, line, conversation="c")).wait()
        assert await run.result() == "OK"
        stored = [await each.events() for each in await clerk.runs()]
        assert "hunter-22" not in str(stored) and "result=4" in str(stored)


async def test_a_question_quotes_no_part_of_a_secret():
    @cw.function
    async def post(note: str, copies: int) -> None:
        """Post a note."""

    @cw.workflow
    async def careless(ctx: cw.Context, token: SecretStr) -> None:
        await ctx.call(post, note=f"{'.' * 25} {token.get_secret_value()}")

    async with ScratchClerk([careless]) as clerk:
        run = await clerk.start(careless, {"token": "hunter-" + "2" * 30}, conversation="c")
        assert "Post a note" in (await question_of(run)).about
        assert "hunter" not in str(await run.events())


async def test_a_secret_that_a_model_repeats_is_not_streamed():
    model = Script(Call("log_in", {}), "So it is hunter-22, as you said." + " Thanks." * 5)
    agent = cw.Agent("desk", model=model, functions=[log_in])
    async with ScratchClerk([agent]) as clerk:
        run, told = await clerk.start(agent, "Log me in"), []
        async for event in run.stream():
            told.append(event)
            if event.type == "question":
                await run.answer(event.id, "hunter-22")
    said = "".join(event.text for event in told if event.type == "text")
    assert said == "So it is ********, as you said." + " Thanks." * 5


@pytest.mark.parametrize(
    ("password", "shown"), [("hunter-x", "[n] ********"), ("hunter-2222", "********")]
)
async def test_text_that_redact_changes_hides_a_secret_that_comes_with_it(
    tmp_path, password, shown
):
    @cw.function
    async def save(note: str, token: SecretStr) -> None: ...

    async with cw.Clerk(tmp_path / "runs.db", redact=lambda t: re.sub(r"\d{4}", "[n]", t)) as clerk:
        run = await clerk.start(save, {"note": f"4111 {password}", "token": password})
        await run.result()
        assert (await run.events())[0].arguments["note"] == shown
    assert b"hunter" not in bytes_under(tmp_path)


async def test_a_secret_that_is_learnt_later_does_not_upset_replay(tmp_path):
    @cw.workflow
    async def enrol(ctx: cw.Context) -> str:
        await ctx.set_attributes({"user": "ana-77"})
        await ctx.start(relay, {"text": "ana-77"}, attributes={"user": "ana-77"})
        await ctx.ask("The password of ana-77?", SecretStr)
        await ctx.set_attributes({"again": "ana-77"})
        return await ctx.ask("Anything else for ana-77?")

    async with cw.Clerk(tmp_path / "runs.db", [enrol]) as clerk:
        run = await clerk.start(enrol)
        await run.answer(await question_of(run), "ana-77")
        assert (await question_of(run)).text == "Anything else for ********?"
        assert (await run.state()).attributes["again"] == "********"
        assert await clerk.check_replay() == {}
