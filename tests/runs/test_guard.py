import asyncio
import contextlib
import logging
import logging.handlers
import random
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from pathlib import Path

import pytest
from support.waiting import questions_of, status_of

import clerkwork as cw
from clerkwork.testing import ScratchClerk

paid = []


@cw.function(approval=True)
def pay(amount: int) -> None:
    paid.append(amount)


@cw.function(idempotent=True)
async def echo(number: int) -> int:
    return number


@pytest.fixture
def listener(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        bound.setblocking(False)
        yield bound


def send_to(address):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"charge", address)


EFFECTS = {
    "function": lambda _: pay(amount=5),
    "socket": send_to,
    "thread": lambda _: threading.Thread(target=paid.append, args=[5]).start(),
    "process": lambda _: subprocess.run(["touch", "mark"]),
    "file": lambda _: Path("mark").write_text("x"),
}


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("when", ["first", "caught", "later"])
async def test_an_effect_outside_a_step_is_refused(listener, effect, when):
    async def helper():
        with contextlib.suppress(Exception) if when == "caught" else contextlib.nullcontext():
            EFFECTS[effect](listener.getsockname())

    @cw.workflow
    async def slip(ctx: cw.Context) -> None:
        if when == "later":
            await ctx.call(echo, number=1)
        await asyncio.create_task(helper())

    async with ScratchClerk() as clerk:
        state = await (await clerk.start(slip)).wait()
    assert state.status == "failed" if when == "first" else state.stalled
    assert "ctx.call" in state.error
    assert not paid
    assert not Path("mark").exists()
    with pytest.raises(BlockingIOError):
        listener.recv(99)


async def test_logs_traces_imports_and_reading_are_allowed(listener, tmp_path, monkeypatch):
    trace = pytest.importorskip("opentelemetry.sdk.trace")
    export = pytest.importorskip("opentelemetry.sdk.trace.export")

    class Exporter(export.SpanExporter):
        def export(self, spans):
            send_to(listener.getsockname())

    (provider := trace.TracerProvider()).add_span_processor(export.SimpleSpanProcessor(Exporter()))
    logger = logging.Logger("shop")
    logger.addHandler(handler := logging.handlers.DatagramHandler(*listener.getsockname()))
    (tmp_path / "rates.py").write_text(
        "import threading, time\nthreading.Thread().start()\nAT = time.time()"
    )
    monkeypatch.syspath_prepend(tmp_path)

    @cw.workflow
    async def chatty(ctx: cw.Context) -> int:
        import rates

        with provider.get_tracer("shop").start_as_current_span("order"):
            logger.warning("Read %s", Path(rates.__file__).read_text())
        assert datetime.strptime(f"{ctx.now():%Y}", "%Y").year == ctx.now().year
        number = random.Random(ctx.random()).randrange(1, 9)
        await ctx.ask(f"{ctx.now()} {ctx.uuid()} {number}?")
        return number

    async with ScratchClerk() as clerk:
        (question,) = await questions_of(run := await clerk.start(chatty))
        await run.answer(question, "yes")
        assert question.text.endswith(f" {await run.result()}?")
    handler.close()
    assert {listener.recv(9999) == b"charge" for _ in range(2)} == {True, False}
    assert sys.getprofile() is None


async def test_a_write_to_an_open_connection_is_not_repeated(listener):
    @cw.workflow
    async def slip(ctx: cw.Context) -> None:
        connection.send(b"charge")
        await ctx.receive()

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connection:
        connection.connect(listener.getsockname())
        async with ScratchClerk([slip]) as clerk:
            await status_of(run := await clerk.start(slip), "sleeping")
            assert "ctx.call" in (await clerk.check_replay())[run.id]
    assert listener.recv(99) == b"charge"
    with pytest.raises(BlockingIOError):
        listener.recv(99)


async def test_work_for_a_running_thread_is_not_repeated():
    done = []

    @cw.workflow
    async def slip(ctx: cw.Context) -> None:
        pool.submit(done.append, 1).result()
        await ctx.receive()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        async with ScratchClerk([slip]) as clerk:
            await status_of(run := await clerk.start(slip), "sleeping")
            assert "ctx.call" in (await clerk.check_replay())[run.id]
    assert done == [1]


UNSTABLE = {
    "time": lambda: time.time(),
    "monotonic": lambda: time.monotonic(),
    "strftime": lambda: time.strftime("%H"),
    "now": lambda: datetime.now(),
    "today": lambda: date.today(),
    "random": lambda: random.random(),
    "choice": lambda: random.choice("abc"),
    "unseeded": lambda: random.Random().random(),
    "uuid": lambda: uuid.uuid4(),
}


@pytest.mark.parametrize("source", UNSTABLE)
async def test_a_clock_or_a_random_value_deep_in_a_helper_stalls_the_replay(source):
    @cw.workflow
    async def drifting(ctx: cw.Context) -> str:
        value = UNSTABLE[source]()
        await ctx.receive()
        return str(value)

    async with ScratchClerk([drifting]) as clerk:
        await status_of(run := await clerk.start(drifting), "sleeping")
        assert "ctx." in (await clerk.check_replay())[run.id]
        await run.send("")
        assert (await run.wait()).stalled


async def test_a_clock_in_the_workflow_itself_is_refused_at_once():
    @cw.workflow
    async def stamped(ctx: cw.Context) -> str:
        await ctx.call(echo, number=1)
        return str(datetime.now())

    async with ScratchClerk() as clerk:
        with pytest.raises(cw.RunStalled, match=r"ctx\.now"):
            await (await clerk.start(stamped)).result()


async def test_the_done_set_of_wait_has_one_order():
    @cw.workflow
    async def racing(ctx: cw.Context) -> None:
        done, _ = await asyncio.wait(
            [asyncio.create_task(ctx.call(echo, number=n)) for n in range(40)]
        )
        for task in done:
            await ctx.call(echo, number=task.result())
        await ctx.receive()

    async with ScratchClerk([racing]) as clerk:
        await status_of(await clerk.start(racing), "sleeping")
        assert await clerk.check_replay() == {}
