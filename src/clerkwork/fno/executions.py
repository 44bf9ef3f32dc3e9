"""A call as `fno:Execution`, with typed values and PROV times, and without secrets."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from clerkwork.contracts.values import jsonable
from clerkwork.errors import ClerkworkError
from clerkwork.fno.datatypes import DATATYPES, constant_of, lexical
from clerkwork.fno.model import Constant, Description, Parameter
from clerkwork.fno.rdf.documents import Term
from clerkwork.fno.rdf.vocabulary import RDF, SEQUENCE, STRING, XSD
from clerkwork.fno.rdf.writing import Said, Writer, text
from clerkwork.fno.running import plans
from clerkwork.fno.running.arguments import constant_for
from clerkwork.fno.running.failures import secrets_among
from clerkwork.fno.running.native import Native
from clerkwork.paths import ABSENT
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import MASK, Secret, masked


@dataclass(repr=False)
class Execution:
    """One call. `outcome` is its result, unless it has an `error` or has not `ended`."""

    function: Description
    values: list[Any]
    started: float
    iri: str = field(default_factory=lambda: uuid.uuid4().urn)
    ended: float | None = None
    outcome: Any = ABSENT
    error: ClerkworkError | None = None
    steps: list["Execution"] = field(default_factory=list)

    @property
    def result(self) -> Any:
        """What `execute` would have returned or raised."""
        if self.error:
            raise self.error
        return self.outcome

    def to_rdf(self, format: str = "turtle") -> str:
        secrets = KnownSecrets()
        secrets.learn([secret for call in (self, *self.steps) for secret in call.secrets()])
        writer = _ExecutionWriter(secrets)
        writer.add(self)
        for step in self.steps:
            writer.say(writer.add(step), {"dcterms:isPartOf": self.iri})
        return writer.serialised(format)

    def secrets(self) -> Iterator[Secret]:
        given = zip(self.function.parameters, self.values, strict=True)
        return secrets_among([*given, *self.results()])

    def results(self) -> list[tuple[Parameter, Any]]:
        outputs = self.function.results
        if len(outputs) > 1 and isinstance(self.outcome, Mapping):
            return [(output, self.outcome.get(output.predicate)) for output in outputs]
        return [(output, self.outcome) for output in outputs[:1]]


def recorded(
    function: Description, routine: plans.Routine, values: list[Any], debug: bool, max_depth: int
) -> Execution:
    whole = Execution(function, list(values), time.time())

    def call(native: Native, given: list[Any]) -> Any:
        whole.steps.append(step := Execution(native.description, list(given), time.time()))
        try:
            step.outcome = native.call(given)
        except ClerkworkError as error:
            step.error = error
        step.ended = time.time()
        return step.result

    try:
        caller = Native.call if isinstance(routine, Native) else call
        whole.outcome = plans.execute(routine, values, debug, max_depth, caller)
    except ClerkworkError as error:
        whole.error = error
    whole.ended = time.time()
    return whole


class _ExecutionWriter(Writer):
    def __init__(self, secrets: KnownSecrets) -> None:
        super().__init__()
        self._secrets = secrets

    def add(self, call: Execution) -> str:
        said: Said = {
            "rdf:type": ["fno:Execution", "prov:Activity"],
            "fno:executes": call.function.iri,
            "prov:startedAtTime": _moment(call.started),
            "prov:endedAtTime": None if call.ended is None else _moment(call.ended),
        }
        inputs = zip(call.function.parameters, call.values, strict=True)
        values: dict[str, list[Term]] = {}
        for port, value in (*inputs, *call.results()):
            if port.secret or value is ABSENT:
                continue
            named = [(port.predicate, value)]
            if port.predicate == SEQUENCE and isinstance(value, list):
                named = [(f"{RDF}_{number}", item) for number, item in enumerate(value, 1)]
            for predicate, item in named:
                if term := self._term(item, port):
                    values.setdefault(predicate, []).append(term)
        if call.error:
            kind = getattr(call.error, "type", None)
            thrown = [o.predicate for o in call.function.outputs if o.thrown and o.name == kind]
            for predicate in ("cw:error", *thrown):
                said[predicate] = text(self._secrets.redact_error(str(call.error)))
        return self.say(call.iri, said | values)

    def _term(self, value: Any, port: Parameter | None = None) -> Term | None:
        if value is None or hasattr(value, "get_secret_value"):
            return None
        if isinstance(value, list | tuple):
            return self.listed([self._term(item) or self.blank({}) for item in value])
        constant = constant_of(value) or self._as_json(value)
        if (shown := self._secrets.redact_text(constant.text)) != constant.text or shown == MASK:
            return None if shown == MASK else Constant(shown)
        return _as_declared(constant, port) if port else constant

    def _as_json(self, value: Any) -> Constant:
        try:
            data = masked(jsonable(value))
        except ClerkworkError:
            return Constant(f"a {type(value).__name__}")
        if constant := constant_of(data):
            return constant
        return Constant(
            json.dumps(masked(self._secrets.wrap(data)), ensure_ascii=False), RDF + "JSON"
        )


def _as_declared(constant: Constant, port: Parameter) -> Constant:
    """With the declared type, if the value fits it. Published output types are often wrong."""
    if port.type not in DATATYPES or port.type in (STRING, constant.type) or "Binary" in port.type:
        return constant
    try:
        return Constant(lexical(constant_for(port, constant)), port.type)
    except (ValueError, ArithmeticError):
        return constant


def _moment(at: float) -> Constant:
    return Constant(lexical(datetime.fromtimestamp(at, UTC)), XSD + "dateTime")
