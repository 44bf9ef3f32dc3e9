"""A streamed agent in each framework: `python -m contenders.streamed NAME PROTOCOL TURNS AT_ONCE`.

Each contender gives a coroutine function that holds one conversation, with a reader that takes each
fragment of text, and returns the text that it read. Only Clerkwork stores anything.
"""

import asyncio
import gc
import json
import os
import sys
import time
from contextlib import asynccontextmanager

from contenders import RESULT

FUNCTIONS, WORDS = 20, 100
SAID = "word " * WORDS
INSTRUCTIONS = "You are the clerk at a desk. Look things up, then answer. " * 10
OPENAI, CLAUDE = "gpt-4.1", "claude-sonnet-4-6"
NAMED = {
    "chat": f"openai-chat:{OPENAI}",
    "responses": f"openai-responses:{OPENAI}",
    "anthropic": f"anthropic:{CLAUDE}",
}
called = []


def functions():
    def make(number):
        async def look_up(n: int, city: str = "Oslo", urgent: bool = False) -> str:
            """Look something up in one of the registers."""
            called.append(n)
            return RESULT

        look_up.__name__ = look_up.__qualname__ = f"look_up_{number}"
        return look_up

    return [make(number) for number in range(FUNCTIONS)]


@asynccontextmanager
async def clerkwork(protocol):
    import clerkwork as cw

    agent = cw.Agent(
        "desk",
        model=NAMED[protocol],
        instructions=INSTRUCTIONS,
        functions=map(cw.function, functions()),
        limits=cw.Limits(turns=1000),
    )

    async def converse(message):
        run = await clerk.start(agent, message)
        return "".join([event.text async for event in run.stream() if event.type == "text"])

    async with cw.Clerk("runs.db", [agent]) as clerk:
        yield converse


@asynccontextmanager
async def openai_agents(protocol):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if protocol == "chat" else agents.OpenAIResponsesModel
    tools = [agents.function_tool(each) for each in functions()]
    agent = agents.Agent(
        "desk", instructions=INSTRUCTIONS, model=kind(OPENAI, AsyncOpenAI()), tools=tools
    )

    async def converse(message):
        events = agents.Runner.run_streamed(agent, message, max_turns=1000).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join(each.delta for each in raw if each.type == "response.output_text.delta")

    yield converse


@asynccontextmanager
async def pydantic_ai(protocol):
    from pydantic_ai import Agent, UsageLimits, messages

    agent = Agent(NAMED[protocol], instructions=INSTRUCTIONS, tools=functions())

    async def converse(message):
        said = []

        async def read(_, events):
            async for event in events:
                match event:
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        said.append(text)
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        said.append(text)

        limits = UsageLimits(request_limit=None)
        await agent.run(message, event_stream_handler=read, usage_limits=limits)
        return "".join(said)

    yield converse


@asynccontextmanager
async def langgraph(protocol):
    from langchain_anthropic import ChatAnthropic
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [tool(each) for each in functions()]
    if protocol == "anthropic":
        model = ChatAnthropic(model=CLAUDE, base_url=os.environ["ANTHROPIC_BASE_URL"])
    else:
        base_url, responses = os.environ["OPENAI_BASE_URL"], protocol == "responses"
        model = ChatOpenAI(model=OPENAI, base_url=base_url, use_responses_api=responses)
    model = model.bind_tools(tools)

    async def reply(state):
        return {"messages": [await model.ainvoke([("system", INSTRUCTIONS), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node("model", reply).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile()

    async def converse(message):
        given, config = {"messages": [("user", message)]}, {"recursion_limit": 2000}
        chunks = agent.astream(given, config, stream_mode="messages")
        return "".join([c.text async for c, at in chunks if at["langgraph_node"] == "model"])

    yield converse


@asynccontextmanager
async def floor(protocol):
    """One HTTP request a turn, and one JSON parse for each event. It keeps nothing."""
    import httpx2

    paths = {"chat": "chat/completions", "responses": "responses", "anthropic": "messages"}
    url = f"{os.environ['OPENAI_BASE_URL']}/{paths[protocol]}"

    async def converse(message):
        history, words = [message], 0
        for turn in range(turns := int(message.split()[-2])):
            async with client.stream("POST", url, json=history) as response:
                async for line in response.aiter_lines():
                    if line.startswith("data: {") and json.loads(line[6:]):
                        words += '"word "' in line
            if turn < turns - 1:
                called.append(turn)
                history += [SAID, RESULT]
        return "word " * words

    async with httpx2.AsyncClient() as client:
        yield converse


async def measure(contender, protocol, turns, at_once):
    async with contender(protocol) as converse:
        await converse("Warm up in 5 turns")
        # Or the first full collection, of all that was imported, falls on whichever is unlucky.
        gc.collect()
        called.clear()
        processor, clock = time.process_time(), time.perf_counter()
        said = await asyncio.gather(*(converse(f"Go on for {turns} turns") for _ in range(at_once)))
        processor, clock = time.process_time() - processor, time.perf_counter() - clock
    assert [text.split() for text in said] == [SAID.split() * turns] * at_once
    assert sorted(called) == sorted(list(range(turns - 1)) * at_once)
    return {"processor": processor, "clock": clock}


if __name__ == "__main__":
    name, protocol, turns, at_once = sys.argv[1:]
    print(json.dumps(asyncio.run(measure(globals()[name], protocol, int(turns), int(at_once)))))
