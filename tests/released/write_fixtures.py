"""How the fixtures were made. Run it with the source of 0.1.0 and `tests` on PYTHONPATH.

They stand for what users have on disk, so nothing but 0.1.0 may write them.
"""

import asyncio
import json
import multiprocessing
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from datetime import UTC, date, datetime
from pathlib import Path

from clerkwork.agents.record import model_calls
from support import released_shop as shop
from support.servers import PostgresServer, postgres_programs
from support.waiting import questions_of, status_of, until

import clerkwork as cw

FIXTURES = Path(__file__).with_name("fixtures")


async def answer(run, *replies):
    for reply in replies:
        await run.answer((await run.wait()).questions[0], reply)
    return await run.wait()


async def park(clerk):
    async def start(id, target, arguments=None, status="waiting", **options):
        run = await clerk.start(target, arguments, id=id, **options)
        await status_of(run, status)
        return run

    async def say(id, text, conversation):
        return await clerk.say(shop.desk, text, conversation=conversation, id=id)

    await start("value", shop.quote, attributes={"team": "eu"})
    await start("person", shop.close_account, {"name": "ana"}, principal=shop.ANA)
    await start("role", shop.refund, {"amount": 500}, principal=shop.ANA)
    await start("doubt", shop.wire, {"amount": 1})
    await answer(await start("result", shop.wire, {"amount": 2}), "done")
    await start("input", shop.deliver, {"order": "A-1"})
    await start("secret", shop.unlock, {"pin": "hunter-22"})
    await answer(await start("typed-secret", shop.unlock), "hunter-22")
    await answer(survey := await start("ask", shop.survey), "Ana")
    await questions_of(survey, 2)
    await start("contract", shop.fill_in)
    await start("sleep", shop.remind, status="sleeping")
    await start("timer", shop.impatient)
    await start(
        "backoff",
        shop.track,
        {"parcel": shop.Quote(price="1.50", until="2030-01-01")},
        status="sleeping",
    )
    await questions_of(await start("children", shop.ship_two), 2)
    listening = await start("receive", shop.listen, status="sleeping")
    await listening.send("early", {"on": date(2030, 5, 6)})
    await listening.send("first", 7)
    await answer(forked := await start("forked", shop.ship, {"order": "F"}), "10")
    await status_of(await forked.fork("pay", id="fork"), "waiting")
    await start("forgotten", shop.pay, {"order": "private"}, "completed")
    await clerk.forget("forgotten")
    await start("transient", shop.pay, {"order": "private"}, "completed", retention=0)
    await start("to-erase", shop.pay, retention=0)
    await (await start("cancelled", shop.pay)).cancel("Not needed.")

    await (await say("greeting", "Good morning", "chat")).result()
    await (await say("sub-agent", "What does a parcel cost?", "chat")).wait()
    await (await say("confirm", "I want a refund", "other")).wait()
    await status_of(await say("model-retry", "How is the weather?", "third"), "sleeping")
    await clerk.start(shop.desk, "Good evening", conversation="third", id="next-turn")

    await clerk.start(shop.print_label, {"order": "first"}, id="killed")
    await until(lambda: "label first" in shop.World.effects)
    await clerk.start(shop.print_label, {"order": "second"}, id="queued")
    await asyncio.sleep(3)


def write(journal, store):
    async def park_and_die():
        clerk = await cw.Clerk(journal, shop.TARGETS).__aenter__()
        # Long ago, so that every timer is due whenever the tests run.
        ago = time.time() - datetime(2024, 5, 1, tzinfo=UTC).timestamp()
        clerk.database.clock = lambda: time.time() - ago
        await park(clerk)
        prompts = {
            run.id: list(map(shop.as_seen, await clerk.database.read(model_calls, run.id)))
            for run in await clerk.runs()
            if run.summary.kind == "agent"
        }
        (FIXTURES / f"{store}-prompts.json").write_text(json.dumps(prompts, indent=1) + "\n")
        # Long enough for the lease to be renewed by the clock of long ago.
        await asyncio.sleep(5)
        os._exit(0)

    process = multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(park_and_die())
    )
    process.start()
    process.join()
    assert process.exitcode == 0


os.environ["CLERKWORK_KEY"] = shop.KEY
shop.World.broken = True
with tempfile.TemporaryDirectory() as folder:
    write(f"{folder}/runs.db", "sqlite")
    stored = sqlite3.connect(f"{folder}/runs.db")
    lines = [
        f"PRAGMA {name} = {stored.execute(f'PRAGMA {name}').fetchone()[0]};"
        for name in ("application_id", "user_version")
    ]
    (FIXTURES / "sqlite.sql").write_text("\n".join([*lines, *stored.iterdump(), ""]))
with PostgresServer() as server:
    write(f"{server.url}?schema=released", "postgres")
    words = [postgres_programs() / "pg_dump", "--inserts", "--no-owner", "-nreleased", server.url]
    dump = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    # Without comments, psql's own commands and settings that other versions lack.
    (FIXTURES / "postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump))
