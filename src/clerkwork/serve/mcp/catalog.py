"""The tools on offer: one for each target, and one to go on with a run."""

from typing import Any

from mcp import types

from clerkwork.contracts.contract import Contract
from clerkwork.functions.function import Function
from clerkwork.remote.content import CONTINUE_TOOL_NAME
from clerkwork.runs.programs import Target

CONVERSATION = "conversation"
_CONVERSATION = {
    "type": "string",
    "description": "To go on with a conversation, the id from its last reply. Otherwise leave it out.",
}

CONTINUE = Contract(
    CONTINUE_TOOL_NAME,
    {
        "type": "object",
        "properties": {
            "run": {"type": "string", "description": "The run's id."},
            "question": {"type": "string", "description": "The id of the question to answer."},
            "answers": {"type": "object", "description": "The user's answers, by field name."},
            "cancel": {"type": "boolean", "description": "True to stop the run."},
        },
        "required": ["run"],
        "additionalProperties": False,
    },
    description=(
        "Go on with a call that has not finished: pass on the user's answers, fetch the result, or "
        "cancel it. It takes no approvals and no secrets."
    ),
)
CONTINUE_TOOL = types.Tool(
    name=CONTINUE.name, description=CONTINUE.description, input_schema=CONTINUE.schema
)

INSTRUCTIONS = (
    "Call a tool with the values that you have, and never make one up: the user is asked for "
    f"whatever is missing. If a call has not finished, go on with `{CONTINUE.name}`; calling the "
    "tool again would do its work twice."
)


def takes_conversation(target: Target) -> bool:
    return target.kind == "agent" and CONVERSATION not in target.contract.fields


def tool_for(name: str, target: Target) -> types.Tool:
    """No output schema is declared, since a call that waits has no result to fit it."""
    schema: dict[str, Any] = target.contract.model_schema | {"type": "object"}
    if takes_conversation(target):
        schema["properties"] = schema["properties"] | {CONVERSATION: _CONVERSATION}
    idempotent = isinstance(target, Function) and target.idempotent
    return types.Tool(
        name=name,
        description=target.contract.description or None,
        input_schema=schema,
        annotations=types.ToolAnnotations(idempotent_hint=True) if idempotent else None,
    )
