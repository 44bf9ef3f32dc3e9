"""What a contract costs: a plain call, the next question, a large input, and start-up."""

import json
import os
import subprocess
import sys
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, validate_call

import clerkwork as cw

CORPUS = Path(os.environ.get("CLERKWORK_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
RULES = [
    cw.sum_lte("weight", "volume", limit=6000),
    cw.requires("express", "customs_code"),
    cw.mutually_exclusive("api_key", "oauth_token"),
]
START_UP = """
import time
start = time.perf_counter()
import clerkwork as cw
@cw.function
def double(n: int) -> int:
    "Double a number."
    return 2 * n
print(time.perf_counter() - start)
assert double(2) == 4
"""


@dataclass
class Quote:
    price: float


def quote_shipping(
    mode: Literal["air", "sea", "road"],
    weight: Annotated[float, Field(ge=1, le=5000), cw.Stated],
    volume: Annotated[float, Field(ge=0)] = 0,
    express: bool = False,
    customs_code: str | None = None,
    api_key: SecretStr | None = None,
    oauth_token: SecretStr | None = None,
) -> Quote:
    return Quote(weight)


def best(*works, number, rounds=15):
    """Seconds for each work, which take turns so that they meet the same noise."""
    times = [[timeit.timeit(work, number=number) / number for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def plain_calls():
    ours, theirs = cw.function(rules=RULES)(quote_shipping), validate_call(quote_shipping)
    short = {"mode": "air", "weight": 10}
    full = short | {"volume": 2.5, "express": True, "customs_code": "HS-42", "api_key": "k-123"}
    for values in (short, full, short | {"api_key": SecretStr("k-123")}):
        assert ours(**values) == theirs(**values) == Quote(10)
        a, b = best(lambda v=values: ours(**v), lambda v=values: theirs(**v), number=5000)
        measured = f"{a * 1e6:.1f} µs, {a / b:.1f} times `validate_call` ({b * 1e6:.1f} µs)"
        yield f"Valid call with {len(values)} arguments and 3 rules", measured, "2 times"


def next_question():
    if not (path := CORPUS / "tool-schemas" / "tool-schemas.jsonl").exists():
        return
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    row = max(rows, key=lambda row: len(json.dumps(row["schema"])))
    fresh = [cw.Contract(row["name"], row["schema"]) for _ in range(16)]
    form = cw.Form(fresh.pop(), {"transactions": [{}, {}]})
    assert form.answer("PAY-1").question.path[-2:] == ("amount", "currency")
    (cold,) = best(lambda: cw.Form(fresh.pop()).question, number=1)
    (warm,) = best(lambda: form.answer("PAY-1").question, number=200)
    yield "First question of a new contract, largest corpus schema", f"{cold * 1e3:.2f} ms", "1 ms"
    yield "A reply and the next question, same schema", f"{warm * 1e3:.2f} ms", "1 ms"


def large_inputs():
    line = {"properties": {"sku": {"type": "string"}, "n": {"type": "integer"}}, "required": ["n"]}
    order = cw.Contract("order", {"properties": {"lines": {"type": "array", "items": line}}})
    for count in (10_000, 100_000):
        values = {"lines": [*({"sku": f"s{n}", "n": n} for n in range(count - 1)), {}]}
        assert cw.Form(order, values).question.path == ("lines", count - 1, "n")
        (took,) = best(lambda v=values: cw.Form(order, v).question, number=1, rounds=3)
        yield f"Find the one gap in {count:,} order lines", f"{took * 1e3:.0f} ms", "linear"


def start_up():
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    runs = [subprocess.check_output([sys.executable, "-c", START_UP], env=env) for _ in range(6)]
    yield "Import and define one function", f"{min(map(float, runs)) * 1e3:.0f} ms", "190 ms"


if __name__ == "__main__":
    print("| Work | Measured | Target |\n|---|---|---|")
    for measure in (plain_calls, next_question, large_inputs, start_up):
        for cells in measure():
            print(f"| {' | '.join(cells)} |")
