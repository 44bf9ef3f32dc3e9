"""Random programs, and what each gives when it is run plainly, in memory."""

import random
import zlib
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import count
from zoneinfo import ZoneInfo

from pydantic import BaseModel


class Approved(BaseModel):
    id: int


class Rejected(BaseModel):
    id: int
    note: str = ""


Typed = Approved | Rejected | datetime | float | Decimal | frozenset[int]
TYPED_VALUES = [
    Rejected(id=1),
    Approved(id=2),
    Rejected(id=3, note=""),
    datetime(2030, 3, 31, 12, tzinfo=ZoneInfo("Europe/Brussels")),
    Decimal("0.1000000000000000000001"),
    0.1,
    frozenset({1, 2}),
]


@dataclass(frozen=True)
class Node:
    """Each node takes a text and gives one. Its `key` names its effect, question or topic."""

    kind: str
    key: str
    parts: tuple["Node", ...] = ()
    # For a call: its function, and what goes wrong. For others: which variant it is.
    function: str = ""
    twist: str | int = ""

    def walk(self):
        yield self
        for part in self.parts:
            yield from part.walk()


@lru_cache(4096)
def program(seed):
    chance, numbers = random.Random(seed), count()

    def node(kind, *parts, **more):
        return Node(kind, f"{seed}-{next(numbers)}", parts, **more)

    def call(twists, functions=("pay", "pay", "guarded", "vetted", "look")):
        return node("call", function=chance.choice(functions), twist=chance.choice(twists))

    def leaf(in_child):
        match chance.choice(["call"] * 4 + ["retry", "retry", "ask", "ask", "typed", "wait"]):
            case "call":
                return call(["", "", "", "refused", "lost before", "lost after", "says no"])
            case "retry":
                limit = chance.choice(["none", "wait_for", "timeout", "deadline", "child", "agent"])
                hangs = [] if limit in ("none", "agent") else ["hangs"] * 3
                twists = ["", "lost before", "lost after", *hangs]
                return node("retry", call(twists, ("pay", "guarded")), twist=limit)
            case "ask":
                return node("ask", twist=chance.choice([""] * 9 + ["reworded"]))
            case "typed":
                return node("typed", twist=chance.randrange(len(TYPED_VALUES)))
        return node(chance.choice(["sleep"] if in_child else ["sleep", "receive"]))

    def tree(depth, in_child=False):
        if not depth or chance.random() < 0.25:
            return leaf(in_child)
        kind = chance.choice(
            ["then", "then", "gather", "group", "race", "timeout", "child", "start"]
        )
        size = {"then": 3, "gather": 3, "group": 2, "race": 2}.get(kind, 1)
        in_child |= kind in ("child", "start")
        return node(kind, *(tree(depth - 1, in_child) for _ in range(size)))

    body = node("then", tree(2), tree(chance.randrange(3)))
    return node("holding", body) if chance.random() < 0.3 else body


def find(key):
    return next(node for node in program(int(key.split("-")[0])).walk() if node.key == key)


def mixed(*texts):
    return f"x{zlib.crc32(repr(texts).encode()):08x}"


def described(value):
    """All that the next step could tell a value by."""
    if isinstance(value, BaseModel):
        return f"{value!r} {sorted(value.model_fields_set)}"
    return f"{value} {value.tzinfo}" if isinstance(value, datetime) else repr(value)


def run_plainly(node, value, choices, effects):
    """`choices` says who won each race. The effects that must have happened go into `effects`."""

    def run(part, given=value):
        return run_plainly(part, given, choices, effects)

    match node.kind:
        case "call" if node.twist == "refused":
            return mixed(value, "failed")
        case "call" if node.twist == "says no" and node.function == "vetted":
            return mixed(value, "not approved")
        case "call":
            effects.update([node.key] if node.function != "look" else [])
            return mixed(node.key, value)
        case "ask":
            return mixed(value, "the answer fits its question")
        case "typed":
            return mixed(value, described(TYPED_VALUES[node.twist]))
        case "sleep":
            return value
        case "receive":
            return mixed(value, mixed(node.key))
        case "then":
            for part in node.parts:
                value = run(part, value)
            return value
        case "gather" | "group":
            return mixed(*map(run, node.parts))
        case "race":
            return run(node.parts[choices[node.key]])
        case "timeout" if choices[node.key]:
            return mixed(value, "timed out")
        case "holding":
            effects.update([f"{node.key}-take", f"{node.key}-release"])
    return run(node.parts[0])
