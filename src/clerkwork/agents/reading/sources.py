"""The step that finds out where the values of a model's calls came from."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from clerkwork.contracts.contract import Contract
from clerkwork.forms.locale import UNKNOWN
from clerkwork.forms.reading.claims import Provenance
from clerkwork.forms.reading.evidence import Evidence
from clerkwork.forms.reading.stated import SourceSearch
from clerkwork.forms.wording.calls import source_in_words
from clerkwork.journal.events import ReadingMade
from clerkwork.paths import dotted
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.questions.reading import ask_reader, reader_of

SOURCES_STEP = "sources"


class TracedCall(NamedTuple):
    contract: Contract
    values: dict[str, Any]
    # Whether an approver or a workflow wants the source of every value, and not only of `Stated` ones.
    in_full: bool


class SourcesStep(Step):
    """Completes with the `confirm` and `sources` of each call. A call that is None needs neither."""

    def __init__(
        self, calls: Sequence[TracedCall | None], gather: Callable[[], Awaitable[Evidence]]
    ) -> None:
        super().__init__(SOURCES_STEP)
        self._calls = calls
        self._gather = gather

    def advance(self) -> None:
        self.run.launch(self, self._trace)

    async def _trace(self) -> None:
        evidence, readings = await self._gather(), list[ReadingMade]()
        found = [
            await self._traced(evidence, call, readings) if call else Provenance(sources={})
            for call in self._calls
        ]
        for reading in readings:
            self.record(reading)
        self.complete(
            [{"confirm": list(map(list, p.confirm)), "sources": p.sources} for p in found]
        )

    async def _traced(
        self, evidence: Evidence, call: TracedCall, readings: list[ReadingMade]
    ) -> Provenance:
        run, reading = self.run, None
        search = SourceSearch(evidence, call.contract, call.values)
        if (request := search.request()) and (reader := await reader_of(run)):
            readings.append(ReadingMade())
            request = replace(
                request, lines=[run.secrets.redact_text(line) for line in request.lines]
            )
            reading = await ask_reader(run, reader, request, readings[-1])
        return search.finish(reading, trace_all=call.in_full)


def stored_provenance(stored: dict[str, Any]) -> Provenance:
    return Provenance(tuple(map(tuple, stored["confirm"])), stored["sources"], is_models_call=True)


def stored_in_words(calls: list[dict[str, Any]]) -> str:
    """What a step found, for a timeline."""
    found = []
    for provenance in map(stored_provenance, calls):
        sources = (provenance.sources or {}).items()
        found += [f"{name} {source_in_words(kind, of, UNKNOWN)}" for name, (kind, of) in sources]
        found += [f"{dotted(path)} not stated" for path in provenance.confirm]
    return "; ".join(found)
