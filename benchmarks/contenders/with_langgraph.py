"""LangGraph with WAL, a full sync, `durability="sync"` and `DeltaChannel` for messages."""

import asyncio
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

from contenders import AT_ONCE, RESULT, RUNS, STEPS, TURNS, WARM_UP, Stopwatch, stored_bytes


class Count(TypedDict):
    n: int
    to: int


def counter(saver, *, blocking=True):
    def add_one(state):
        return {"n": state["n"] + 1}

    def following(state):
        return "add_one" if state["n"] < state["to"] else END

    def asynchronous(step):
        async def wrapped(state):
            return step(state)

        return step if blocking else wrapped

    graph = StateGraph(Count).add_node("add_one", asynchronous(add_one)).add_edge(START, "add_one")
    return graph.add_conditional_edges("add_one", asynchronous(following)).compile(saver)


def new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10 * STEPS}


@contextmanager
def saver():
    with closing(sqlite3.connect("graph.db", check_same_thread=False)) as database:
        database.execute("PRAGMA synchronous=FULL")
        yield SqliteSaver(database)


def one(graph, to):
    assert graph.invoke({"n": 0, "to": to}, new_thread(), durability="sync")["n"] == to


def steps():
    with saver() as store:
        one(graph := counter(store), 3)
        with Stopwatch() as watch:
            one(graph, STEPS)
    return {"rate": STEPS / watch.seconds}


def runs():
    with saver() as store:
        one(graph := counter(store), 3)
        with Stopwatch() as watch:
            for _ in range(RUNS):
                one(graph, 3)
    return {"rate": RUNS / watch.seconds}


def concurrent_threads():
    with saver() as store, ThreadPoolExecutor(AT_ONCE) as threads:
        one(graph := counter(store), 3)
        with Stopwatch() as watch:
            for _ in range(RUNS // AT_ONCE):
                list(threads.map(lambda to: one(graph, to), [3] * AT_ONCE))
    return {"rate": RUNS / watch.seconds}


async def concurrent():
    async def one_async():
        assert (await graph.ainvoke({"n": 0, "to": 3}, new_thread(), durability="sync"))["n"] == 3

    async with AsyncSqliteSaver.from_conn_string("graph.db") as store:
        await store.conn.execute("PRAGMA synchronous=FULL")
        graph = counter(store, blocking=False)
        await one_async()
        with Stopwatch() as watch:
            for _ in range(RUNS // AT_ONCE):
                await asyncio.gather(*(one_async() for _ in range(AT_ONCE)))
    return {"rate": RUNS / watch.seconds}


def extend(messages, writes):
    return [*messages, *(message for write in writes for message in write)]


class Chat(TypedDict):
    messages: Annotated[list, DeltaChannel(extend)]


def converse(store):
    calls = list(range(TURNS - WARM_UP))

    @tool
    def look_up(n: int) -> str:
        """Look something up."""
        calls.append(n)
        return RESULT

    def scripted_model(state):
        call = {"name": "look_up", "args": {"n": len(calls)}, "id": f"call-{len(calls)}"}
        return {
            "messages": [
                AIMessage("", tool_calls=[call]) if len(calls) < TURNS else AIMessage("done")
            ]
        }

    graph = (
        StateGraph(Chat).add_node("model", scripted_model).add_node("tools", ToolNode([look_up]))
    )
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", lambda s: "tools" if s["messages"][-1].tool_calls else END)
    agent = graph.compile(store)
    agent.invoke({"messages": [HumanMessage("Warm up")]}, new_thread())
    calls.clear()
    with Stopwatch() as watch:
        state = agent.invoke(
            {"messages": [HumanMessage("Go")]}, new_thread(), durability=store and "sync"
        )
    assert (state["messages"][-1].content, calls) == ("done", list(range(TURNS)))
    return {"ms": watch.seconds / TURNS * 1000}


def turns():
    with saver() as store:
        measured = converse(store)
    return measured | {"bytes": stored_bytes()}


def turns_unstored():
    return converse(None)
