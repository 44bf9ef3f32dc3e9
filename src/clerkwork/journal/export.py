"""A run's record as JSON Lines, each line chained to the one before by a hash."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from clerkwork.errors import ClerkworkError
from clerkwork.journal.database import FORMAT, Transaction
from clerkwork.journal.queries.tables import descendants, get_run, read_events


class RecordChanged(ClerkworkError):
    """An exported record is not as it was written."""


def _link(previous: str, entry: dict[str, Any]) -> str:
    text = json.dumps(entry, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(f"{previous}{text}".encode()).hexdigest()


def export(tx: Transaction, run_id: str) -> list[dict[str, Any]]:
    """A heading, then the events of the run and its descendants, with secrets masked."""
    run = get_run(tx, run_id)
    recorded = [
        {"run": member.id, **event.to_json()}
        for member in [run, *descendants(tx, run)]
        for event in read_events(tx, member.number)
    ]
    lines, head = [], ""
    for entry in [{"clerkwork": FORMAT, "run": run.id, "events": len(recorded)}, *recorded]:
        head = _link(head, entry)
        lines.append(entry | {"hash": head})
    return lines


def verify(lines: Iterable[str], expected_head: str | None = None) -> tuple[int, str]:
    """The number of events and the last hash. Raises `RecordChanged` at the first change."""
    head, count, promised = "", -1, None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            claimed = entry.pop("hash")
        except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
            raise RecordChanged(f"Line {number} is not a line of `clerkwork export`.") from None
        head, count = _link(head, entry), count + 1
        if claimed != head:
            what = f"Event {entry.get('seq')} ({entry.get('type')}) of run {entry.get('run')}"
            raise RecordChanged(
                f"{what if count else 'The heading'}, on line {number}, was changed, "
                "or a line just before it was removed."
            )
        promised = promised if count else entry.get("events")
    if count != promised:
        raise RecordChanged(f"The record ends after {max(count, 0)} events, before its last one.")
    if expected_head is not None and expected_head.strip().lower() != head:
        raise RecordChanged("The chain holds, but ends in another hash: it was written anew.")
    return count, head
