"""A run's own pieces, derived from its events, so that no text is stored twice.

The running agent and every reader of the journal derive them here. That makes the wording below
part of the stored format: to change it would change what old runs say that their models saw.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from clerkwork.agents.definition.attachments import without_images
from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.programs.rounds import PROGRAM_STEP, REFUSALS, calls_of
from clerkwork.agents.prompt.loaded import Found, Loaded
from clerkwork.agents.prompt.pieces import Call, Origin, Piece
from clerkwork.errors import Blocked
from clerkwork.forms.question import PERSON
from clerkwork.forms.reading.evidence import Given, Item, Replied, Returned, Said, name_in, parts_of
from clerkwork.functions.printing import call_text
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import (
    Event,
    ModelReplied,
    QuestionAnswered,
    QuestionAsked,
    QuestionDeclined,
    ReplyRead,
    RunEnded,
    RunStarted,
    StaffWrote,
    StepCompleted,
    StepFailed,
)
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.paths import ABSENT, value_at
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT, RESULT_MISSING
from clerkwork.secrets.wrap import MASK, masked

# The kinds of step that an agent adds to the engine's own.
MODEL_STEP, MESSAGE_STEP, OUTPUT_STEP = "model", "message", "output"
SKILL_STEP, MEMORY_STEP, COMPOUND_STEP = "skill", "memory", "compound"
HANDOFF_STEP, HOLDER_STEP = "handoff", "holder"
FIND_STEP, RULES_STEP = "find", "skill rules"
# A call that cannot be made, and one that the model may put right before a person is asked.
MISTAKE_STEP, CORRECTION_STEP = "mistake", "correction"

_REAL_WORK = ("call", "child", COMPOUND_STEP)
_CUT_OFF = "The call was cancelled part way. Whether it took effect is not known."
_NUDGE = "Please continue: tell the person the outcome, or make the next call."
# Of a program's calls: the characters shown of each part, and the latest that keep their results.
_LONGEST_PART, _MOST_RESULTS = 300, 20
_REPLY_DEFAULTS = {name: getattr(Reply(), name) for name in Reply.__slots__ if name != "logprobs"}


def stored_reply(reply: Reply) -> dict[str, Any]:
    values = ((name, getattr(reply, name)) for name in _REPLY_DEFAULTS)
    stored = {name: value for name, value in values if value != _REPLY_DEFAULTS[name]}
    if reply.calls:
        stored["calls"] = [
            {"name": c.name, "arguments": c.arguments, "id": c.id} for c in reply.calls
        ]
    return stored


def loaded_reply(stored: dict[str, Any]) -> Reply:
    calls: Any = tuple([Call(**call) for call in stored.get("calls", ())])
    return Reply(**(stored | {"calls": calls}))


class Transcript:
    """Step `N` is a model's. `N.1`, `N.2`... are its calls, and `N.0` judges a reply without any."""

    def __init__(self, run_id: str, values: dict[str, Any], at: float, prefix: str = "") -> None:
        self._run = run_id
        self._prefix = prefix
        self._shows_images = False
        message = str(values.get("message", ""))
        self.pieces = [Piece(f"{prefix}message", "message", message, Origin(run=run_id))]
        # What was said and returned, in which the source of a later value may be found.
        self.evidence: list[Item] = [Said(message, at)]
        self.loads: list[Loaded] = []
        for number, file in enumerate(values.get("attachments", ()), 1):
            id, name = f"{prefix}attachment:{number}", file.get("name", file["media_type"])
            content = {"media_type": file["media_type"], "data": file["data"]}
            origin = Origin(run=run_id, file=file.get("name"))
            self.pieces.append(Piece(id, "attachment", f"Attached: {name}", origin, **content))

    def take_from_staff(self, wrote: StaffWrote) -> None:
        """It is all that its run holds. It is sent `inline`, in tags that the person cannot write."""
        if wrote.hands_back:
            note = f" Their note, which the person has not seen: {wrote.note}" if wrote.note else ""
            text = f"Staff have handed the conversation back to you.{note}"
        else:
            text = f"A member of staff wrote to the person: {wrote.text}"
        origin = Origin(run=self._run)
        self.pieces = [Piece(f"{self._prefix}staff", "staff", text, origin, inline=True)]
        self.evidence = [Replied(wrote.text, wrote.at)]

    def amendments(self, step: str, leave_out: dict[str, str] | None, nudged: bool) -> list[Piece]:
        """What a step changed in the prompt to get a reply. A `Window` knows how to apply them."""
        pieces = []
        for id, cause in (leave_out or {}).items():
            origin = Origin(run=self._run, sources=[self._whole_id(id)])
            pieces.append(Piece("", "note", cause, origin, left_out="rejected"))
        if nudged:
            origin = Origin(run=self._run, step=step)
            pieces.append(Piece(f"{self._prefix}nudge:{step}", "note", _NUDGE, origin))
        return pieces

    def _whole_id(self, id: str) -> str:
        return id if "/" in id else self._prefix + id

    def amend_for(self, replied: ModelReplied) -> None:
        if replied.leave_out or replied.nudged:
            self.pieces += self.amendments(replied.step, replied.leave_out, replied.nudged)

    def add_reply(self, replied: ModelReplied) -> Reply:
        reply, step, prefix = loaded_reply(masked(replied.reply)), replied.step, self._prefix
        origin = Origin(run=self._run, step=step)
        self._shows_images = replied.shows_images
        if replied.sources is not None:
            origin = replace(origin, sources=[*map(self._whole_id, replied.sources)])
            self.pieces.append(Piece(f"{prefix}summary:{step}", "summary", reply.text, origin))
        elif reply.text or reply.calls:
            id = f"{prefix}reply:{step}"
            self.pieces.append(Piece(id, "reply", reply.text, origin, reply.calls, reply.state))
            self.evidence += [Replied(reply.text, replied.at)] if reply.text else []
        return reply

    def add_note(self, step: str, log: StepRecord) -> None:
        if failed := log.latest(StepFailed):
            origin, text = Origin(run=self._run, step=f"{step}.0"), failed.error.message
            self.pieces.append(Piece(f"{self._prefix}note:{step}", "note", text, origin))

    def add_evidence(self, log: StepRecord) -> None:
        self.evidence += _evidence_in(log)

    def add_loaded_by_rule(self, log: StepRecord) -> None:
        if done := log.latest(StepCompleted):
            self.loads.append(Loaded(skills=frozenset(done.result)))

    def add_result(
        self,
        step: str,
        call: Call,
        log: StepRecord,
        longest: int,
        *,
        over: bool = False,
        made: Sequence[StepRecord] = (),
    ) -> None:
        """`over` says that the run has ended, so that a call without an outcome never gets one.

        `made` are the calls of a program.
        """
        outcome = log.outcome
        images: list[tuple[str, str]] | None = [] if self._shows_images else None
        text = _told(log, outcome, images) if outcome else _no_outcome(log, over)
        if made:
            has_result = isinstance(outcome, StepCompleted)
            text += _surprises(made) if has_result else calls_made(made, over)
        self.add_evidence(log)
        loaded = log.kind == SKILL_STEP and isinstance(outcome, StepCompleted)
        searched = log.kind == FIND_STEP and isinstance(outcome, StepCompleted)
        found = tuple(Found(**log.all(StepCompleted)[-1].result).names) if searched else ()
        if loaded or found:
            self.loads.append(Loaded(frozenset([log.name] if loaded else []), found))
        origin = Origin(
            run=self._run,
            step=step,
            function=call.name,
            call=call.id,
            child=log.child,
            skill=log.name if loaded else None,
            found=found,
        )
        for number, (media_type, data) in enumerate(images or (), 1):
            id, caption = f"{self._prefix}image:{step}:{number}", f"Image {number} of {call.name}:"
            self.pieces.append(
                Piece(id, "attachment", caption, origin, media_type=media_type, data=data)
            )
        id = f"{self._prefix}result:{step}"
        piece = Piece(id, "result", text, origin)
        if len(text) > longest:
            self.pieces.append(replace(piece, left_out="cut"))
            rest = f"\n[{len(text) - longest} more characters were cut.]"
            piece = replace(piece, text=text[:longest] + rest)
        self.pieces.append(piece)


