"""Examine one recorded model call: which pieces, which parts of them, and what was missing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from clerkwork.agents.models.protocol import Model
from clerkwork.agents.prompt.pieces import Piece, Prompt
from clerkwork.explain.report.findings import Culprit, Finding, Report, Suspect, Tally
from clerkwork.explain.search.criteria import Criterion, says
from clerkwork.explain.search.editable_prompt import EditablePrompt, Edits, overlaps, wording
from clerkwork.explain.search.minimal_sets import ENDS, Search, SearchOutcome, Stopped
from clerkwork.explain.search.omitted import batches
from clerkwork.explain.search.parts import Part, TextParts
from clerkwork.explain.search.posterior import Noise
from clerkwork.explain.search.ranking import chances
from clerkwork.explain.search.replays import Cause, Kept, Sample
from clerkwork.explain.sources.probes import Probes

_MOST_BATCHES = 10
_RULED_OUT = 0.005
_MOST_SUSPECTS = 5
_LEAST_SUSPICION = {"inconclusive": 0.01, "not-reproducible": 0.5}
# A reply that was not wrong never counts as wrong, however near it came.
_NEAREST_MISS = 0.9
# A piece that is guilty in many places stays whole, which leaves budget for its chain.
_MOST_TO_NARROW = 80


class Experiment:
    """A search over numbered changes to a prompt. With `mending`, it looks for a right answer."""

    def __init__(
        self,
        examination: "Examination",
        texts: Sequence[str],
        prompt: Callable[[Kept], Prompt],
        *,
        mending: bool = False,
    ) -> None:
        self._examination = examination
        self._prompt = prompt
        self._mending = mending
        self._answers: dict[tuple[Kept, bool], str] = {}
        report = examination.report
        wanted = f"{report.question} {report.wrong}"
        self._hints = overlaps(texts, wanted) if mending else examination.hints(texts)
        noise = Noise() if mending else examination.noise
        self._search = Search(self._probe, self._hints, noise, self._gauge)

    async def run(
        self, stage: str, *, guard: bool = False, ends: float = ENDS, screen: bool = False
    ) -> SearchOutcome:
        self._examination.probes.stage = stage
        outcome = await self._search.run(
            guard=guard, ends=ends, screen=screen, weak=not self._mending
        )
        if not self._mending:
            self._examination.noise = self._search.noise
        return outcome

    async def _probe(self, kept: Kept) -> bool:
        answer, wrong = await self._examination.replay(self._prompt(kept))
        self._answers[kept, wrong] = answer
        return wrong != self._mending

    async def _gauge(self, kept: Kept) -> float:
        answer, wrong, chance = await self._examination.gauge(self._prompt(kept))
        self._answers[kept, wrong] = answer
        return 1.0 if wrong else min(chance, _NEAREST_MISS)

    def chances(self) -> list[float]:
        return chances(self._search.replays.log, self._hints)

    def tally(self, sample: Sample, *, of_cause: bool = False) -> Tally:
        """The answer is of the commoner kind or, `of_cause`, of the kind that the cause gives."""
        wrong, right = sample.count[::-1] if self._mending else sample.count
        shown = not self._mending if of_cause else wrong > right
        return Tally(wrong, wrong + right, self._answers[sample.kept, shown])

    def finding(self, pieces: list[Culprit], cause: Cause) -> Finding:
        with_it = self.tally(cause.with_it, of_cause=True)
        return Finding(pieces, with_it, self.tally(cause.without_it))


class Examination:
    def __init__(
        self, editable: EditablePrompt, model: Model, criterion: Criterion, probes: Probes
    ) -> None:
        call = editable.call
        self.editable = editable
        self.probes = probes
        self.noise = Noise()
        self._call = call
        self._model = model
        self._criterion = criterion
        self.report = Report(
            "inconclusive",
            call.run,
            call.step,
            model.name,
            question=editable.question,
            answer=wording(call.reply.text, call.reply.calls),
            wrong=criterion.description,
            pieces=len(self.editable.removable),
        )

    def hints(self, texts: Sequence[str]) -> list[float]:
        """Texts that hold the wrong words themselves go ahead of those that share others."""
        shared = overlaps(texts, self.report.answer)
        words, lead = self._criterion.words, 2 * sum(shared) + 1
        return [
            hint + lead * bool(words and says(text, words))
            for text, hint in zip(texts, shared, strict=True)
        ]

    async def gauge(self, prompt: Prompt) -> tuple[str, bool, float]:
        """As `replay`, with the chance that the answer had of holding the wrong words."""
        words = self._criterion.words
        reply, chance = await self.probes.gauged(self._call.run, self._model, prompt, words)
        return wording(reply.text, reply.calls), await self._criterion.is_wrong(reply), chance

    async def replay(self, prompt: Prompt) -> tuple[str, bool]:
        reply = await self.probes.reply(self._call.run, self._model, prompt)
        return wording(reply.text, reply.calls), await self._criterion.is_wrong(reply)

    async def run(self, *, thorough: bool = True) -> Report:
        """Unless `thorough`, look neither for missing context nor for an overridden correction."""
        await self._blame(self.editable, self.editable.removable, {}, guard=thorough)
        if thorough and self._call.omitted and self.report.verdict in ("caused", "model"):
            await self._restore()
        return self._with_causes_first()

    async def among_sources(self, summary: str, sources: list[Piece], others: Edits) -> Report:
        """Put a summary's sources in its place, and search them."""
        self.report.pieces = len(sources)
        editable = self.editable.restoring(sources)
        await self._blame(editable, sources, {**others, summary: None}, guard=False)
        return self._with_causes_first()

    def _with_causes_first(self) -> Report:
        report = self.report
        proved = {p.id: Suspect(p.id, p.text, 1.0) for cause in report.causes for p in cause}
        report.ranking = [*proved.values(), *(s for s in report.ranking if s.id not in proved)]
        return report

    async def _blame(
        self, editable: EditablePrompt, pieces: list[Piece], fixed: Edits, *, guard: bool
    ) -> None:
        def edits(kept: Kept) -> Edits:
            return {**fixed, **{p.id: None for n, p in enumerate(pieces) if n not in kept}}

        texts = [wording(piece.text, piece.calls) for piece in pieces]
        experiment = Experiment(self, texts, lambda kept: editable.prompt(edits(kept)))
        outcome = await experiment.run(f"Searching {len(pieces)} pieces", guard=guard)
        report = self.report
        report.verdict = outcome.verdict
        report.tally = experiment.tally(outcome.sample) if outcome.sample else None
        ranked = map(Suspect, [piece.id for piece in pieces], texts, experiment.chances())
        report.ranking = sorted(ranked, key=lambda suspect: -suspect.chance)
        if least := _LEAST_SUSPICION.get(outcome.verdict):
            report.suspects = [s for s in report.ranking[:_MOST_SUSPECTS] if s.chance >= least]
        report.notes += filter(None, [outcome.reason])
        for cause in outcome.causes:
            members = [pieces[number] for number in sorted(cause.pieces)]
            proved = partial(_edited, editable, edits(cause.with_it.kept))
            finding = await self._narrowed(members, proved)
            finding = finding or experiment.finding(list(map(_culprit, members)), cause)
            for number, culprit in zip(sorted(cause.pieces), finding.pieces, strict=True):
                culprit.replaceable = number in cause.replaceable
            report.findings.append(finding)
        report.noise = self.noise.rate

    async def _narrowed(
        self, members: list[Piece], build: Callable[[Edits], Prompt], *, mending: bool = False
    ) -> Finding | None:
        """Search the sentences and fields of a cause's pieces, in the prompt that proved it."""
        texts_alone = [piece for piece in members if not piece.calls and not piece.data]
        cut = {p.id: parts for p in texts_alone if (parts := TextParts(p.text)).parts[1:]}
        units = [(id, number) for id, parts in cut.items() for number in range(len(parts.parts))]
        if not units:
            return None
        replays = count(1)

        def chosen(id: str, numbers: Kept) -> list[int]:
            return [units[n][1] for n in sorted(numbers) if units[n][0] == id]

        def prompt(kept: Kept) -> Prompt:
            if next(replays) > _MOST_TO_NARROW:
                raise Stopped(f"{_MOST_TO_NARROW} replays did not single out a few parts.")
            hidden = frozenset(range(len(units))) - kept
            shortened = {id: parts.without(set(chosen(id, hidden))) for id, parts in cut.items()}
            return build(shortened)

        texts = [parts.text[p.start : p.end] for parts in cut.values() for p in parts.parts]
        experiment = Experiment(self, texts, prompt, mending=mending)
        names = " and ".join(cut)
        outcome = await experiment.run(f"Narrowing {names}", ends=_RULED_OUT)
        if not outcome.causes:
            self.report.notes.append(f"{names} could not be narrowed. {outcome.reason}".strip())
            return None
        guilty = frozenset[int]().union(*(c.pieces - c.replaceable for c in outcome.causes))
        pieces = [_culprit(p, [cut[p.id].parts[n] for n in chosen(p.id, guilty)]) for p in members]
        return experiment.finding(pieces, outcome.causes[-1])

    async def _restore(self) -> None:
        """Look for omitted pieces that mend the answer when they are put back."""
        report = self.report
        waiting = batches(self._call, self._model, f"{report.question} {report.wrong}")
        for batch in waiting[:_MOST_BATCHES]:
            try:
                findings = await self._mended_by(batch)
            except Stopped as stop:
                report.notes.append(f"Omitted pieces were not all tried. {stop}")
                report.verdict = "caused" if report.findings else "inconclusive"
                return
            if findings:
                report.findings[:0] = findings
                report.tally = report.tally if report.verdict == "caused" else None
                report.verdict = "caused"
                return
        if untried := sum(map(len, waiting[_MOST_BATCHES:])):
            report.notes.append(f"The {untried} least likely omitted pieces were not tried.")

    async def _mended_by(self, batch: list[Piece]) -> list[Finding]:
        def prompt(kept: Kept, edits: Edits | None = None) -> Prompt:
            chosen = (batch[number] for number in sorted(kept))
            pieces = [replace(p, text=(edits or {}).get(p.id, p.text) or "") for p in chosen]
            return self.editable.restoring([piece for piece in pieces if piece.text]).prompt({})

        experiment = Experiment(self, [piece.text for piece in batch], prompt, mending=True)
        outcome = await experiment.run(f"Restoring {len(batch)} omitted pieces", screen=True)
        if outcome.reason:
            raise Stopped(outcome.reason)
        findings = []
        for cause in outcome.causes:
            members = [batch[number] for number in sorted(cause.pieces)]
            proved = partial(prompt, cause.with_it.kept)
            narrowed = await self._narrowed(members, proved, mending=True)
            findings.append(narrowed or experiment.finding(list(map(_culprit, members)), cause))
        for piece in (piece for finding in findings for piece in finding.pieces):
            piece.missing = True
        return findings


def _edited(editable: EditablePrompt, fixed: Edits, more: Edits) -> Prompt:
    return editable.prompt({**fixed, **more})


def _culprit(piece: Piece, parts: Sequence[Part] = ()) -> Culprit:
    source = wording(piece.text, piece.calls)
    spans = [(part.start, part.end) for part in parts] or [(0, len(source))]
    return Culprit(
        piece.id,
        piece.kind,
        " ".join(source[start:end] for start, end in spans),
        source,
        spans,
        piece.origin,
        fields=list(dict.fromkeys(part.field for part in parts if part.field)),
    )
