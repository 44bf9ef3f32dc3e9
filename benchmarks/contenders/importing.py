"""Import a framework and define one function."""

from contenders import Stopwatch


def _timed(source):
    with Stopwatch() as watch:
        exec(
            f"{source}\ndef add_one(n: int) -> int:\n    'Add one.'\n    return n + 1", names := {}
        )
    assert names["add_one"]
    return {"ms": watch.seconds * 1000}


def clerkwork():
    return _timed("import clerkwork as cw\n@cw.function")


def dbos():
    return _timed("from dbos import DBOS\n@DBOS.step()")


def langgraph():
    return _timed("from langgraph.func import task\n@task")


def pydantic_ai():
    return _timed("from pydantic_ai import Tool\n@Tool")
