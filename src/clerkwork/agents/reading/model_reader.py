"""A reader that asks a language model. The prompt is short, and plain enough for a small one."""

import asyncio
import inspect
import json
from collections.abc import Mapping
from typing import Any

from clerkwork.agents.models import retries, timeouts
from clerkwork.agents.models.protocol import Model, ModelUnavailable, Reply
from clerkwork.agents.models.resolving import is_library_model, resolve_model
from clerkwork.agents.prompt.pieces import Piece, Prompt
from clerkwork.agents.reading.examples import INSTRUCTIONS, LANGUAGE, VERDICT, examples_for
from clerkwork.errors import ContractError, ModelError
from clerkwork.forms.languages import languages
from clerkwork.forms.parsing.expressions import expressions_in, is_converted
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.reading.pointing import Schema, is_choice, spans_of, without_preposition
from clerkwork.forms.reading.protocol import Reader, Reading, ReadingRequest
from clerkwork.forms.verdicts import Verdict, clauses, has, is_enquiry, is_yes_and_enquiry
from clerkwork.paths import dotted

_VERDICTS: dict[str, Verdict] = {"yes": "yes", "no": "no", "withdraw": "withdraw"}
# Of an agent's own settings, these say how to reach its model. The rest would shape its replies.
_CONNECTION_SETTINGS = ("extra_headers", "timeout", "service_tier", *timeouts.DEFAULTS)
# Someone is waiting, so a failed request is repeated only quickly.
_RETRIES, _LONGEST_PAUSE = 2, 3.0
_MOST_CHOICES, _LONGEST_DESCRIPTION = 30, 150


class ModelReader:
    def __init__(self, model: str | Model, settings: Mapping[str, Any] | None = None) -> None:
        self._model = model
        # Reasoning models count their thinking against `max_tokens`.
        self._settings = connection_settings(settings or {}) | {
            "temperature": 0,
            "max_tokens": 2000,
        }

    async def read(self, request: ReadingRequest) -> Reading:
        if isinstance(self._model, str):
            self._model = await asyncio.to_thread(resolve_model, self._model)
        prompt = Prompt(_pieces(request), settings=self._settings)
        for so_far in range(_RETRIES):
            try:
                return _reading(request, await self._model.reply(prompt))
            except ModelUnavailable as error:
                await asyncio.sleep(
                    min(retries.wait_before_retry(error, so_far) or 0, _LONGEST_PAUSE)
                )
        return _reading(request, await self._model.reply(prompt))


def connection_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in _CONNECTION_SETTINGS}


def as_reader(reader: Any) -> Reader:
    """A reader, from itself, a model, or a model's name."""
    if isinstance(reader, type):
        raise ContractError(f"`reader` takes an instance. Write `{reader.__name__}()`.")
    if hasattr(reader, "read"):
        if inspect.isroutine(reader.read) and not inspect.iscoroutinefunction(reader.read):
            raise ContractError("A reader's `read` must be an `async def`.")
        return reader  # type: ignore[no-any-return]
    if is_library_model(reader):
        return ModelReader(resolve_model(reader))
    if (isinstance(reader, str) and reader) or hasattr(reader, "reply"):
        return ModelReader(reader)
    raise ContractError(
        "`reader` is a model such as 'openai:gpt-6.1-sol', an object with `async def "
        f"read(request)`, or False for none, not {reader!r}."
    )


def default_reader(model: Model, settings: Mapping[str, Any]) -> Reader | None:
    """A scripted or custom model would not expect a reader's prompt."""
    return ModelReader(model, settings) if getattr(model, "from_provider", False) else None


def _pieces(request: ReadingRequest) -> list[Piece]:
    pieces = [Piece("instructions", "instructions", INSTRUCTIONS)]
    for number, (example, answer) in enumerate(examples_for(request)):
        pieces.append(Piece(f"example:{number}", "message", _task(example)))
        pieces.append(Piece(f"answer:{number}", "reply", json.dumps(answer, ensure_ascii=False)))
    return [*pieces, Piece("message", "message", _task(request))]


