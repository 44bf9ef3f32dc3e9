"""The OpenAI Agents SDK with a scripted model and tracing off. It stores nothing."""

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call

from contenders import RESULT, TURNS, WARM_UP, Stopwatch


async def turns_unstored():
    set_tracing_disabled(True)
    calls = list(range(TURNS - WARM_UP))

    @function_tool
    async def look_up(n: int) -> str:
        calls.append(n)
        return RESULT

    # The SDK's own scripted model copies every prompt, which would count against it.
    class Scripted(Model):
        async def get_response(self, *arguments, **options):
            call = function_call("look_up", {"n": len(calls)}, call_id=f"call-{len(calls)}")
            return ModelResponse(
                [call if len(calls) < TURNS else assistant_message("done")], Usage(), None
            )

        def stream_response(self, *arguments, **options):
            raise NotImplementedError

    agent = Agent("desk", model=Scripted(), tools=[look_up])
    await Runner.run(agent, "Warm up")
    calls.clear()
    with Stopwatch() as watch:
        result = await Runner.run(agent, "Go", max_turns=TURNS + 1)
    assert (result.final_output, calls) == ("done", list(range(TURNS)))
    return {"ms": watch.seconds / TURNS * 1000}
