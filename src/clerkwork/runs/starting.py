"""Check what a run is started with, and prepare its first event."""

import hashlib
import os
import re
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, TypedDict, cast

from clerkwork.contracts.limits import admitted
from clerkwork.contracts.values import NotJson, jsonable
from clerkwork.errors import UsageError
from clerkwork.forms.locale import Locale
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.functions.function import Function
from clerkwork.journal import attributes
from clerkwork.journal.attributes import Batch
from clerkwork.journal.database import Database
from clerkwork.journal.encoding import encode, from_data
from clerkwork.journal.events import RunStarted
from clerkwork.journal.privacy.erasure import stored_retention
from clerkwork.journal.queries.lifecycle import NewRun
from clerkwork.journal.queries.tables import RunRow
from clerkwork.runs.privacy import masked_attributes, wrapped_arguments
from clerkwork.runs.programs import Target
from clerkwork.secrets.known import KnownSecrets

_ID = re.compile(r"[A-Za-z0-9._:-]{1,64}")
MAX_PRIORITY = 1000


class StartOptions(TypedDict, total=False):
    """Everything about a start but its target and arguments."""

    id: str | None
    attributes: Batch | None
    retention: Literal[0, "default"]
    principal: Principal | None
    conversation: str | None
    deadline: Duration | datetime | None
    on_question: Literal["ask", "fail"]
    priority: int
    language: str | None
    timezone: str | None
    # Whether a model chose the arguments, so that each `Stated` one is put to the person.
    from_model: bool


_DEFAULTS: StartOptions = {
    "id": None,
    "attributes": None,
    "retention": "default",
    "principal": None,
    "conversation": None,
    "deadline": None,
    "on_question": "ask",
    "priority": 0,
    "language": None,
    "timezone": None,
    "from_model": False,
}


def checked_id(value: object, what: str) -> str:
    if not isinstance(value, str) or not _ID.fullmatch(value):
        raise UsageError(f"A {what} is 1 to 64 letters, digits or `. _ : -`, not {value!r:.80}.")
    return value


def check_size(value: Any) -> None:
    """Refuse what is too large, or not text at all, for a contract to take."""
    try:
        admitted(value)
    except NotJson as error:
        raise UsageError(str(error)) from None


def derived_id(*parts: str) -> str:
    """The same run id for the same parts, so that a repeat finds the run."""
    return "r-" + hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]


def fresh_id(now: float) -> str:
    """Ids that sort by time keep the index of ids append-only."""
    return f"r-{int(now * 1000):x}{os.urandom(4).hex()}"


def moment(when: Duration | datetime, now: float) -> float:
    """A time, given as such or as a duration from now."""
    if not isinstance(when, datetime):
        return now + seconds(when)
    if when.tzinfo is None:
        raise UsageError(f"{when} has no time zone. Give it one, such as `tzinfo=datetime.UTC`.")
    return when.timestamp()


def new_run(
    database: Database,
    target: Target,
    arguments: dict[str, Any],
    options: StartOptions,
    *,
    parent: RunRow | None = None,
    needs: str | None = None,
    seed: str | None = None,
    details: dict[str, Any] | None = None,
    reserved: dict[str, str] | None = None,
) -> NewRun:
    if len(options := _DEFAULTS | options) > len(_DEFAULTS):
        unknown = min(options.keys() - _DEFAULTS.keys())
        raise UsageError(
            f"A start has no option `{unknown}`; its options are {', '.join(_DEFAULTS)}. "
            f'Arguments go in a mapping, as in `start({target.name}, {{"{unknown}": ...}})`.'
        )
    now = database.clock()
    run_id = fresh_id(now) if options["id"] is None else checked_id(options["id"], "run id")
    if type(options["priority"]) is not int or abs(options["priority"]) > MAX_PRIORITY:
        raise UsageError(f"`priority` is a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}.")
    labels = _attributes(target, options, parent) | (reserved or {})
    if target.kind == "workflow" and database.sealer.is_keyless and _may_get_secrets(target):
        labels[attributes.MESSAGES_NEED_KEY] = "true"
    started = RunStarted(
        seq=1,
        at=now,
        name=target.name,
        kind=target.kind,
        arguments=arguments,
        seed=seed or os.urandom(12).hex(),
        attributes=labels or None,
        **(details or {}),
    )
    _take_options(started, options)
    manifest = None
    if not isinstance(target, Function):
        manifest, started.defaults = target.manifest(), target.defaults_for(arguments) or None
        started.guarded = any(
            g.on == "message" for each in target.team.values() for g in each.guards
        )
        if started.deadline is None and target.timeout is not None:
            started.deadline = moment(target.timeout, now)
    row = row_for(started, run_id, options["priority"], parent, needs)
    entry = encode(started, now, database.sealer)
    if entry.sealed and (secrets := KnownSecrets()).learn(arguments):
        started.arguments = wrapped_arguments(target, arguments, secrets)
        labels = masked_attributes(labels, secrets)
        started.attributes = labels or None
        entry = encode(started, now, database.sealer)
    return NewRun(row, started, [entry], labels, manifest)


