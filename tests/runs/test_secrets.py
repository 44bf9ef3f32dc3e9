from pydantic import SecretStr
from support import bytes_under

import clerkwork as cw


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
