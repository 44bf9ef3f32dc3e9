"""`why` beside the context-cite package, on the cases of `why_cases.py`.

    CLERKWORK_TEST_MODEL=provider:name python benchmarks/why_ranked.py cases.jsonl scores.jsonl

`why` has its defaults, and is told the wrong words. The scores are those of `why_context_cite.py`.
A cause is exact if `report.causes` holds the planted sentence and nothing else.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from why_cases import settings

import clerkwork as cw
from clerkwork.testing import ScriptedModel


async def explained(case, model):
    """The recorded answer is the one that the real model gave when the case was made."""
    agent = cw.Agent(
        "desk",
        model=ScriptedModel(lambda _: case["answer"]),
        facts={f"s{number}": text for number, text in enumerate(case["sentences"])},
        settings=settings(case["temperature"]),
    )
    with tempfile.TemporaryDirectory() as folder:
        async with cw.Clerk(f"{folder}/journal.db", [agent]) as clerk:
            run = await clerk.start(agent, case["question"])
            await run.result()
            return await clerk.why(run.id, wrong=case["wrong"], model=model)


def number_of(piece):
    return int(piece.id.removeprefix("fact:s"))


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def main(cases, scores):
    print(
        "| Case | Kind | Temperature | Planted | ContextCite's first | Our first | Causes | Calls |"
    )
    print("|---|---|---|---|---|---|---|---|")
    theirs, ours, exact, calls = 0, 0, 0, []
    for line, case in enumerate(read(cases)):
        report = asyncio.run(explained(case, os.environ["CLERKWORK_TEST_MODEL"]))
        scored, planted = read(scores)[line], case["planted"]
        their_first, our_first = scored.index(max(scored)), number_of(report.ranking[0])
        causes = [list(map(number_of, cause)) for cause in report.causes]
        theirs += their_first == planted
        ours += our_first == planted
        exact += causes == [[planted]]
        calls.append(report.model_calls)
        named = " / ".join(" + ".join(map(str, cause)) for cause in causes) or report.verdict
        row = [f"{line + 1}. {case['wrong']}", case["kind"], case["temperature"], planted]
        row += [their_first, our_first, named, report.model_calls]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(f"\nOf {len(calls)}, first right: ContextCite {theirs}, ours {ours}. Exact: {exact}.")
    print(f"Calls: median {median(calls)}, mean {mean(calls):.1f}, most {max(calls)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
