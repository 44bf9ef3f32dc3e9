"""Calls, loading and start-up of `clerkwork.fno`.

The GREL documents come from the public corpus in CLERKWORK_CORPUS (default ../shared/corpus).
"""

import operator
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.fno import ARITHMETIC, EX, GREL, chain  # noqa: E402

from clerkwork import fno  # noqa: E402

CORPUS = Path(os.environ.get("CLERKWORK_CORPUS", ROOT.parent / "shared" / "corpus")) / "fno"
GREL_DOCUMENTS = [CORPUS / "functions_grel.ttl", CORPUS / "grel_java_mapping.ttl"]
CLASS = "be.ugent.idlab.knows.functions.internalfunctions.InternalTestFunctions"
BIND = {f"{CLASS}#sum": operator.add, f"{CLASS}#multiply": operator.mul, f"{CLASS}#pow": pow}


def best(work, number=1, repeat=7):
    """Seconds for one call, with the garbage collector on."""
    return min(timeit.repeat(work, "gc.enable()", number=number, repeat=repeat)) / number


def row(work, measured, target="none"):
    print(f"| {work} | {measured} | {target} |", flush=True)


def warm_calls():
    names = ("generalFunctions", "sum-composition", "squareOfSum")
    catalog = fno.load(*(CORPUS / f"{name}.ttl" for name in names), bind=BIND)
    for name, iri, values, expected, target in (
        ("`sum`", f"{EX}sum", (4, 5), 9, 5),
        ("`sum`, given text", f"{EX}sum", ("4", "5"), 9, 5),
        ("`squareOfSum`", "http://example.com/functions#squareOfSum", (4, 5), 81, 14),
    ):
        arguments = {f"{EX}p_int1": values[0], f"{EX}p_int2": values[1]}
        seconds = best(lambda iri=iri, arguments=arguments: catalog.execute(iri, arguments), 10_000)
        assert catalog.execute(iri, arguments) == expected
        row(f"Warm `execute` of {name}", f"{seconds * 1e6:.1f} µs", f"{target} µs")


def loading():
    assert len(fno.load(*GREL_DOCUMENTS)) > 80
    row(
        "Load the GREL documents",
        f"{best(lambda: fno.load(*GREL_DOCUMENTS), 5) * 1e3:.1f} ms",
        "14 ms",
    )


def command(*words):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-m", "clerkwork", "fno", "call", f"{GREL}toUpperCase"]
    started = time.perf_counter()
    done = subprocess.run(
        [*line, *GREL_DOCUMENTS, *words], env=env, capture_output=True, check=True
    )
    return time.perf_counter() - started, done.stdout.decode().splitlines()


def commands():
    runs = [command("--input", '{"valueParameter": "one"}') for _ in range(6)]
    assert all(lines == ["ONE"] for _, lines in runs)
    row("A cold command's first result", f"{min(runs)[0]:.2f} s", "0.5 s")
    with tempfile.TemporaryDirectory() as folder:
        (rows := Path(folder, "rows.csv")).write_text("valueParameter\n" + "one\n" * 100_000)
        seconds, lines = command("--rows", rows)
    assert len(lines) == 100_000 and lines[-1].endswith('"ONE"}')
    row("`fno call --rows` on 100,000 CSV rows", f"{seconds:.1f} s")


def chains():
    def load_and_run(text, length):
        assert fno.load(text, bind=ARITHMETIC).execute(f"{EX}chain", {"n": 0}) == length

    seconds = {}
    for length in (100, 1000, 10_000):
        text = chain(length)
        seconds[length] = best(
            lambda text=text, length=length: load_and_run(text, length), repeat=3
        )
    for length, taken in seconds.items():
        each = f"{taken * 1e3:.0f} ms, {taken / length * 1e6:.0f} µs a step"
        row(f"Load and run a chain of {length:,} steps", each, "linear")


if __name__ == "__main__":
    print("| Work | Measured | Target |\n|---|---|---|")
    if CORPUS.is_dir():
        warm_calls()
        loading()
        commands()
    else:
        print("The public corpus is absent, so only chains are measured.", file=sys.stderr)
    chains()