def _may_get_secrets(target: Target) -> bool:
    return not isinstance(target, Function) and target.may_receive_secrets()


def row_for(
    started: RunStarted,
    run_id: str,
    priority: int,
    parent: RunRow | None = None,
    needs: str | None = None,
) -> RunRow:
    return RunRow(
        number=0,
        id=run_id,
        name=started.name,
        kind=started.kind,
        needs=needs or started.name,
        lineage=f"{parent.lineage} {parent.id}".strip() if parent else "",
        principal=started.principal["id"] if started.principal else None,
        conversation=started.conversation,
        priority=priority,
        created=started.at,
        updated=started.at,
        transient=int(attributes.RETENTION in (started.attributes or ())),
    )


def check_principal(principal: Any) -> None:
    if not isinstance(principal, Principal | None):
        raise UsageError("`principal` is a `cw.Principal`, such as `cw.Principal('c-17')`.")


def follow_up_of(database: Database, target: Target, options: StartOptions) -> dict[str, Any]:
    """A start that goes with an answer, for the worker to make if the line is a message too."""
    new = new_run(database, target, {}, options)
    return {"id": new.row.id, "priority": new.row.priority, "started": new.started.data}


def follow_up_run(
    database: Database, stored: dict[str, Any], message: str, asker: list[str], language: str | None
) -> NewRun:
    now = database.clock()
    started = cast(RunStarted, from_data(RunStarted.type, stored["started"], 1, now))
    started = replace(
        started, arguments={"message": message}, aside_of=asker, guessed_language=language
    )
    row = row_for(started, stored["id"], stored["priority"])
    return NewRun(row, started, [encode(started, now, database.sealer)], started.attributes or {})


def _attributes(target: Target, options: StartOptions, parent: RunRow | None) -> dict[str, str]:
    changes = {} if options["attributes"] is None else attributes.checked(options["attributes"])
    if retention := stored_retention(options["retention"]):
        changes[attributes.RETENTION] = retention
    if parent:
        changes |= {attributes.PARENT: parent.id, attributes.ROOT: parent.root}
    if not isinstance(target, Function):
        changes |= target.reserved_attributes()
    return attributes.merged({}, changes) if changes else {}


def _take_options(started: RunStarted, options: StartOptions) -> None:
    if options["principal"] is not None:
        check_principal(options["principal"])
        started.principal = jsonable(options["principal"])
    if options["conversation"] is not None:
        started.conversation = checked_id(options["conversation"], "conversation id")
    if options["deadline"] is not None:
        started.deadline = moment(options["deadline"], started.at)
    if options["language"] is not None or options["timezone"] is not None:
        locale = Locale.given(options["language"], options["timezone"])
        started.language, started.timezone = locale.language, locale.timezone
    if options["from_model"]:
        started.sources = {}
    if (wanted := options["on_question"]) == "fail":
        started.on_question = "fail"
    elif wanted != "ask":
        raise UsageError(f'`on_question` is "ask" or "fail", not {wanted!r}.')
