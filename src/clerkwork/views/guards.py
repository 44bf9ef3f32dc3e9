"""What guards did, in words."""

from clerkwork.journal.database import Transaction
from clerkwork.journal.guard_events import GuardRan
from clerkwork.journal.queries.tables import descendants, get_run, read_events

_VERBS = {
    "passed": "passed",
    "replaced": "replaced",
    "blocked": "blocked",
    "failed": "failed, and so blocked",
    "deferred": "waits for more values of",
}


def in_words(ran: GuardRan) -> str:
    """Such as "blocked the call of `refund`: Too much." It never quotes what was checked."""
    what = f"the {ran.on} of `{ran.function}`" if ran.function else f"the {ran.on}"
    what = "an answer" if ran.subject.startswith("answer") else what
    what = f"a question about `{ran.function}`" if ran.subject == "question" else what
    detail = ran.problem or ran.reason
    return f"{_VERBS[ran.status]} {what}" + (f": {detail}" if detail else ".")


def interventions(tx: Transaction, run_id: str) -> list[str]:
    """A sentence for each time that a guard blocked or replaced something, in a run or below it."""
    run = get_run(tx, run_id)
    return [
        f"At step {event.step} of `{member.name}`, the guard `{event.name}` {in_words(event)}"
        for member in [run, *descendants(tx, run)]
        for event in read_events(tx, member.number)
        if isinstance(event, GuardRan) and (event.blocks or event.status == "replaced")
    ]
