import asyncio
import inspect
import time


async def until(condition, timeout=60):
    """Wait for a plain or async condition, and give its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


async def questions_of(run, count=1):
    async def all_open():
        questions = (await run.state()).questions
        return len(questions) == count and questions

    return await until(all_open)


async def status_of(run, status):
    async def reached():
        state = await run.state()
        return state.status == status and state

    return await until(reached)
