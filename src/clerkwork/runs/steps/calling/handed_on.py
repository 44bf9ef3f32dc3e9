"""Follow a model's values through a workflow, so that `Stated` holds in the calls that it makes.

A workflow's own code is trusted. Only a value that a model supplied, or could have led to, is checked.
"""

import re
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from clerkwork.forms.reading.claims import (
    BY_CODE,
    Provenance,
    all_claims,
    provenance_of,
    stated_claims,
)
from clerkwork.forms.reading.evidence import (
    Claim,
    Evidence,
    Given,
    Item,
    Returned,
    Said,
    Source,
    name_in,
    parts_of,
    words_for,
)
from clerkwork.forms.reading.pointing import same_value
from clerkwork.functions.function import Function
from clerkwork.journal.events import StepCompleted
from clerkwork.journal.step_record import StepRecord
from clerkwork.paths import Path, dotted, value_at
from clerkwork.runs.programs import Target
from clerkwork.runs.steps.host import StepHost
from clerkwork.secrets.wrap import masked

# A value from an older step than these is asked about.
REMEMBERED_STEPS = 200
_NUMERAL = re.compile(r"-?\d+(\.\d+)?")


class HandedOn:
    def __init__(self, run: StepHost) -> None:
        self._run = run
        # Whether any value here is a model's. Until one is, nothing is looked at.
        self._has_models_values = run.history.started.sources is not None
        self._done: deque[tuple[StepRecord, StepCompleted]] = deque(maxlen=REMEMBERED_STEPS)
        self._children: dict[str, Target] = {}

    def note(self, log: StepRecord, outcome: StepCompleted) -> None:
        self._done.append((log, outcome))

    def tracer(self, target: Target, values: dict[str, Any]) -> Callable[[], Provenance] | None:
        """The check is made only when the step needs it, so a replay does not pay for it."""
        tracer = cache(partial(self.check, target, values)) if self._has_models_values else None
        if not isinstance(target, Function):
            self._children[target.name] = target
        self._has_models_values |= target.speaks_for_a_model
        return tracer

    def check(self, target: Target, values: dict[str, Any]) -> Provenance:
        if not self._has_models_values:
            return BY_CODE
        contract, values = target.contract, masked(values)
        stated = stated_claims(contract, values)
        is_shown = not isinstance(target, Function) or target.policy.approval
        if not (stated or is_shown):
            return BY_CODE
        evidence, supplied, made_up = self._gather()
        claims = {claim.path: claim for claim in all_claims(contract, values)} if is_shown else {}
        claims |= {claim.path: claim for each in stated.values() for claim in each}
        sources: dict[Path, Source] = {}
        for path, claim in claims.items():
            if source := evidence.on_record(claim) or evidence.in_words(claim):
                sources[path] = source
            elif not _could_come_from(claim, supplied, made_up):
                sources[path] = Source("code")
        return provenance_of(stated, sources, is_models_call=False)

    def _gather(self) -> tuple[Evidence, list[Any], list[Any]]:
        """The evidence, all that models supplied, and the part of that which has no other source."""
        started, evidence = (
            self._run.history.started,
            Evidence(self._run.history.locale(self._run.settings.locale)),
        )
        supplied, made_up = [], []
        confirmed = next(
            (log for log, _ in self._done if log.kind == "ask" and log.id == "0"), StepRecord()
        )
        for path, value in parts_of(masked(started.arguments)):
            kind, detail = (
                ("code", "")
                if started.sources is None
                else started.sources.get(dotted(path), ("model", ""))
            )
            if kind != "code":
                supplied.append(value)
            if kind == "model" and path not in confirmed.answered_paths:
                made_up.append(value)
            elif kind != "model":
                evidence.add(_vouched_for(path, value, kind, detail, started.at))
        for log, outcome in self._done:
            child = self._children.get(log.name) if log.child and log.kind != "start" else None
            models = (
                []
                if child is None or isinstance(child, Function)
                else child.made_up(outcome.result)
            )
            made_up += models
            evidence.add([] if models else _evidence_in(log, outcome))
        return evidence, [*supplied, *made_up], made_up


def _vouched_for(path: Path, value: Any, kind: str, detail: str, at: float) -> list[Item]:
    if kind == "result":
        return [Returned(detail, {}, {name_in(path): value})]
    said = [Said(value, at)] if isinstance(value, str) else []
    return [Given("", value), Given(name_in(path), value), *said]


def _evidence_in(log: StepRecord, outcome: StepCompleted) -> list[Item]:
    result = masked(outcome.result)
    values = result if log.kind == "ask" else masked(log.values)
    items: list[Item] = []
    for place in log.answered_paths:
        for path, value in parts_of(value_at(values, place), place):
            items += _vouched_for(path, value, "person", "", outcome.at)
    return items if log.kind == "ask" else [*items, Returned(log.name, values, result)]


def _could_come_from(claim: Claim, supplied: list[Any], made_up: list[Any]) -> bool:
    value = claim.value
    if any(same_value(value, each, claim.schema) for each in supplied):
        return True
    if _is_number(value) and any(map(_is_number, made_up)):
        # Code may have turned it into cents, or added a fee.
        return True
    texts = [each for each in made_up if isinstance(each, str) and each.strip()]
    if any(words_for(value, claim.schema, text, alone=False) for text in texts):
        return True
    return isinstance(value, str) and any(text.casefold() in value.casefold() for text in texts)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (
        isinstance(value, str) and bool(_NUMERAL.fullmatch(value))
    )
