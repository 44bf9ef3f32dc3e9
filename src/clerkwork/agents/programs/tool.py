"""How a model is offered `run_code`."""

import keyword
import re
import textwrap
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from clerkwork.agents.definition.built_in import RUN_CODE
from clerkwork.agents.prompt.pieces import Tool
from clerkwork.errors import MissingExtra
from clerkwork.journal.encoding import dumps
from clerkwork.runs.programs import Target

LONGEST_CODE = 100_000
_LONGEST_RESULT_SCHEMA = 2000

RUN_CODE_TOOL = Tool(
    RUN_CODE,
    "Run a Python program that calls your other functions. Use it for many calls, or to filter or "
    "add up their results, which you then need not read. Await each function by name, with keyword "
    "arguments: `order = await get_order(id=7)`. It gives JSON values, and raises RuntimeError if "
    "it fails. After `import asyncio`, `await asyncio.gather(*calls)` makes calls together. You get "
    "the value of the last expression, and what was printed. There are no files, no network and no "
    "packages, only such modules as json, re, math, decimal and datetime. Nothing is kept from one "
    "program to the next.",
    {
        "type": "object",
        "properties": {"code": {"type": "string", "description": "The program."}},
        "required": ["code"],
    },
)


def check_installed() -> None:
    if find_spec("pydantic_monty") is None:
        raise MissingExtra("sandbox", "An agent with `code=True`")


def code_in(arguments: dict[str, Any] | str) -> str | None:
    """The program in a call. Models fence it, or indent all of it, as they would in a reply."""
    code = arguments.get("code") if isinstance(arguments, dict) else None
    if not isinstance(code, str) or not code.strip() or len(code) > LONGEST_CODE:
        return None
    fenced = re.fullmatch(r"```\w*\r?\n(.*)```", code.strip(), re.S)
    code = (fenced[1] if fenced else code).replace("\r\n", "\n")
    return textwrap.dedent(code) if code.lstrip("\n")[:1].isspace() else code


def python_name(name: str) -> str:
    """A remote tool may be called `get-order`, or `import`."""
    alias = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{alias}_" if keyword.iskeyword(alias) else alias


def named_in(code: str, names: Iterable[str]) -> dict[str, str]:
    """The functions that a program mentions, by their names in Python. An exact name comes first."""
    words = set(re.findall(r"\w+", code))
    by_rank = sorted(names, key=lambda name: (python_name(name) == name, name))
    return {alias: name for name in by_rank if (alias := python_name(name)) in words}


def for_programs(tool: Tool, target: Target) -> Tool:
    """A program is written before any result is seen, so the model needs the result's shape."""
    notes = [tool.description]
    if (alias := python_name(tool.name)) != tool.name:
        notes.append(f"In a program it is `{alias}`.")
    if (outputs := target.contract.outputs) and len(dumps(outputs)) <= _LONGEST_RESULT_SCHEMA:
        notes.append(f"Returns: {dumps(outputs)}")
    return Tool(tool.name, "\n".join(filter(None, notes)), tool.schema)
