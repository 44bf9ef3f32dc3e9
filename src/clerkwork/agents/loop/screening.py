"""Take out of a model's reply what must be neither stored nor run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.pieces import Call, Prompt
from clerkwork.journal.privacy import placeholders
from clerkwork.paths import leaves, map_leaves
from clerkwork.runs.programs import Target
from clerkwork.runs.steps.host import StepHost
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.placeholders import mask_placeholders, originals, respelt_in
from clerkwork.secrets.wrap import MASK, Secret, secrets_in


def without_secrets(reply: Reply, functions: Mapping[str, Target]) -> Reply:
    """A model sees no secret, so what it gives for one is made up, or is a lucky guess."""
    for place, call in enumerate(reply.calls):
        target, given = functions.get(call.name), call.arguments
        if target is None or not (contract := target.contract).shape.loose.holds_secrets:
            continue
        if isinstance(given, str):
            # It is not a JSON object, so there is no telling where a secret is in it.
            kept: Any = MASK
            reply = replace(reply, state=None)
        else:
            offered = SecretTexts(secrets_in(contract.wrap_secrets(given)))
            reply = replace(reply, text=offered.mask(reply.text))
            if any(offered.spans(text) for _, text in leaves(reply.state) if type(text) is str):
                # Providers sign their thinking, so it can be left out but not changed.
                reply = replace(reply, state=None)
            kept = contract.wrap_secrets(contract.without_secrets(given))
        calls = (*reply.calls[:place], replace(call, arguments=kept), *reply.calls[place + 1 :])
        reply = replace(reply, calls=calls)
    return reply


async def without_placeholders(
    run: StepHost, prompt: Prompt, reply: Reply, functions: Mapping[str, Target]
) -> Reply:
    """Each becomes its real value where that is certain. Otherwise a mask has the call refused."""
    known = await run.read(placeholders.known)
    real = _certain_values(run, prompt, known)

    def restored(target: Target, leaf: Any) -> Any:
        if type(leaf) is not str:
            return leaf
        if (hidden := mask_placeholders(leaf, known)) == leaf:
            return MASK if _is_respelt(leaf, known, prompt, target) else leaf
        whole = mask_placeholders(leaf, known, real)
        return hidden if MASK in whole else Secret(whole, leaf)

    def screened(call: Call) -> Call:
        target = functions.get(call.name)
        if target is None or target.speaks_for_a_model or isinstance(call.arguments, str):
            return call
        return replace(call, arguments=map_leaves(call.arguments, partial(restored, target)))

    return replace(reply, calls=tuple(map(screened, reply.calls)))


def _is_respelt(text: str, known: frozenset[str], prompt: Prompt, target: Target) -> bool:
    """`email` stands for `[email]` if the model has seen that, unless the contract offers the word."""
    if not (marks := respelt_in(text, known)):
        return False
    schema = leaves(target.contract.schema)
    if any(value == text and {"enum", "const", "default"} & set(path) for path, value in schema):
        return False
    return any(mask_placeholders(piece.text, marks) != piece.text for piece in prompt.pieces)


def _certain_values(run: StepHost, prompt: Prompt, known: frozenset[str]) -> dict[str, str]:
    """Those of this turn's message whose placeholder the model has seen nowhere else."""
    redact = run.settings.redact
    if not isinstance(redact, placeholders.Redactor) or run.database.sealer.is_keyless:
        return {}
    found = originals(redact.messages.get(run.history.started.seed, ""), redact, known)
    message = str(run.history.started.arguments.get("message"))
    return {
        mark: value
        for mark, value in found.items()
        if mark in message and sum(piece.text.count(mark) for piece in prompt.pieces) == 1
    }
