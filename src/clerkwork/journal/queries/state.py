"""What a run looks like from outside, and how runs are found."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.forms.question import Question
from clerkwork.journal import attributes
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import RunCancelled, RunCompleted, RunEnded, RunFailed
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.queries import records
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.tables import (
    RunRow,
    escaped,
    get_run,
    read_attributes,
    read_ending,
    select_runs,
)
from clerkwork.secrets.wrap import masked

ENDED = ("completed", "failed", "cancelled")
STATUSES = ("running", "sleeping", "waiting", *ENDED)


@dataclass(slots=True)
class RunState:
    """A snapshot that is safe to show: secrets in `result` and `error` are masked."""

    id: str
    name: str
    kind: str
    status: str
    created: float
    updated: float
    questions: list[Question] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    manifest: dict[str, Any] | None = None
    result: Any = None
    # Why the run failed, was cancelled or has stalled, and the class of that error.
    error: str | None = None
    error_type: str | None = None
    parent: str | None = None
    principal: str | None = None
    conversation: str | None = None
    wakes: float | None = None
    expired: bool = False

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def stalled(self) -> bool:
        return self.error is not None and not self.ended

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints and the HTTP API returns."""
        shown = {name: getattr(self, name) for name in self.__slots__ if name != "manifest"}
        return shown | {"questions": [question.to_json() for question in self.questions]}

    def take_ending(self, ending: RunEnded | None) -> None:
        match ending:
            case RunCompleted(result=result):
                self.result = masked(result)
            case RunFailed(error=error) | RunCancelled(error=error) if error.type:
                self.error_type, self.error = error


def state_of(run: RunRow, labels: dict[str, str], questions: list[Question]) -> RunState:
    return RunState(
        id=run.id,
        name=run.name,
        kind=run.kind,
        status=run.status,
        created=run.created,
        updated=run.updated,
        questions=questions,
        attributes=labels,
        error=run.problem,
        error_type=run.problem and "RunStalled",
        parent=run.parent,
        principal=run.principal,
        conversation=run.conversation,
        wakes=run.due or None,
        expired=run.erased is not None,
    )


def _summary(tx: Transaction, run: RunRow, labels: dict[str, str]) -> RunState:
    return state_of(run, labels, open_questions(tx, run) if run.status == "waiting" else [])


def read_state(tx: Transaction, run_id: str) -> RunState:
    run = get_run(tx, run_id)
    state = _summary(tx, run, read_attributes(tx, [run.number])[run.number])
    state.manifest = records.get(tx, records.MANIFEST, run.id)
    state.take_ending(read_ending(tx, run))
    return state


def status_of(tx: Transaction, number: int) -> str:
    status: str = tx.value("SELECT status FROM runs WHERE number = ?", [number])
    return status


def first_due(tx: Transaction, after: float = -1) -> float | None:
    """When any run next has work, later than this time. It is 0 for one that has work now."""
    due: float | None = tx.value("SELECT min(due) FROM runs WHERE due > ?", [after])
    return due


def unfinished_page(tx: Transaction, after: int) -> list[RunRow]:
    """Oldest first, from the run that follows this number."""
    return select_runs(tx, "WHERE ending IS NULL AND number > ? ORDER BY number LIMIT 500", [after])


def newest_page(tx: Transaction, status: str | None, before: int, limit: int) -> list[RunRow]:
    """Runs numbered below `before` that have this status or, for None, that have ended."""
    condition, given = ("status = ?", [status]) if status else ("ending IS NOT NULL", [])
    rest = f"WHERE {condition} AND number < ? ORDER BY number DESC LIMIT {limit}"
    return select_runs(tx, rest, [*given, before])


def next_work(tx: Transaction, root: str) -> float | None:
    """When anything in a run tree next has work, in seconds from now. None: only mail wakes it."""
    queued = "SELECT 1 FROM runs JOIN permits ON run = id WHERE id = ? OR root = ? LIMIT 1"
    if tx.rows(queued, [root, root]):
        return 0.0
    due = tx.value("SELECT min(due) FROM runs WHERE id = ? OR root = ?", [root, root])
    return None if due is None else max(float(due) - tx.now, 0.0)


@dataclass(frozen=True, slots=True)
class Filter:
    status: str | None = None
    attributes: Mapping[str, str] | None = None
    name: str | None = None
    principal: str | None = None
    conversation: str | None = None
    parent: str | None = None
    # A recipe's id, or `id@version`.
    recipe: str | None = None
    children: bool = True
    # The id of the last run on the page before.
    before: str | None = None
    limit: int | None = None
    # Each is the start of the id, or a part of the name, in any case.
    words: tuple[str, ...] = ()
    # The id of the first run on the page after.
    after: str | None = None
    # Whether `attributes` match in any letter case.
    any_case: bool = False


