"""Pydantic AI with a scripted model. It stores nothing."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from contenders import RESULT, TURNS, WARM_UP, Stopwatch


async def turns_unstored():
    calls = list(range(TURNS - WARM_UP))

    async def look_up(n: int) -> str:
        calls.append(n)
        return RESULT

    async def script(messages, info):
        more = len(calls) < TURNS
        return ModelResponse(
            [ToolCallPart("look_up", {"n": len(calls)}) if more else TextPart("done")]
        )

    agent = Agent(FunctionModel(script), tools=[look_up])
    await agent.run("Warm up")
    calls.clear()
    with Stopwatch() as watch:
        result = await agent.run("Go", usage_limits=UsageLimits(request_limit=None))
    assert (result.output, calls) == ("done", list(range(TURNS)))
    return {"ms": watch.seconds / TURNS * 1000}
