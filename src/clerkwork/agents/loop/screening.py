"""Take out of a model's reply what must be neither stored nor run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.pieces import Call
from clerkwork.paths import map_leaves
from clerkwork.runs.programs import Target
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.placeholders import mask_placeholders
from clerkwork.secrets.wrap import MASK, secrets_in


def without_secrets(reply: Reply, functions: Mapping[str, Target]) -> Reply:
    """A model sees no secret, so what it gives for one is made up, or is a lucky guess."""
    for place, call in enumerate(reply.calls):
        target, given = functions.get(call.name), call.arguments
        if target is None or not (contract := target.contract).shape.loose.holds_secrets:
            continue
        if isinstance(given, str):
            # It is not a JSON object, so there is no telling where a secret is in it.
            kept: Any = MASK
        else:
            offered = SecretTexts(secrets_in(contract.wrap_secrets(given)))
            reply = replace(reply, text=offered.mask(reply.text))
            kept = contract.wrap_secrets(contract.without_secrets(given))
        calls = (*reply.calls[:place], replace(call, arguments=kept), *reply.calls[place + 1 :])
        reply = replace(reply, calls=calls)
    return reply


def with_placeholders_masked(
    reply: Reply, functions: Mapping[str, Target], placeholders: frozenset[str]
) -> Reply:
    """A call with a mask in it is refused, and so one with a placeholder of `redact` is too."""

    def mask(leaf: Any) -> Any:
        return mask_placeholders(leaf, placeholders) if type(leaf) is str else leaf

    def screened(call: Call) -> Call:
        target = functions.get(call.name)
        if target is None or target.speaks_for_a_model:
            return call
        return replace(call, arguments=map_leaves(call.arguments, mask))

    return replace(reply, calls=tuple(map(screened, reply.calls)))
