"""A run's own pieces, derived from its events, so that no text is stored twice.

The running agent and every reader of the journal derive them here. That makes the wording below
part of the stored format: to change it would change what old runs say that their models saw.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_json

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.pieces import Call, Origin, Piece
from clerkwork.journal import events
from clerkwork.journal.events import Event, dumps
from clerkwork.paths import leaves, value_at
from clerkwork.secrets.wrap import MASK, masked

# The kinds of step that an agent adds to the engine's own.
MODEL_STEP, MESSAGE_STEP, OUTPUT_STEP = "model", "message", "output"
SKILL_STEP, MEMORY_STEP, COMPOUND_STEP = "skill", "memory", "compound"
# A call that cannot be made, and one that the model may put right before a person is asked.
MISTAKE_STEP, CORRECTION_STEP = "mistake", "correction"

_REAL_WORK = ("call", "child", COMPOUND_STEP)
_CUT_OFF = "The call was cancelled part way. Whether it took effect is not known."
_REPLY_DEFAULTS = {name: getattr(Reply(), name) for name in Reply.__slots__}

Log: TypeAlias = Sequence[Event]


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


def outcome_in(log: Log) -> Event | None:
    for event in log[::-1]:
        if event.type in (events.STEP_COMPLETED, events.STEP_FAILED):
            return event
    return None


class Transcript:
    """Step `N` is a model's. `N.1`, `N.2`... are its calls, and `N.0` judges a reply without any."""

    def __init__(self, run_id: str, values: dict[str, Any], prefix: str = "") -> None:
        self._run = run_id
        self._prefix = prefix
        message = str(values.get("message", ""))
        self.pieces = [
            Piece(f"{prefix}message", "message", message, Origin(run=run_id), evidence=message)
        ]
        for number, file in enumerate(values.get("attachments", ()), 1):
            id, name = f"{prefix}attachment:{number}", file.get("name", file["media_type"])
            content = {"media_type": file["media_type"], "data": file["data"]}
            origin = Origin(run=run_id, file=file.get("name"))
            self.pieces.append(Piece(id, "attachment", f"Attached: {name}", origin, **content))

    def add_reply(self, step: str, data: dict[str, Any]) -> Reply:
        reply, prefix = loaded_reply(masked(data["reply"])), self._prefix
        origin = Origin(run=self._run, step=step)
        if "sources" in data:
            origin = replace(
                origin, sources=[s if "/" in s else prefix + s for s in data["sources"]]
            )
            self.pieces.append(Piece(f"{prefix}summary:{step}", "summary", reply.text, origin))
        elif reply.text or reply.calls:
            id = f"{prefix}reply:{step}"
            self.pieces.append(Piece(id, "reply", reply.text, origin, reply.calls, reply.state))
        return reply

    def add_note(self, step: str, log: Log) -> None:
        if (outcome := outcome_in(log)) and "error" in outcome.data:
            origin, text = Origin(run=self._run, step=f"{step}.0"), outcome.data["error"]["message"]
            self.pieces.append(Piece(f"{self._prefix}note:{step}", "note", text, origin))

    def add_result(
        self, step: str, call: Call, log: Log, longest: int, *, over: bool = False
    ) -> None:
        """`over` says that the run has ended, so that a call without an outcome never gets one."""
        first, outcome = log[0].data if log else {}, outcome_in(log)
        told = _told(log, outcome) if outcome else _Told(_no_outcome(log, over))
        text = told.text
        loaded = first.get("kind") == SKILL_STEP and "result" in first
        origin = Origin(
            run=self._run,
            step=step,
            function=call.name,
            call=call.id,
            child=first.get("child"),
            skill=first["name"] if loaded else None,
        )
        id = f"{self._prefix}result:{step}"
        piece = Piece(id, "result", text, origin, evidence=told.evidence, unvouched=told.unvouched)
        if len(text) > longest:
            self.pieces.append(replace(piece, left_out="cut"))
            rest = f"\n[{len(text) - longest} more characters were cut.]"
            piece = replace(piece, text=text[:longest] + rest)
        self.pieces.append(piece)


