import asyncio
import sys

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from pydantic import SecretStr
from support import bytes_under
from support.agents import Script
from support.serving import listening

import clerkwork as cw
from clerkwork.agents import Reply
from clerkwork.serve import create_app
from clerkwork.testing import Call


@cw.function
def export(call: cw.CallContext, rows: int = 2) -> str:
    for row in range(1, rows + 1):
        call.progress(f"Row {row}", completed=row, total=rows)
    return "exported"


class Talker:
    """A scripted model that streams. Its first attempt breaks off."""

    name, attempts = "talker", 0

    async def reply(self, prompt, on_text=None):
        self.attempts += 1
        on_text("It is " if self.attempts > 1 else "Er")
        await asyncio.sleep(0)
        if self.attempts == 1:
            raise cw.agents.ModelUnavailable("Cut off.", retry_after=0)
        on_text("late")
        return Reply("It is late.")


def desk_with(helper):
    model = Script(Call("helper", {"message": "Go"}), "Done.")
    return cw.Agent("desk", model=model, functions=[helper])


async def told(run, *types):
    return [event async for event in run.stream() if event.type in types]


async def test_progress_in_a_sub_agent_reaches_the_top_runs_stream(journal):
    helper = cw.Agent("helper", model=Script(Call("export"), "Private."), functions=[export])
    async with cw.Clerk(journal, [desk := desk_with(helper)]) as clerk:
        run = await clerk.start(desk, "Export")
        events = await told(run, "progress", "words")
        seen = [(e.name, e.text, e.completed, e.total) for e in events]
        assert seen == [("export", "Row 1", 1, 2), ("export", "Row 2", 2, 2)]
        assert (await anext(run.stream(events[0].cursor))).text == "Row 2"


async def test_flood_of_reports_keeps_few_and_the_last(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [export]) as clerk:
        events = await told(await clerk.start(export, {"rows": 5000}), "progress")
    assert len(events) < 100 and events[-1].completed == 5000


async def test_report_holds_no_secret_and_cannot_fail_its_call(tmp_path):
    @cw.function
    async def unlock(call: cw.CallContext, pin: SecretStr) -> bool:
        call.progress(f"Trying {pin.get_secret_value()}", completed=float("nan"), total="x")
        return True

    async with cw.Clerk(tmp_path / "runs.db", [unlock]) as clerk:
        run = await clerk.start(unlock, {"pin": "quince-4417"})
        (event,) = await told(run, "progress")
        assert (event.completed, await run.result()) == (None, True)
    assert event.text.startswith("Trying") and b"quince" not in bytes_under(tmp_path)


async def test_sub_agents_words_stream_apart_from_the_reply(journal):
    desk = desk_with(cw.Agent("helper", model=Talker(), stream=True))
    async with cw.Clerk(journal, [desk]) as clerk:
        run, words = await clerk.start(desk, "When?"), ""
        for event in await told(run, "words"):
            words = words[: event.offset] + event.text
        assert (event.name, words) == ("helper", "It is late.")
        assert [event.text for event in await told(run, "text")] == ["Done."]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mcp_client_gets_rising_progress_and_words(tmp_path, mode):
    model = Script(Call("export"), "Exported.")
    desk = desk_with(cw.Agent("helper", model=model, functions=[export], stream=True))
    seen = []

    async def note(*notification):
        seen.append(notification)

    async with (
        cw.Clerk(tmp_path / "runs.db", [desk]) as clerk,
        listening(create_app(clerk, token="sesame")) as url,
        httpx2.AsyncClient(headers={"authorization": "Bearer sesame"}) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        await client.call_tool("desk", {"message": "Export"}, progress_callback=note)
    assert seen == [(1, 2, "Row 1"), (2, 2, "Row 2"), (2.001, None, "Exported.")]


DOOMED = """
import asyncio
import clerkwork as cw

@cw.function(idempotent=True)
async def export(call: cw.CallContext) -> None:
    call.progress(f"Attempt {call.attempt}")
    await asyncio.sleep(60 if call.attempt == 1 else 0)

cw.run(export, journal="runs.db", id="r1")
"""


async def test_reader_in_another_process_follows_progress_through_a_kill(tmp_path):
    async def worker():
        return await asyncio.create_subprocess_exec(sys.executable, "-c", DOOMED, cwd=tmp_path)

    async with cw.Clerk(tmp_path / "runs.db", worker=False) as clerk:
        process, texts = await worker(), []
        while not await clerk.runs():
            await asyncio.sleep(0.05)
        async for event in (await clerk.get("r1")).stream():
            texts += [event.text] if event.type == "progress" else []
            if event.text == "Attempt 1":
                process.kill()
                await process.wait()
                process = await worker()
        assert (texts, await process.wait()) == (["Attempt 1", "Attempt 2"], 0)
