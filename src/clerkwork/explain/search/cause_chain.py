"""Follow each cause back to where it came from, examining the model calls on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Call, Piece, call_with_json
from clerkwork.agents.prompt.transcript import call_line
from clerkwork.errors import ClerkworkError
from clerkwork.explain.report.findings import Culprit, Link, Report
from clerkwork.explain.search.criteria import Criterion, Judge, arguments_of
from clerkwork.explain.search.editable_prompt import EditablePrompt
from clerkwork.explain.search.examining import Examination
from clerkwork.explain.sources.probes import Probes
from clerkwork.explain.sources.source import CallSource
from clerkwork.forms.reading.evidence import stands_in
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import StepCompleted
from clerkwork.journal.step_record import StepRecord
from clerkwork.secrets.wrap import masked

MOST_HOPS = 8
_MOST_PROGRAM_CALLS = 5


@dataclass(frozen=True)
class CauseChain:
    """What all the examinations behind one report share."""

    recorded: CallSource
    probes: Probes
    judge: Judge

    async def explain(
        self, call: RecordedModelCall, criterion: Criterion, hops: int, *, thorough: bool = True
    ) -> Report:
        """Examine a call, and up to `hops` calls behind it."""
        editable, model = await self.recorded.editable(call), await self.recorded.model(call)
        report = await Examination(editable, model, criterion, self.probes).run(thorough=thorough)
        await _CallLinks(self, editable, model, criterion, hops).follow(report)
        return report

    def recurrence(self, call: RecordedModelCall, said: Reply) -> Criterion:
        return self.judge.recurrence(call.run, EditablePrompt(call).question, said)


@dataclass(frozen=True)
class _CallLinks:
    """The links that lead back from one examined call."""

    _inquiry: CauseChain
    _editable: EditablePrompt
    _model: Model
    _criterion: Criterion
    _hops: int

    async def follow(self, report: Report) -> None:
        present = [finding for finding in report.findings if not finding.missing]
        for finding in report.findings:
            others = [
                piece.id for other in present if other is not finding for piece in other.pieces
            ]
            for culprit in finding.pieces:
                try:
                    await self._extend(culprit, others)
                except ClerkworkError as error:
                    report.notes.append(f"{culprit.id} cannot be followed further. {error}")

    async def _extend(self, culprit: Culprit, other_causes: list[str]) -> None:
        if culprit.replaceable:
            text = "Another piece would do in its place, so removing it alone mends nothing."
            culprit.chain.append(Link("source", text))
        elif culprit.missing:
            fate = next(p.left_out for p in self._editable.call.omitted if p.id == culprit.id)
            culprit.chain += [
                Link("omitted", f"It was {fate or 'not selected'}."),
                _source(culprit),
            ]
        elif culprit.kind == "result":
            await self._result(culprit)
        elif culprit.kind == "reply":
            await self._reply(culprit)
        elif culprit.kind == "summary" and culprit.origin.sources:
            await self._summary(culprit, other_causes)
        else:
            culprit.chain.append(_source(culprit))

    @property
    def _known(self) -> list[Piece]:
        return [
            *self._editable.call.omitted,
            *self._editable.call.prompt.pieces,
            *self._editable.quoted,
        ]

    async def _result(self, culprit: Culprit) -> None:
        origin, known = culprit.origin, self._known
        # A model may use one id for calls in different turns, so the nearest one is meant.
        place = max(n for n, piece in enumerate(known) if piece.id == culprit.id)
        asked = [(p, c) for p in known[:place] for c in p.calls if c.id == origin.call]
        words = call_with_json(asked[-1][1]) if asked else origin.function
        culprit.chain.append(Link("call", f"It is the result of {words}.", origin.run))
        if made := await self._inquiry.recorded.program_calls(origin):
            culprit.chain += _program_links(made, culprit)
        if origin.child and (calls := await self._inquiry.recorded.calls(origin.child)):
            link = Link("sub-agent", f"That was answered in run {calls[-1].run}.", calls[-1].run)
            culprit.chain.append(link)
            link.report = await self._said(calls[-1], culprit)
            if link.report and link.report.findings:
                return
        if asked:
            await self._arguments(culprit, *asked[-1])

    async def _reply(self, culprit: Culprit) -> None:
        piece = next(piece for piece in self._known if piece.id == culprit.id)
        link = Link("reply", f"The model said it earlier, in run {piece.origin.run}.")
        link.run = piece.origin.run
        culprit.chain.append(link)
        if piece.calls:
            for call in piece.calls:
                await self._arguments(culprit, piece, call)
        elif earlier := await self._maker(piece):
            link.report = await self._said(earlier, culprit)

    async def _arguments(self, culprit: Culprit, reply: Piece, call: Call) -> None:
        """Ask why the model made a call: why with these values, if the person did not give them."""
        if not self._hops or not (earlier := await self._maker(reply)):
            return
        chosen = _not_stated(call, earlier.prompt.pieces)
        echoes = [culprit.text if culprit.kind == "result" else "", self._editable.call.reply.text]
        chosen = {key: value for key, value in chosen.items() if stands_in(value, echoes)} or chosen
        criterion = self._inquiry.recurrence(earlier, Reply(calls=(Call(call.name, chosen),)))
        report = await self._inquiry.explain(
            earlier, criterion, self._hops - 1, thorough=bool(chosen)
        )
        if chosen:
            text = f"The model chose {', '.join(chosen)}, which the person did not give."
            culprit.chain.append(Link("argument", text, earlier.run, report))
        elif report.verdict != "model":
            culprit.chain.append(Link("reply", "The model chose to call it.", earlier.run, report))

    async def _maker(self, reply: Piece) -> RecordedModelCall | None:
        run, step = reply.origin.run, reply.origin.step
        calls = await self._inquiry.recorded.calls(run) if run else []
        return next((call for call in calls if (call.run, call.step) == (run, step)), None)

    async def _said(self, call: RecordedModelCall, culprit: Culprit) -> Report | None:
        """Ask why an earlier call said the guilty words."""
        if not self._hops:
            return None
        criterion = self._criterion
        if not (criterion.free and await criterion.is_wrong(call.reply)):
            claim = culprit.text.strip('"')
            said = Reply(claim) if claim in call.reply.text else call.reply
            criterion = self._inquiry.recurrence(call, said)
        return await self._inquiry.explain(call, criterion, self._hops - 1)

    async def _summary(self, culprit: Culprit, other_causes: list[str]) -> None:
        ids = culprit.origin.sources
        named = ", ".join(ids[:6]) + (f" and {len(ids) - 6} more" if ids[6:] else "")
        link = Link("summary", f"It is a summary of {named}.", culprit.origin.run)
        culprit.chain.append(link)
        wanted = set(ids)
        sources = [
            p for p in self._editable.call.omitted if p.id in wanted and p.left_out == "compacted"
        ]
        if not sources or not self._hops:
            return
        examination = Examination(
            self._editable, self._model, self._criterion, self._inquiry.probes
        )
        report = await examination.among_sources(culprit.id, sources, dict.fromkeys(other_causes))
        if report.verdict == "not-reproducible":
            link.text += f" The fault is its own: {report.tally} with those in its place."
        else:
            link.report = report
            await replace(self, _hops=self._hops - 1).follow(report)


def _not_stated(call: Call, pieces: Iterable[Piece]) -> dict[str, Any]:
    said = [piece.text for piece in pieces if piece.kind == "message"]
    return {key: value for key, value in arguments_of(call).items() if not stands_in(value, said)}


def _program_links(made: list[StepRecord], culprit: Culprit) -> list[Link]:
    """The calls whose results hold the guilty words or, if the program worked those out, any."""
    lines = [call_line(log) for log in made]
    words = culprit.text.strip('" ')
    telling = [
        line
        for line, log in zip(lines, made, strict=True)
        if (done := log.latest(StepCompleted)) and words in dumps(masked(done.result))
    ] or lines
    shown = telling[:_MOST_PROGRAM_CALLS]
    links = [Link("call", f"The program called {line}", culprit.origin.run) for line in shown]
    if others := len(lines) - len(shown):
        links.append(Link("call", f"Its other calls, {others} in all, are in the run's timeline."))
    return links


def _source(culprit: Culprit) -> Link:
    origin = culprit.origin
    words = [culprit.name]
    if origin.file:
        lines = culprit.source.count("\n", 0, culprit.spans[0][0])
        words.append(f"from {origin.file}" + (f":{origin.line + lines}" if origin.line else ""))
    if origin.recipe:
        words.append(f"in the recipe {origin.recipe}")
    if origin.run:
        words.append(f"in run {origin.run}")
    return Link("source", f"It is {', '.join(words)}.", origin.run)
