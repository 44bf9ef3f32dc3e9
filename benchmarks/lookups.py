"""Model calls and tokens for a task of 50 lookups, with and without a program.

The model is scripted, so this counts what each way of working costs, and not how often a real model
takes it or gets it right. Tokens are those of each prompt's tools and text, and of each reply, by
SmolLM2's tokenizer, with no chat template and no cache.
"""

import asyncio
import json

from pydantic import BaseModel
from tokenizers import Tokenizer

import clerkwork as cw
from clerkwork.agents.prompt.pieces import call_with_json
from clerkwork.testing import Call, ScratchClerk, ScriptedModel

IDS = range(1001, 1051)
TASK = "Which of the orders 1001 to 1050 are late?"
LATE = [id for id in IDS if id % 9 == 0]
PROGRAM = """import asyncio
orders = await asyncio.gather(*[get_order(id=id) for id in range(1001, 1051)])
[order["id"] for order in orders if order["days_late"] > 0]"""


class Order(BaseModel):
    id: int
    customer: str
    items: list[str]
    total: float
    carrier: str
    days_late: int


@cw.function(idempotent=True)
async def get_order(id: int) -> Order:
    """Look up an order."""
    items, late = ["kettle", "descaler"], 3 * (id in LATE)
    return Order(
        id=id, customer=f"C-{id * 7}", items=items, total=47.5, carrier="road", days_late=late
    )


def late_among(results):
    return str([order["id"] for order in map(json.loads, results) if order["days_late"]])


def one_by_one(results):
    return (
        Call("get_order", {"id": IDS[len(results)]}) if results[49:] == [] else late_among(results)
    )


def all_at_once(results):
    return late_among(results) if results else [Call("get_order", {"id": id}) for id in IDS]


def by_program(results):
    return results[0] if results else Call("run_code", {"code": PROGRAM})


async def measure(way, tokenizer):
    read, written = [], []

    def script(prompt):
        said = way([piece.text for piece in prompt.pieces if piece.kind == "result"])
        read.append(prompt.text)
        calls = [said] if isinstance(said, Call) else said
        written.append(said if isinstance(said, str) else "\n".join(map(call_with_json, calls)))
        return said

    desk = cw.Agent(
        "desk",
        model=ScriptedModel(script),
        instructions="You are the clerk at an order desk.",
        functions=[get_order],
        limits=cw.Limits(turns=60),
        code=way is by_program,
    )
    async with ScratchClerk([desk]) as clerk:
        run = await clerk.start(desk, TASK)
        assert json.loads(await run.result()) == LATE
        assert sum(entry.kind == "call" for entry in (await run.timeline()).entries) == len(IDS)
    return len(read), *(
        sum(len(tokenizer.encode(t).ids) for t in texts) for texts in (read, written)
    )


async def main():
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-1.7B-Instruct").compile()
    print(
        "| The scripted model makes | Model calls | Input tokens | Output tokens |\n|---|---|---|---|"
    )
    ways = {"One call a reply": one_by_one, "All 50 calls in one reply": all_at_once}
    for name, way in (ways | {"One program": by_program}).items():
        print(f"| {name} |", *(f"{figure:,} |" for figure in await measure(way, tokenizer)))


asyncio.run(main())
