"""Whether a reply whose id is known is the same reply. Only the journal's own event is compared."""

from typing import Any

from clerkwork.forms.talk import sealed_line
from clerkwork.forms.verdicts import plain_verdict
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import QuestionAnswered, QuestionDeclined
from clerkwork.journal.queries.tables import get_run, read_events
from clerkwork.secrets.wrap import revealed


def is_same_reply(tx: Transaction, run_id: str, seq: int, given: Any) -> bool:
    """`seq` is the last event that the first reply wrote. Once that is erased, any reply passes."""
    if (run := get_run(tx, run_id)).erased:
        return True
    is_line = isinstance(given, str)
    for event in read_events(tx, run.number, seq - 1, unseal=True)[:1]:
        if isinstance(event, QuestionAnswered):
            taken = revealed(event.reply)
            return bool(taken == given or (is_line and taken == revealed(sealed_line(given))))
    # A withdrawal closes several questions, and only the first has its words.
    declined = (e for e in read_events(tx, run.number) if isinstance(e, QuestionDeclined))
    reasons = [each.reason for each in declined if each.seq <= seq and each.reason]
    return is_line and (reasons[-1:] == [given] or plain_verdict(given) == "withdraw")