def _has_attribute(row: str, key: str, value: str, any_case: bool) -> tuple[str, list[str]]:
    """A condition on a row of `attributes`, with its parameters."""
    if not any_case or key.startswith("$"):
        return f"{row}.key = ? AND {row}.value = ?", [escaped(key), escaped(value)]
    keys, values = _spellings(key), _spellings(value)

    def matches(name: str) -> str:
        # With `IN`, SQLite would sort all the matches, even for one spelling.
        by_key = " OR ".join([f"lower({name}.key) = lower(?)"] * len(keys))
        by_value = " OR ".join([f"lower({name}.value) = lower(?)"] * len(values))
        return f"({by_key}) AND ({by_value})"

    # A run with both `Tier` and `tier` is still found once.
    twin = f"SELECT 1 FROM attributes AS twin WHERE twin.run = {row}.run AND twin.key < {row}.key"
    condition = f"{matches(row)} AND NOT EXISTS ({twin} AND {matches('twin')})"
    return f"substr({row}.key, 1, 1) <> '$' AND {condition}", [*keys, *values] * 2


def _spellings(text: str) -> list[str]:
    """SQL may fold the case of ASCII alone, so the usual spellings of other letters are tried."""
    spaced = " ".join(text.split())
    usual = (spaced.lower(), spaced.upper(), spaced.title(), spaced.capitalize(), spaced, text)
    return list({each.encode().lower(): escaped(each) for each in usual}.values())


def find_rows(tx: Transaction, wanted: Filter) -> list[RunRow]:
    """Matching runs, newest first."""
    if wanted.status not in (None, *STATUSES):
        raise UsageError(f"{wanted.status!r} is not a status. Choose from {', '.join(STATUSES)}.")
    labels = {
        **dict(wanted.attributes or {}),
        **({"$parentRunId": wanted.parent} if wanted.parent else {}),
    }
    attributes.check_filter(labels)
    joins, conditions, parameters = "", ["TRUE" if wanted.children else "root IS NULL"], list[Any]()
    for index, pair in enumerate(labels.items()):
        joins += f" JOIN attributes AS a{index} ON a{index}.run = runs.number"
        condition, given = _has_attribute(f"a{index}", *pair, wanted.any_case)
        conditions.append(condition)
        parameters += given
    if wanted.recipe is not None:
        recipe, _, version = wanted.recipe.partition("@")
        labelled = (
            "SELECT 1 FROM attributes WHERE run = runs.number AND key = ? AND ? IN ('', value)"
        )
        conditions.append(f"EXISTS ({labelled})")
        parameters += [escaped(f"$recipe:{recipe}"), escaped(version)]
    for column in ("status", "name", "principal", "conversation"):
        if (value := getattr(wanted, column)) is not None:
            if not isinstance(value, str):
                raise UsageError(f"Runs are found by the {column}'s id, which is a string.")
            conditions.append(f"runs.{column} = ?")
            parameters.append(value)
    for word in wanted.words:
        # SQLite folds the case of ASCII alone, so the usual spellings are each tried.
        literal = re.sub(r"[!%_]", r"!\g<0>", word).replace("\0", "")
        parts = [f"%{each}%" for each in (literal.lower(), literal.upper(), literal.capitalize())]
        tests = [f"lower(runs.{c}) LIKE lower(?) ESCAPE '!'" for c in ("id", *["name"] * 3)]
        conditions.append(f"({' OR '.join(tests)})")
        parameters += [f"{literal}%", *parts]
    # Ordering by the index that drives the search lets a page stop early.
    order = "a0.run" if labels else "runs.number"
    if wanted.before is not None:
        conditions.append(f"{order} < ?")
        parameters.append(get_run(tx, wanted.before).number)
    if wanted.after is not None:
        conditions.append(f"{order} > ?")
        parameters.append(get_run(tx, wanted.after).number)
    limit = "" if wanted.limit is None else f" LIMIT {min(max(int(wanted.limit), 0), 2**62)}"
    rest = f"{joins} WHERE {' AND '.join(conditions)} ORDER BY {order}"
    if wanted.after is not None:
        return select_runs(tx, f"{rest}{limit}", parameters)[::-1]
    return select_runs(tx, f"{rest} DESC{limit}", parameters)


def find(tx: Transaction, wanted: Filter) -> list[tuple[RunRow, RunState]]:
    """Matching runs with their states, less results and manifests, which can be large."""
    runs = find_rows(tx, wanted)
    labels = read_attributes(tx, [run.number for run in runs])
    return [(run, _summary(tx, run, labels[run.number])) for run in runs]


def health(tx: Transaction) -> dict[str, Any]:
    """How far behind the workers are."""
    depth, since = tx.rows(
        "SELECT count(*), min(CASE WHEN due > updated THEN due ELSE updated END) FROM runs "
        "WHERE worker IS NULL AND due IS NOT NULL AND due <= ?",
        [tx.now],
    )[0]
    return {
        "queue_depth": depth,
        "oldest_wait": round(max(tx.now - since, 0.0), 3) if depth else 0.0,
        "workers": tx.value("SELECT count(*) FROM workers WHERE expires >= ?", [tx.now]),
        "stalled": tx.value("SELECT count(*) FROM runs WHERE problem IS NOT NULL AND stalled = id"),
        "undelivered": deliveries.count_given_up(tx),
    }


def family_of(tx: Transaction, root: RunRow) -> str:
    """The first run of a line of forks."""
    return read_attributes(tx, [root.number])[root.number].get(attributes.FORK, root.id)


def forks_in(tx: Transaction, family: str) -> list[RunRow]:
    return find_rows(tx, Filter(attributes={attributes.FORK: family}))
