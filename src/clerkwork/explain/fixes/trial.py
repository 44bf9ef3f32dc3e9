"""Replay a call as it was and with a change, and count the wrong answers of each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice

from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Prompt
from clerkwork.errors import NotFound
from clerkwork.explain.report.findings import Report, Tally, Trial
from clerkwork.explain.search.criteria import Criterion
from clerkwork.explain.search.editable_prompt import EditablePrompt, delivered, wording
from clerkwork.explain.search.minimal_sets import Stopped
from clerkwork.explain.search.posterior import Count, fluke_chance
from clerkwork.explain.sources.probes import Probes
from clerkwork.explain.sources.source import CallSource
from clerkwork.suggestions import suggestion

DEFAULT_REPLAYS = 10
_FLUKE = 0.05


@dataclass
class _Variant:
    """One prompt on one model, and its replays with whether each was wrong."""

    model: Model
    prompt: Prompt
    replays: list[tuple[Reply, bool]] = field(default_factory=list)

    @property
    def count(self) -> Count:
        wrong = sum(is_wrong for _, is_wrong in self.replays)
        return Count(wrong, len(self.replays) - wrong)

    @property
    def tally(self) -> Tally:
        """Its sample is a wrong answer if there was one."""
        reply, _ = max(self.replays, key=lambda replay: replay[1])
        return Tally(self.count.wrong, len(self.replays), wording(reply.text, reply.calls))


def check_pieces(editable: EditablePrompt, names: Iterable[str], change: str) -> None:
    ids = [piece.id for piece in editable.removable]
    for name in names:
        if name not in ids:
            hint = suggestion(name, ids, most=8)
            raise NotFound(f"The prompt has no piece {name!r:.80} that can be {change}. {hint}")


@dataclass(frozen=True)
class FixTrial:
    source: CallSource
    call: RecordedModelCall
    criterion: Criterion
    probes: Probes
    report: Report

    async def run(self, rewrite: Mapping[str, str], current: bool, replays: int) -> Report:
        """`current` reads the agent again. A piece that is rewritten as no text is left out."""
        report, changed = self.report, self.call
        changes = [f"{', '.join(rewrite)} rewritten"] if rewrite else []
        if current:
            changed, computed = await self.source.present(self.call)
            changes.insert(0, "the agent as it is now")
            if computed:
                report.notes.append(
                    f"The code behind these was not run again: {', '.join(computed)}."
                )
        editable = await self.source.editable(changed)
        check_pieces(editable, rewrite, "rewritten")
        edits = {id: text if text.strip() else None for id, text in rewrite.items()}
        before = _Variant(await self.source.model(self.call), self.call.prompt)
        after = _Variant(await self.source.model(changed), editable.prompt(edits))
        if (before.model.name, before.prompt.text) == (after.model.name, after.prompt.text):
            report.notes.append("The model and the text of the prompt are the same as before.")
        await self._compare(f"with {' and '.join(changes)}", before, after, replays)
        return report

    async def _compare(self, change: str, before: _Variant, after: _Variant, replays: int) -> None:
        report = self.report
        self.probes.stage = f"Replaying {change}"
        try:
            # In turn, so that a budget which runs out leaves a fair comparison.
            for variant in islice(cycle([before, after]), 2 * replays):
                reply = await self.probes.reply(report.run, variant.model, variant.prompt)
                variant.replays.append((reply, await self.criterion.is_wrong(reply)))
        except Stopped as stop:
            report.notes.append(str(stop))
        if after.replays:
            report.trial = Trial(change, before.tally, after.tally)
            self._judge(before, after)

    def _judge(self, before: _Variant, after: _Variant) -> None:
        report = self.report
        unanswered = sum(not delivered(reply) for reply, _ in after.replays)
        if after.count.wrong:
            report.verdict = "still-wrong"
        elif not before.count.wrong:
            report.verdict = "not-reproducible"
        elif unanswered and not self.call.reply.calls:
            report.notes.append(
                f"{unanswered} replays called a function and gave no answer yet. "
                "An eval case tries the whole run."
            )
        elif fluke_chance(before.count, after.count) <= _FLUKE:
            report.verdict = "mended"
        else:
            report.notes.append("That difference could be chance. Ask for more `replays`.")