def _told(
    log: StepRecord, outcome: StepCompleted | StepFailed, images: list[tuple[str, str]] | None
) -> str:
    """What the model is told of a call that has ended. Images that it is to see go into `images`."""
    if isinstance(outcome, StepFailed):
        return _told_of_failure(log, outcome)
    if log.kind == OUTPUT_STEP:
        return "The answer was delivered."
    if log.kind == FIND_STEP:
        return Found(**outcome.result).text
    result = masked(outcome.result)
    result = _without_media(result if images is None else without_images(result, images))
    text = result if type(result) is str and result.strip() else dumps(result)
    if outcome.values and outcome.values != log.arguments:
        used = {key: value for key, value in masked(outcome.values).items() if value != MASK}
        cause = "A guard changed the call" if outcome.by_guard else "The person was asked"
        text += f"\n{cause}, and these values were used: {dumps(used)}"
    return text


def _told_of_failure(log: StepRecord, failed: StepFailed) -> str:
    kind, message = failed.error
    if log.kind not in _REAL_WORK:
        return message
    if kind == "Declined" and (said := _reason_in(log)):
        return f"The call was not made: the person declined, and said: {said}"
    if kind in (LEFT_IN_DOUBT, RESULT_MISSING):
        return f"{message} Do not make the call again."
    if kind == "Superseded" and not log.child:
        return f"The call was not made. {message}"
    if kind in ("RunCancelled", "Superseded"):
        return f"{_CUT_OFF} {message}".strip()
    return f"The call did not succeed. {message}"


