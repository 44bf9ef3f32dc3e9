"""From `useChat` to Slack to email, with real clients, mail servers and kills. The model is scripted."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from starlette.responses import JSONResponse
from support import ROOT
from support.frontends import use_chat
from support.refunds import at_rest
from support.servers import free_port
from support.slack import buttons_of, slack_stand_in, text_of
from support.waiting import until

import clerkwork as cw


@asynccontextmanager
async def until_killed(settings):
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        Path(__file__).with_name("refund_server.py"),
        json.dumps(settings),
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert await process.stdout.readline()
        yield
    finally:
        process.kill()
        await process.wait()


async def test_a_refund_is_paid_once_through_kills_and_repeats(mail, tmp_path):
    own, kim, _ = mail.new_mailboxes()
    ledger, url = tmp_path / "ledger", f"http://127.0.0.1:{(port := free_port())}"
    async with (
        slack_stand_in() as slack,
        use_chat(f"{url}/api/agents/desk/ai-sdk", {"x-session": "kim"}) as chat,
        cw.Clerk(tmp_path / "runs.db", worker=False) as onlooker,
    ):
        staff = {"people": {"UANA": {"id": "ana", "roles": "manager"}}}
        settings = {"journal": str(tmp_path / "runs.db"), "ledger": str(ledger), "port": port}
        settings |= {"slack": slack.settings | staff | {"addresses": {"manager": "CMANAGERS"}}}
        settings |= {"email": mail.settings(own) | {"follow_up": "email"}, "customer": kim}

        async def post(request):
            async with httpx2.AsyncClient() as client:
                assert (await client.post(f"{url}/channels/slack", **request)).status_code == 200

        async with until_killed(settings):
            await chat.send("Refund A-17")
            await chat.repeat()
            (run,) = await onlooker.runs()
            assert run.questions[0].path == ("amount",)

        # Slack is down, so the approval is still in the outbox at the kill.
        slack.faults += [JSONResponse({"ok": False, "error": "internal_error"}, 500)] * 1000
        async with until_killed(settings):
            await chat.answer(120)
            await chat.repeat()
            await until(lambda: len(slack.faults) < 1000)
        slack.faults.clear()

        async with until_killed(settings):
            (approval,) = await until(lambda: slack.messages)
            assert "amount: 120" in text_of(approval) and not ledger.exists()
            await at_rest(onlooker)
            click = slack.clicked("UANA", approval, "Approve")

        # Now the mail server is out of reach, so the confirmation is left in the outbox.
        no_mail = settings["email"] | {"smtp": f"smtp://127.0.0.1:{free_port()}"}
        async with until_killed(settings | {"email": no_mail}):
            await post(click)
            await post(click)
            await run.result()
        assert mail.received(kim) == []

        async with until_killed(settings):
            await post(click)
            (confirmation,) = await until(lambda: mail.received(kim))
            await at_rest(onlooker)
        assert len(await onlooker.runs()) == 1

    assert ledger.read_text() == "A-17 120\n"
    assert confirmation.get_content().strip() == "Done: Refunded 120"
    assert text_of(approval).endswith("Approved by ana.") and not buttons_of(approval)
    assert (len(mail.received(kim)), len(slack.messages)) == (1, 1)
    assert slack.ephemeral == slack.refusals == []
