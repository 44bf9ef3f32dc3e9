"""Have a person's lines read, and put the reading on the record."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from clerkwork.contracts.values import jsonable
from clerkwork.forms.reading.fields import for_a_reader, shown_to_reader
from clerkwork.forms.reading.pointing import takes_free_text
from clerkwork.forms.reading.protocol import Reader, Reading, ReadingRequest
from clerkwork.forms.reading.understanding import (
    OpenQuestion,
    Understanding,
    known_language,
    with_reading,
    without_reader,
    without_reading,
)
from clerkwork.forms.verdicts import is_enquiry
from clerkwork.journal.events import QuestionAnswered, ReadingMade, ReplyRead
from clerkwork.paths import dotted
from clerkwork.runs.programs import Program
from clerkwork.runs.steps.decisions import Read
from clerkwork.runs.steps.host import StepHost
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed

# A reader that takes longer than this has failed, and the line is dealt with as if there were none.
READER_TIMEOUT = 60.0
# Fewer words than this, that fit no answer, are a slip of the finger. The form asks again.
_SHORTEST_REMARK = 3


async def reader_of(run: StepHost) -> Reader | None:
    """That of the nearest agent which has one, or else the clerk's."""
    for target in await run.programs():
        if isinstance(target, Program) and (reader := await target.reader(run)) is not None:
            return reader or None
    return run.settings.reader


async def ask_reader(
    run: StepHost, reader: Reader, request: ReadingRequest, event: ReadingMade
) -> Reading | None:
    """The reading, or None if the reader failed. Either way `event` is filled in."""
    try:
        async with asyncio.timeout(READER_TIMEOUT):
            reading = await reader.read(request)
        if not isinstance(reading, Reading):
            raise TypeError(f"A reader gives a `Reading`, not a `{type(reading).__name__}`.")
        words = {str(key): str(text) for key, text in (reading.words or {}).items() if text}
        reading = replace(reading, words=words, values=jsonable(dict(reading.values or {})))
        said = {"words": words, "values": reading.values, "verdict": reading.verdict}
        event.reading = run.secrets.wrap(jsonable(said | {"aside": bool(reading.aside)}))
    except Exception as error:
        event.failure = run.describe(error).message
        message = "The reader failed in run %s, so nothing doubtful is taken. %s"
        logging.getLogger("clerkwork").warning(message, run.id, event.failure)
        return None
    event.language = known_language(reading)
    run.history.add(event)
    if reading.input_tokens or reading.output_tokens or reading.cost:
        event.usage = {"input_tokens": reading.input_tokens, "output_tokens": reading.output_tokens}
        event.usage |= {} if reading.cost is None else {"cost": reading.cost}
    return reading


def shown_line(run: StepHost, answer: QuestionAnswered) -> str:
    """A reply as a model may see it."""
    return run.secrets.redact_text(str(masked(answer.reply)).strip())


async def read_reply(run: StepHost, read: Read) -> ReplyRead:
    asked, event = read.asked, ReplyRead()
    typed = str(revealed(read.answer.reply)).strip()
    line, reading = shown_line(run, read.answer), None
    if (understanding := without_reading(asked, line)) is None:
        if reader := await reader_of(run):
            reading = await ask_reader(run, reader, _request(run, read, line), event)
        understanding = (
            with_reading(asked, line, reading) if reading else without_reader(asked, line)
        )
    is_contested = read.answer.contested
    if is_contested:
        understanding = _as_contested(understanding, asked)
    if line != typed:
        _restore_redacted(understanding, line, typed)
    event.given = [[list(path), value] for path, value in understanding.values.items()] or None
    event.doubts = [
        [list(path), list(map(list, readings))] for path, readings in understanding.doubts.items()
    ] or None
    event.verdict = understanding.verdict
    is_slip = not reading and not takes_free_text(asked.question.schema) and _is_short(line)
    # A model is told of a withdrawal or a refusal, with its words, in the call's own result.
    ends_call = event.verdict == "withdraw" or (event.verdict, asked.question.kind) == (
        "no",
        "approve",
    )
    is_message = understanding.aside if understanding or is_contested else not is_slip
    event.aside = read.answer.follow_up is not None and is_message and not ends_call
    return event


def _as_contested(understanding: Understanding, asked: OpenQuestion) -> Understanding:
    """What would answer the question is put to the person again, and the rest is the agent's."""
    agrees_or_refuses = asked.is_yes_or_no and understanding.verdict in ("yes", "no")
    doubted = understanding.in_doubt()
    return replace(doubted, aside=doubted.aside or not (doubted.doubts or agrees_or_refuses))


def _is_short(line: str) -> bool:
    return len(line.split()) < _SHORTEST_REMARK and not is_enquiry(line)


def _request(run: StepHost, read: Read, line: str) -> ReadingRequest:
    asked = read.asked
    question = for_a_reader(asked.question, asked.fields.get(asked.question.path), asked.says_back)
    return ReadingRequest(
        [line],
        replace(question, text=run.secrets.redact_text(question.text)),
        {dotted(path): shown_to_reader(schema) for path, schema in asked.fields.items()},
        wants_verdict=asked.is_yes_or_no,
    )


def _restore_redacted(understanding: Understanding, line: str, typed: str) -> None:
    """The function gets what was typed, as a secret. No such value is ever said back."""

    def is_redacted(value: Any) -> bool:
        return isinstance(value, str) and value in line and value not in typed

    for path, readings in list(understanding.doubts.items()):
        if is_redacted(value := readings[0][0]):
            del understanding.doubts[path]
            if len(line.split()) == 1 and line != MASK:
                understanding.values[path] = value
    for path, value in list(understanding.values.items()):
        if is_redacted(value):
            before, _, after = line.partition(value)
            del understanding.values[path]
            if typed.startswith(before) and typed.endswith(after):
                understanding.values[path] = Secret(typed[len(before) : len(typed) - len(after)])
