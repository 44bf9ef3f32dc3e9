"""Open questions: who may answer one, and which reply wins."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from clerkwork.errors import Conflict, NotAllowed, NotFound, UsageError
from clerkwork.forms.locale import Locale
from clerkwork.forms.question import OPERATOR, PERSON, ROLE_PREFIX, Question
from clerkwork.forms.talk import sealed_line
from clerkwork.forms.wording.messages import say
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import (
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    QuestionEvent,
    QuestionReminded,
)
from clerkwork.journal.outbox import news
from clerkwork.journal.queries import secret_events
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    position,
    post,
    read_events,
    read_question_events,
)
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.secrets.wrap import Secret


def may_answer(question: Question, by: Principal | None, run_principal: str | None) -> bool:
    """The operator may answer anything, and nobody else approves their own run."""
    if by is None or isinstance(by, Operator):
        return True
    if question.audience == PERSON:
        return run_principal in (None, by.id)
    if question.audience == OPERATOR:
        return False
    return question.audience.removeprefix(ROLE_PREFIX) in by.roles and by.id != run_principal


def open_question(
    tx: Transaction, run: RunRow, step: str, question: Question, *, again: bool = False
) -> None:
    """Nobody is notified of a question that is merely put `again`."""
    tx.execute(
        "INSERT INTO questions (id, run, root, step, data, notify) VALUES (?, ?, ?, ?, ?, ?)",
        [question.id, run.id, run.root, step, _stored(tx, run, question), None if again else 0],
    )
    _count(tx, run, +1)
    news.note(tx, [run])
    if question.secret and question.audience == PERSON:
        secret_events.add(tx, [position(get_run(tx, run.id).number, 1)], question.id)
    tx.made_work = True


def _stored(tx: Transaction, run: RunRow, question: Question) -> Any:
    data = dumps(question.to_json())
    return tx.erasable(data) if run.transient else data


def remind(tx: Transaction, run_id: str, question_id: str, number: int) -> None:
    """Have an open question's audience told of it again, unless this reminder has been given."""
    run = get_run(tx, run_id, lock=True)
    data = tx.value("SELECT data FROM questions WHERE id = ?", [question_id])
    if data is None or (question := Question.from_json(from_json(data))).reminders >= number:
        return
    stored = _stored(tx, run, question := replace(question, reminders=number))
    tx.execute("UPDATE questions SET data = ? WHERE id = ?", [stored, question_id])
    # A question that was put again has a new row, so only the events know what was sent.
    earlier = (e for e in read_question_events(tx, run.number) if isinstance(e, QuestionReminded))
    if not any(each.id == question_id and each.number >= number for each in earlier):
        tx.execute("UPDATE questions SET notify = 0, tries = 0 WHERE id = ?", [question_id])
        post(tx, run, QuestionReminded(id=question_id, number=number))
        news.note(tx, [run])


def _count(tx: Transaction, run: RunRow, change: int) -> None:
    ids = [*run.ancestors, run.id]
    tx.execute(
        f"UPDATE runs SET asking = asking + ?, updated = ? WHERE id IN ({slots(ids)})",
        [change, tx.now, *ids],
    )


def open_questions(tx: Transaction, run: RunRow) -> list[Question]:
    """The open questions of a run and its descendants, oldest first."""
    rows = tx.rows(
        "SELECT data, run, lineage FROM questions JOIN runs ON runs.id = run "
        "WHERE questions.root = ? ORDER BY questions.number",
        [run.root],
    )
    found = [
        Question.from_json(from_json(data))
        for data, asker, lineage in rows
        if run.id == asker or run.id in lineage.split()
    ]
    found.sort(key=lambda question: question.asked or 0)
    if run.conversation and found and _count_in(tx, run.conversation) > 1:
        return [_saying_what_about(question) for question in found]
    return found


def _count_in(tx: Transaction, conversation: str) -> int:
    query = "SELECT sum(asking) FROM runs WHERE conversation = ? AND ending IS NULL"
    return int(tx.value(query, [conversation]) or 0)


def _saying_what_about(question: Question) -> Question:
    if not question.about or question.kind == "approve":
        return question
    locale = Locale(question.language)
    return replace(
        question, text=say("chat.about", locale, about=question.about, text=question.text)
    )


def asking_of(tx: Transaction, question: Question) -> QuestionAsked:
    """The event that asked an open question, which has its purpose and the call's values."""
    events = read_events(tx, get_run(tx, question.run).number)
    return next(e for e in reversed(events) if isinstance(e, QuestionAsked) and e.id == question.id)


def step_of(tx: Transaction, question_id: str) -> str | None:
    step: str | None = tx.value("SELECT step FROM questions WHERE id = ?", [question_id])
    return step


def calls_in_doubt_beside(tx: Transaction, run: RunRow) -> list[StepRecord]:
    """The calls that the operator is being asked about in the other runs of a run's conversation."""
    rows = tx.rows(
        "SELECT asker.number, step, data FROM runs AS own "
        "JOIN runs AS other ON other.conversation = own.conversation AND other.ending IS NULL "
        "JOIN questions ON questions.root = other.id JOIN runs AS asker ON asker.id = questions.run "
        "WHERE own.id = ? AND other.id != own.id",
        [run.root],
    )
    return [
        step_records(read_events(tx, number, unseal=True))[step]
        for number, step, data in rows
        if Question.from_json(from_json(data)).audience == OPERATOR
    ]


