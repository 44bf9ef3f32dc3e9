"""Take one fix at a time out of the engine, and see whether the generated programs notice."""

import asyncio
import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.generated.trial import run_trial

from clerkwork.journal.queries import lifecycle
from clerkwork.runs.steps.calling import call_rules

BATCH, MOST_PROGRAMS = 50, 1000


def nothing(*arguments, **options):
    return None


async def nothing_later(*arguments):
    return None


def only_doubt(call, values, real=call_rules._obstacle_to):
    obstacle = real(call, values)
    return obstacle if obstacle and obstacle.purpose == "doubt" else None


def at_once(tx, run_id, reason, *available, **options):
    lifecycle.cancel(tx, run_id, reason)
    return []


# What each fault needs replaced, under `clerkwork`.
FAULTS = {
    "None": {},
    "A lost reply counts as a failure": {"runs.steps.calling.calls.may_have_happened": nothing},
    "`wait_for` gives up on a call that has begun": {
        "runs.steps.runner.outcome_despite_timeout": nothing_later,
        "runs.replay.unheeded.UnheededCalls.repeated_by": nothing,
    },
    "A deadline leaves a call in doubt": {
        "runs.worker.ending.Ending.waits_for": nothing,
        "runs.replay.unheeded.UnheededCalls.repeated_by": nothing,
    },
    "A new approval misses a waiting call": {
        "runs.steps.calling.call_rules._obstacle_to": only_doubt
    },
    "A cancel runs no `finally`": {"journal.queries.cancelling.request": at_once},
    "An answer counts for a reworded question": {
        "runs.steps.questions.own_questions.OwnQuestion.changed_terms": lambda step: []
    },
    "A value is passed on as its JSON": {"contracts.python.codec.Codec._exact": nothing},
}


def first_fault(most):
    for first in range(0, most, BATCH):
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(first, first + BATCH)
            try:
                asyncio.run(run_trial(Path(folder), f"{folder}/runs.db", seeds))
            except AssertionError as fault:
                return first + BATCH, str(fault)[:80]
    return most, None


def first_fault_with(name):
    logging.disable(logging.ERROR)
    with ExitStack() as patches:
        for target, replacement in FAULTS[name].items():
            patches.enter_context(patch(f"clerkwork.{target}", replacement))
        return first_fault(MOST_PROGRAMS if FAULTS[name] else 2 * BATCH)


def main():
    print("| Fault put back | Programs run | Found |\n|---|---|---|")
    wrong = 0
    with ProcessPoolExecutor() as pool:
        for name, (count, fault) in zip(FAULTS, pool.map(first_fault_with, FAULTS), strict=True):
            print(f"| {name} | {count} | {fault or 'nothing'} |", flush=True)
            wrong += bool(fault) != bool(FAULTS[name])
    sys.exit(wrong)


if __name__ == "__main__":
    main()
