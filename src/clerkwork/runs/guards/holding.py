"""Keep a result or a reply, sealed, while its guards run. A crash then repeats no call."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

from pydantic_core import from_json

from clerkwork.journal.encoding import dumps, from_data
from clerkwork.journal.events import StepEnded
from clerkwork.journal.guard_events import OutcomeHeld
from clerkwork.paths import leaves, with_value
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed, secrets_in


class Held(NamedTuple):
    subject: str
    outcome: StepEnded


def sealed(value: Any) -> Secret:
    """All of a value as one secret, which remembers the secrets that were in it."""
    inner = [
        (path, revealed(leaf), leaf.shown, list(leaf.holds))
        for path, leaf in leaves([value])
        if type(leaf) is Secret
    ]
    return Secret(dumps([masked([value]), inner]), MASK, list(secrets_in(value)))


def unsealed(secret: Secret) -> Any:
    wrapper, inner = from_json(secret.value)
    for path, *parts in inner:
        wrapper = with_value(wrapper, tuple(path), Secret(*parts))
    return wrapper[0]


def hold(step: Step, outcome: StepEnded) -> None:
    run, event = step.run, OutcomeHeld(step=step.id, outcome=sealed([outcome.type, outcome.data]))
    run.record(replace(event, outcome=None) if run.database.sealer.is_keyless else event)
    run.history.add(event)
    run.schedule(step)


def held_for(step: Step) -> Held | None:
    holds = step.run.history.held.get(step.id)
    if not holds or holds[-1].outcome is None:
        return None
    outcome = from_data(*unsealed(holds[-1].outcome))
    # A copy, since a decoded event is stored as it was read, whatever is changed in it.
    return Held(str(len(holds)), replace(cast(StepEnded, outcome)))