def _task(request: ReadingRequest) -> str:
    lines = [f"Field {_described(name, schema)}" for name, schema in request.fields.items()]
    if question := request.question:
        # What follows the question itself is the field's description, and examples that get copied.
        lines.append(f"Clerk: {' '.join(''.join(question.text.partition('?')[:2]).split())}")
    elif request.wants_verdict:
        lines.append(
            "Clerk: Shall I go on?" if request.fields else "Clerk: Your request is waiting."
        )
    return "\n".join([*lines, *(f"Customer: {' '.join(line.split())}" for line in request.lines)])


def _described(name: str, schema: Schema) -> str:
    choices = (schema.get("items") or schema).get("enum") or ()
    first: Schema = next(iter(schema.get("anyOf", ())), schema)
    kind = str(first.get("format") or first.get("type") or "text")
    if schema.get("type") == "boolean":
        kind = "true or false"
    elif choices:
        kind = " or ".join(map(shown, choices[:_MOST_CHOICES]))
    about = " ".join(schema.get("description", "").split())[:_LONGEST_DESCRIPTION]
    kind = {"string": "text", "integer": "number", "array": "list"}.get(kind, kind)
    return f"{name} ({kind.removesuffix('-local')})" + (f": {about}" if about else "")


def _reading(request: ReadingRequest, reply: Reply) -> Reading:
    try:
        found, _ = json.JSONDecoder().raw_decode(reply.text[reply.text.index("{") :])
    except ValueError:
        raise ModelError("The reader's model did not reply with a JSON object.") from None
    words, values = dict[str, str](), dict[str, Any]()
    for name in request.fields.keys() & found.keys():
        said, value = _words_and_value(request, name, found[name])
        words |= {name: said} if said else {}
        values |= {} if value is None else {name: value}
    line = request.lines[-1]
    verdict = _VERDICTS.get(str(found.get(VERDICT)).casefold())
    asks = is_enquiry(line) and not any(
        spans_of(said, _questions_in(line)) for said in words.values()
    )
    language = found.get(LANGUAGE)
    if verdict == "yes" and not _has_a_word_of_assent(line, language):
        verdict = None
    elif verdict is None and request.wants_verdict and is_yes_and_enquiry(line):
        # A small model sees only the question.
        verdict = "yes"
    tokens = reply.input_tokens, reply.output_tokens
    return Reading(words, values, verdict, asks, language, *tokens, reply.cost)


def _has_a_word_of_assent(line: str, language: Any) -> bool:
    """A small model hears a yes in any remark. It is believed where we do not know the language."""
    is_known = not language or str(language).casefold()[:2] in languages()
    return not is_known or has("yes", line) or has("assent", line)


def _questions_in(line: str) -> str:
    return " ".join(clause for clause, asking in clauses(line) if asking)


def _words_and_value(request: ReadingRequest, name: str, given: Any) -> tuple[str, Any]:
    """A model may give a field's words, its value, or both."""
    schema = request.fields[name]
    if isinstance(given, dict):
        return str(given.get("words") or ""), given.get("value")
    said = shown(given) if isinstance(given, str | int | float) else ""
    in_lines = any(spans_of(said, line, whole=False) for line in request.lines)
    is_asked = request.question is not None and dotted(request.question.path) == name
    if is_choice(schema):
        # Only the field that was asked for may be given with no words to show for it.
        return ("" if is_asked and not in_lines else said), given
    if is_converted(schema) and not in_lines:
        # Small models work the value out for themselves, and get it wrong. Its words are what count.
        line = request.lines[-1]
        found = expressions_in(line, schema) if len(request.lines) == 1 and said else []
        is_plain = len(found) == 1 and (is_asked or not isinstance(given, int | float))
        return (line[found[0].start : found[0].end], None) if is_plain else ("", given)
    return without_preposition(said), None