def answer(
    tx: Transaction,
    /,
    run_id: str,
    question_id: str,
    reply: Any,
    also: Mapping[int, Any],
    by: Principal | None,
    reply_id: str | None = None,
    **details: Any,
) -> None:
    """`details` are further fields of the `QuestionAnswered` event."""
    if reply_id and _was_taken(tx, run_id, question_id, reply_id, by):
        return
    asker, question = _answerable(tx, run_id, question_id, by)
    if not set(also) <= set(range(len(question.upcoming))):
        raise UsageError("Each key of `also` is the index of a question in `question.upcoming`.")
    more = [
        [index, Secret(value) if question.upcoming[index].secret else value]
        for index, value in sorted(also.items())
    ]
    if question.secret:
        reply = sealed_line(reply) if details.get("in_chat") else Secret(reply)
    answered = QuestionAnswered(
        id=question_id, reply=reply, also=more or None, by=by.id if by else None
    )
    close(tx, asker.id, replace(answered, reply_id=reply_id, **details))


def decline(
    tx: Transaction,
    run_id: str,
    question_id: str,
    reason: str,
    by: Principal | None,
    reply_id: str | None = None,
) -> None:
    if reply_id and _was_taken(tx, run_id, question_id, reply_id, by):
        return
    asker, _ = _answerable(tx, run_id, question_id, by)
    name = by.id if by else None
    close(tx, asker.id, QuestionDeclined(id=question_id, reason=reason, by=name, reply_id=reply_id))


def _was_taken(
    tx: Transaction, run_id: str, question_id: str, reply_id: str, by: Principal | None
) -> bool:
    """Whether this very reply has closed the question already."""
    run = get_run(tx, run_id, lock=True)
    last = None if step_of(tx, question_id) else _last_event(tx, run, question_id)
    return isinstance(last, QuestionClosed) and (last.reply_id, last.by) == (reply_id, by and by.id)


def _answerable(
    tx: Transaction, run_id: str, question_id: str, by: Principal | None
) -> tuple[RunRow, Question]:
    run = get_run(tx, run_id)
    query = "SELECT run, data FROM questions WHERE id = ?"
    asker_id = tx.value(query, [question_id])
    asker = get_run(tx, asker_id, lock=True) if asker_id else None
    # Read again under the lock: another reply may have won meanwhile.
    rows = tx.rows(query, [question_id])
    if not rows or not asker or run.id not in (asker.id, *asker.ancestors):
        raise _not_open(tx, run, question_id)
    question = Question.from_json(from_json(rows[0][1]))
    if not may_answer(question, by, asker.principal):
        whom = {PERSON: "the run's own person", OPERATOR: "the operator"}.get(question.audience)
        role = question.audience.removeprefix(ROLE_PREFIX)
        whom = whom or f"someone with the role {role!r}, other than the run's own person"
        raise NotAllowed(f"Question {question_id} is for {whom}.")
    if question.deadline is not None and tx.now >= question.deadline:
        raise Conflict(f"Question {question_id} has expired, so this reply was not used.")
    return asker, question


def _last_event(tx: Transaction, run: RunRow, question_id: str) -> QuestionEvent | None:
    for member in [run, *descendants(tx, run)]:
        for event in reversed(read_question_events(tx, member.number)):
            if isinstance(event, QuestionEvent) and event.id == question_id:
                return event
    return None


def _not_open(tx: Transaction, run: RunRow, question_id: str) -> UsageError:
    if event := _last_event(tx, run, question_id):
        fate = event.fate if isinstance(event, QuestionClosed) else "closed"
        return Conflict(f"Question {question_id} is already {fate}, so this reply was not used.")
    return NotFound(
        f"Run {run.id} has no question {question_id!r}. `clerkwork show {run.id}` lists them."
    )


def close(tx: Transaction, run_id: str, closing: QuestionClosed) -> None:
    """Close a question with an event, unless something else has closed it first."""
    run = get_run(tx, run_id, lock=True)
    for (step,) in tx.rows("DELETE FROM questions WHERE id = ? RETURNING step", [closing.id]):
        _count(tx, run, -1)
        closing.step = step
        post(tx, run, closing)
        news.note(tx, [run])


def drop_all(tx: Transaction, runs: list[RunRow]) -> None:
    """Remove the questions of runs that are ending."""
    by_id, roots = {run.id: run for run in runs}, [run.root for run in runs]
    query = f"DELETE FROM questions WHERE root IN ({slots(roots)}) AND run IN ({slots(runs)})"
    for (run_id,) in tx.rows(f"{query} RETURNING run", [*roots, *by_id]):
        _count(tx, by_id[run_id], -1)


def has_due_notice(tx: Transaction) -> bool:
    return bool(tx.rows("SELECT 1 FROM questions WHERE notify <= ? LIMIT 1", [tx.now]))


def take_notices(tx: Transaction, limit: int, timeout: float) -> list[tuple[Question, int]]:
    """Questions that nobody has been told of, each with its count of tries. They come due again."""
    rows = tx.rows(
        "UPDATE questions SET notify = ?, tries = tries + 1 WHERE number IN (SELECT number FROM "
        f"questions WHERE notify <= ? ORDER BY notify LIMIT ?{tx.skip_locked}) RETURNING data, tries",
        [tx.now + timeout, tx.now, limit],
    )
    return [(Question.from_json(from_json(data)), tries) for data, tries in rows]


def notice_tried(tx: Transaction, question: Question, again_in: float | None) -> None:
    """If a reminder has come due meanwhile, that is still to be told."""
    if question.remind_at:
        query = "UPDATE questions SET tries = tries WHERE id = ? RETURNING data"
        rows = tx.rows(query, [question.id])  # It writes nothing new, but locks the row.
        if rows and Question.from_json(from_json(rows[0][0])).reminders != question.reminders:
            return
    when = None if again_in is None else tx.now + again_in
    tx.execute("UPDATE questions SET notify = ? WHERE id = ?", [when, question.id])
    tx.made_work = True
