"""A run's state as a tool result that a model or a person can read."""

import json
from contextlib import suppress
from typing import Any

from mcp import types
from pydantic import ValidationError

from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.journal.queries.state import RunState
from clerkwork.remote.content import UNFINISHED_META_KEY, has_blocks
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.catalog import CONTINUE, CONVERSATION
from clerkwork.serve.mcp.elicitation_form import ElicitationForm, needs_a_person

RUN_META_KEY = "clerkwork/run"


def _result(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


def refusal(message: str) -> types.CallToolResult:
    return _result(message, is_error=True)


def result_of(state: RunState, caller: Caller) -> types.CallToolResult:
    if state.expired and state.result is None and state.error is None:
        result = refusal(f"Run {state.id} ended as {state.status}, and its data has been erased.")
    elif state.status == "completed":
        result = completed(state.result)
        if state.conversation:
            hint = f'To reply, call again with "{CONVERSATION}": "{state.conversation}".'
            result.content.append(types.TextContent(text=hint))
    elif state.ended:
        how = "failed" if state.status == "failed" else "was cancelled"
        result = refusal(f"Run {state.id} {how}. {state.error or ''}".strip())
    elif state.stalled:
        result = refusal(f"Run {state.id} has stalled. {state.error}")
    else:
        result = _unfinished(state, caller)
    result.meta = {RUN_META_KEY: state.id} | ({} if state.ended else {UNFINISHED_META_KEY: True})
    return result


def completed(value: Any) -> types.CallToolResult:
    if isinstance(value, str):
        return _result(value)
    if has_blocks(value):
        with suppress(ValidationError):
            return types.CallToolResult.model_validate(value)
    # Before revision 2026-07-28, structured content is an object.
    structured = value if isinstance(value, dict) else {"result": value}
    return _result(json.dumps(value, ensure_ascii=False), structured_content=structured)


def _unfinished(state: RunState, caller: Caller) -> types.CallToolResult:
    lines = [f"This call has not finished: run {state.id} is {state.status}."]
    questions = []
    for question in state.questions:
        if question.audience != PERSON:
            # What staff are asked is not the caller's to read.
            role = question.audience.removeprefix(ROLE_PREFIX)
            whom = "the operator" if role == question.audience else f"someone with the role {role}"
            lines.append(f"It waits for {whom}.")
            continue
        shown: dict[str, Any] = {"id": question.id, "kind": question.kind, "text": question.text}
        if needs_a_person(question):
            where = caller.where_to_answer(state.id, question.id)
            lines.append(f"{question.text}\nOnly the user can answer this, {where}. Tell them so.")
        else:
            form = ElicitationForm(question, for_model=True)
            lines.append(_to_pass_on(state.id, question, form))
            shown["schema"] = form.schema
        questions.append(shown)
    if not any("schema" in question for question in questions):
        lines.append(f'For the result, call `{CONTINUE.name}` later with {{"run": "{state.id}"}}.')
    lines.append("Do not repeat the original call.")
    structured = {"run": state.id, "status": state.status, "questions": questions}
    return _result("\n\n".join(lines), structured_content=structured)


def _to_pass_on(run_id: str, question: Question, form: ElicitationForm) -> str:
    asked = "\n".join(f"- {name}: {each.text}" for name, each in form.fields.items())
    call = {"run": run_id, "question": question.id, "answers": dict.fromkeys(form.fields, "...")}
    return f"Ask the user:\n{asked}\nThen call `{CONTINUE.name}` with {json.dumps(call)}."