def calls_made(made: Sequence[StepRecord], over: bool = False) -> str:
    """What a program without a result has done. A model would otherwise run all of it again."""
    done = [log for log in made if log.kind in _REAL_WORK and (log.outcome or over)]
    stand, not_made = list[str](), list[str]()
    for number, log in enumerate(done):
        failed = log.latest(StepFailed)
        never_began = failed and log.is_call and not log.has_begun
        line = call_line(log, over, len(done) - number <= _MOST_RESULTS)
        (not_made if never_began else stand).append(line)
    parts = {
        "These calls of the program stand. Repeat none that has an effect:": stand,
        "These calls of the program were not made:": not_made,
    }
    return "".join("\n".join(["", heading, *lines]) for heading, lines in parts.items() if lines)


def _surprises(made: Sequence[StepRecord]) -> str:
    """What people decided about a program's calls, which its result need not show."""
    lines = [
        call_line(log)
        for log in made
        if ((failed := log.latest(StepFailed)) and failed.error.type in REFUSALS)
        or (not failed and log.values != log.arguments)
    ]
    return "\n".join(["", "Some of its calls did not go as written:", *lines]) if lines else ""


def call_line(log: StepRecord, over: bool = False, with_result: bool = True) -> str:
    call, outcome = call_text(log.name, masked(log.values or {})), log.outcome
    if isinstance(outcome, StepCompleted):
        told = _told(log, replace(outcome, values=None), None) if with_result else "done"
    else:
        told = _told_of_failure(log, outcome) if outcome else _no_outcome(log, over)
    return ": ".join(
        t if len(t) <= _LONGEST_PART else f"{t[:_LONGEST_PART]}..." for t in (call, told)
    )


def _reason_in(log: StepRecord) -> str:
    if (read := log.latest(ReplyRead)) and read.verdict == "withdraw":
        return str(masked(log.all(QuestionAnswered)[-1].reply))
    return next(filter(None, (declined.reason for declined in log.all(QuestionDeclined))), "")


def _evidence_in(log: StepRecord) -> list[Item]:
    if log.kind not in _REAL_WORK:
        return []
    done = log.latest(StepCompleted)
    was_asked = log.latest(QuestionAsked) or (done and done.confirmed)
    items = list(_from_the_person(log)) if was_asked else []
    if done and not (done.by_model or done.blocked):
        items.append(Returned(log.name, masked(log.values), masked(done.result)))
    return items