class _Told(NamedTuple):
    """What the model is told of a call, and how much of that is evidence."""

    text: str
    evidence: str = ""
    unvouched: Any = None


def _told(log: Log, outcome: Event) -> _Told:
    first, data = log[0].data, outcome.data
    if error := data.get("error"):
        if first["kind"] not in _REAL_WORK:
            return _Told(error["message"])
        reasons = (e.data.get("reason") for e in log if e.type == events.QUESTION_DECLINED)
        if error["type"] == "Declined" and (said := next(filter(None, reasons), "")):
            return _Told(f"The call was not made: the person declined, and said: {said}", said)
        if error["type"] == "RunCancelled":
            return _Told(f"{_CUT_OFF} {error['message']}".strip())
        return _Told(f"The call did not succeed. {error['message']}")
    if first["kind"] == OUTPUT_STEP:
        return _Told("The answer was delivered.")
    result = _without_media(masked(data["result"]))
    text = result if type(result) is str and result.strip() else dumps(result)
    evidence, given = "", first.get("arguments")
    if first["kind"] in _REAL_WORK and not data.get("by_model"):
        # One value to a line, or the list [100,200] would read as the figure 100,200.
        evidence = text if type(result) is str else to_json(result, indent=0).decode()
    if len(log) > 2 or "values" in data:
        if (values := data.get("values", given)) != given:
            used = {key: value for key, value in masked(values).items() if value != MASK}
            text += f"\nThe person was asked, and these values were used: {dumps(used)}"
        theirs = [leaf for _, leaf in leaves(_from_the_person(log, masked(given), masked(values)))]
        evidence += "\n".join(["", *map(str, theirs)])
        given = [leaf for _, leaf in leaves(masked(given)) if leaf not in theirs]
    return _Told(text, evidence, masked(given))


def _from_the_person(log: Log, given: Any, used: Any) -> list[Any]:
    """The values that the person gave or confirmed. The rest are still the model's own."""
    if log[0].data["kind"] == COMPOUND_STEP:
        return [value for key, value in used.items() if given.get(key) != value]
    asked = (e.data["question"] for e in log if e.type == events.QUESTION_ASKED)
    return [value_at(used, tuple(question["path"])) for question in asked if question["path"]]


def _no_outcome(log: Log, over: bool) -> str:
    if not over:
        question = log[-1].data.get("question", {}) if log else {}
        wanted = "an approval" if question.get("kind") == "approve" else "someone's answer"
        return f"This call is still pending: it waits for {wanted}. Do not make it again."
    if log and log[0].data["kind"] == "call" and not any("attempt" in e.data for e in log):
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
    run_id: str, recorded: Iterable[Event], prefix: str = ""
) -> tuple[Transcript, Iterator[dict[str, Any]]]:
    """A transcript, and its model steps. As each is yielded, the transcript holds what it saw."""
    logs: dict[str, list[Event]] = {}
    values, over = {}, False
    for event in recorded:
        if "step" in event.data:
            logs.setdefault(event.data["step"], []).append(event)
        elif event.type == events.RUN_STARTED:
            values = event.data["arguments"]
        over = over or event.type in events.ENDINGS
    # The engine's step 0 completes the arguments, and a message step cleans them.
    for step in ("0", MESSAGE_STEP):
        if outcome := outcome_in(logs.get(step, ())):
            values = values | outcome.data.get("result", {})
    valid = isinstance(values.get("message"), str) and ("0" not in logs or "1" in logs)
    transcript = Transcript(run_id, values if valid else {}, prefix)
    return transcript, _turns(transcript, lambda step: logs.get(step, ()), over)


def _turns(
    transcript: Transcript, log_of: Callable[[str], Log], over: bool
) -> Iterator[dict[str, Any]]:
    number = 1
    while (outcome := outcome_in(log_of(step := str(number)))) and "reply" in outcome.data:
        yield (data := outcome.data)
        for index, call in enumerate(transcript.add_reply(step, data).calls, 1):
            id = f"{step}.{index}"
            transcript.add_result(id, call, log_of(id), data["longest"], over=over)
        transcript.add_note(step, log_of(f"{step}.0"))
        number += 1