def _from_the_person(log: StepRecord) -> Iterator[Item]:
    """Their replies, and the values that they gave or confirmed. The rest are the model's own."""
    places, values = log.answered_paths, log.values
    if done := log.latest(StepCompleted):
        places |= {tuple(path) for path in done.confirmed or ()}
    elif (asked := log.latest(QuestionAsked)) and asked.purpose == "values" and not log.has_begun:
        form = masked(asked.form)
        values = form["values"] if isinstance(form, dict) else {}
        places -= {asked.question.path, *(each.path for each in asked.question.upcoming)}
    for asked, closed in log.questions():
        if asked.question.audience != PERSON or asked.question.secret:
            continue
        if isinstance(closed, QuestionDeclined) and closed.reason:
            yield Said(closed.reason, closed.at)
        elif isinstance(closed, QuestionAnswered) and closed.in_chat:
            yield Said(str(masked(closed.reply)), closed.at, is_message=False)
    for place in places:
        if (given := value_at(masked(values), place, ABSENT)) is not ABSENT:
            yield from (Given(name_in(path), value) for path, value in parts_of(given, place))


def _no_outcome(log: StepRecord, over: bool) -> str:
    if not over:
        asked = log.open_question
        wanted = "an approval" if asked and asked.question.kind == "approve" else "someone's answer"
        return f"This call is still pending: it waits for {wanted}. Do not make it again."
    if log.kind == "call" and not log.has_begun:
        return "The call was not made: it was cancelled before it began."
    return _CUT_OFF


def _without_media(result: Any) -> Any:
    """An MCP tool's blocks, with a placeholder for base64 that would mean nothing to a model."""
    if type(result) is not dict or type(blocks := result.get("content")) is not list:
        return result

    def shown(block: Any) -> Any:
        inner = block.get("resource", block) if type(block) is dict else None
        if type(inner) is dict and "mimeType" in inner and ("data" in inner or "blob" in inner):
            return f"[{inner['mimeType']}, not shown]"
        return block

    return result | {"content": [shown(block) for block in blocks]}


def replayed(
    run_id: str, recorded: Sequence[Event], prefix: str = ""
) -> tuple[Transcript, Iterator[ModelReplied]]:
    """A transcript, and its model steps. As each is yielded, the transcript holds what it saw."""
    logs = defaultdict(StepRecord, step_records(recorded))
    values = recorded[0].arguments if isinstance(recorded[0], RunStarted) else {}
    completed_arguments = "0" not in logs or "1" in logs
    # The engine's step 0 completes the arguments, and a message step redacts them.
    for step in ("0", MESSAGE_STEP):
        if done := logs[step].latest(StepCompleted):
            values = values | done.result
    valid = isinstance(values.get("message"), str) and completed_arguments
    transcript = Transcript(run_id, values if valid else {}, recorded[0].at, prefix)
    if recorded[1:2] and isinstance(wrote := recorded[1], StaffWrote):
        transcript.take_from_staff(wrote)
    elif _is_message_withheld(recorded[0], logs[MESSAGE_STEP]):
        transcript.pieces, transcript.evidence = [], []
    return transcript, _turns(transcript, logs, any(isinstance(e, RunEnded) for e in recorded))


def _is_message_withheld(started: Event, log: StepRecord) -> bool:
    """Whether a guard has blocked it, or has yet to pass it."""
    is_guarded = isinstance(started, RunStarted) and started.guarded
    return isinstance(log.outcome, StepFailed) or (is_guarded and not log.outcome)


def refusal_in(event: Event) -> str:
    """What is said in reply to a message, if this is the event of a guard blocking it."""
    if isinstance(event, StepFailed) and event.step == MESSAGE_STEP:
        return event.error.message if event.error.type == Blocked.__name__ else ""
    return ""


def _turns(
    transcript: Transcript, logs: dict[str, StepRecord], over: bool
) -> Iterator[ModelReplied]:
    number = 1
    transcript.add_loaded_by_rule(logs["1.skills"])
    while replied := logs[step := str(number)].latest(ModelReplied):
        transcript.amend_for(replied)
        yield replied
        for index, call in enumerate(transcript.add_reply(replied).calls, 1):
            id = f"{step}.{index}"
            made = calls_of(id, logs) if logs[id].kind == PROGRAM_STEP else []
            for log in made:
                transcript.add_evidence(log)
            transcript.add_result(id, call, logs[id], replied.longest, over=over, made=made)
        transcript.add_note(step, logs[f"{step}.0"])
        number += 1
        transcript.add_loaded_by_rule(logs[f"{number}.skills"])
