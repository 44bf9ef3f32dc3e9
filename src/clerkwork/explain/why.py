"""`why`: from a run's id to a report. It reads recorded calls and asks a model, and runs no function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clerkwork.agents.models.protocol import Model
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.errors import UsageError
from clerkwork.explain.fixes.trial import DEFAULT_REPLAYS, FixTrial, check_pieces
from clerkwork.explain.report.findings import Progress, Report, WhatIf
from clerkwork.explain.search.cause_chain import MOST_HOPS, CauseChain
from clerkwork.explain.search.criteria import Criterion, Judge, Predicate, stated
from clerkwork.explain.search.editable_prompt import delivered, wording
from clerkwork.explain.search.examining import Examination
from clerkwork.explain.search.minimal_sets import Stopped
from clerkwork.explain.sources.probes import Probes
from clerkwork.explain.sources.recorded import JournalReplays, RecordedCalls
from clerkwork.explain.sources.source import CallSource, ReplayCache
from clerkwork.journal.database import Database
from clerkwork.runs.programs import Target
from clerkwork.runs.starting import check_size
from clerkwork.secrets.redact import Redact
from clerkwork.views.guards import interventions

DEFAULT_BUDGET = 200
_MOST_GUARD_NOTES = 20
_UNFIT_JUDGE = (
    "The judge failed a known case, so only the same words counted as the same answer. "
    "Name a stronger judge, or say what is wrong if you have not."
)


async def why(
    database: Database,
    targets: Mapping[str, Target],
    run_id: str,
    wrong: str | Predicate | None = None,
    *,
    model: str | Model | None = None,
    redact: Redact = None,
    **options: Any,
) -> Report:
    """`inquire` into a run of a journal."""
    recorded = RecordedCalls(database, targets, model, redact)
    notes = (await database.read(interventions, run_id))[-_MOST_GUARD_NOTES:]
    return await inquire(recorded, JournalReplays(database), run_id, wrong, notes, **options)


async def inquire(
    recorded: CallSource,
    cache: ReplayCache,
    run_id: str,
    wrong: str | Predicate | None = None,
    notes: Sequence[str] = (),
    *,
    expected: str | None = None,
    wrong_call: str | None = None,
    without: str | Sequence[str] = (),
    rewrite: Mapping[str, str] | None = None,
    current: bool = False,
    replays: int = DEFAULT_REPLAYS,
    budget: int = DEFAULT_BUDGET,
    judge: str | Model | None = None,
    follow: bool = True,
    fresh: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Find the context that caused a wrong answer in a run or its descendants.

    An answer is wrong if it says `wrong` (or meets it, as a predicate), lacks `expected`, and calls
    `wrong_call`, so far as those are given. With none, `judge` says if the last answer has recurred.
    `rewrite` and `current` try a fix in place of the search. `notes` say what guards did in the run.
    """
    without = [without] if isinstance(without, str) else without or ()
    _check(wrong, expected, wrong_call, without, budget)
    _check_fix(rewrite := rewrite or {}, replays, is_alone=not (without and (rewrite or current)))
    calls = await recorded.calls(run_id)
    if not calls:
        problem = f"Run {run_id} has made no model call, so there is no answer to explain."
        raise UsageError(" ".join([problem, *notes]))
    call, criterion = await _last_wrong(calls, wrong, expected, wrong_call)
    replayer = await recorded.model(call)
    probes = Probes(cache, budget, progress, fresh=fresh)
    inquiry = CauseChain(recorded, probes, Judge(recorded.named(judge or replayer), probes))
    criterion = criterion or inquiry.recurrence(call, call.reply)
    probes.announce()
    if without or rewrite or current:
        examination = Examination(await recorded.editable(call), replayer, criterion, probes)
        trial = FixTrial(recorded, call, criterion, probes, examination.report)
        trying = _what_if(examination, without) if without else trial.run(rewrite, current, replays)
        report = await trying
    else:
        report = await inquiry.explain(call, criterion, MOST_HOPS if follow else 0)
    report.notes += notes
    if inquiry.judge.fit is False:
        report.notes.append(_UNFIT_JUDGE)
    if replayer.name != call.model:
        report.notes.append(f"The run used {call.model}, and was replayed on {replayer.name}.")
    report.model_calls, report.failed_calls = probes.calls, probes.failed
    report.reused, report.budget, report.usage = probes.reused, budget, probes.usage
    return report


def _check(
    wrong: object, expected: object, call: object, without: Sequence[object], budget: object
) -> None:
    texts = [("wrong", None if callable(wrong) else wrong), ("expected", expected)]
    for name, text in [*texts, ("wrong_call", call), *(("without", id) for id in without)]:
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise UsageError(f"`{name}` is {text!r:.40}. Give it some text, or leave it out.")
        check_size({name: text})
    if not isinstance(budget, int) or budget < 1:
        raise UsageError(f"`budget` is a number of model calls, 1 or more, not {budget!r:.40}.")


def _check_fix(rewrite: object, replays: object, *, is_alone: bool) -> None:
    if not isinstance(rewrite, Mapping) or not all(isinstance(t, str) for t in rewrite.values()):
        raise UsageError("`rewrite` maps the id of a piece to its new text.")
    check_size(dict(rewrite))
    if not isinstance(replays, int) or replays < 1:
        raise UsageError(f"`replays` is a number, 1 or more, not {replays!r:.40}.")
    if not is_alone:
        raise UsageError("`without` does not go with a fix. Rewrite the piece as no text instead.")


async def _last_wrong(
    calls: list[RecordedModelCall],
    wrong: str | Predicate | None,
    expected: str | None,
    call: str | None,
) -> tuple[RecordedModelCall, Criterion | None]:
    """The wrong reply that is nearest to the end. What replies say goes before what they call."""
    if wrong is None and expected is None and call is None:
        return calls[-1], None
    candidates = calls[-1:] if wrong is None and call is None else calls
    for read_calls in (False, True):
        criterion = stated(wrong, expected, call, read_calls=read_calls)
        for candidate in reversed(candidates):
            reply = candidate.reply
            if (reply.calls if read_calls else delivered(reply)) and await criterion.is_wrong(
                reply
            ):
                return candidate, criterion
    last = " ".join(wording(calls[-1].reply.text, calls[-1].reply.calls).split())
    called = sorted({made.name for candidate in calls for made in candidate.reply.calls})
    raise UsageError(
        f"No answer in this run {criterion.description}. Its last answer was {last[:200]!r}"
        + (f", and it called {', '.join(called) or 'nothing'}." if call else ".")
    )


async def _what_if(examination: Examination, names: Sequence[str]) -> Report:
    editable, report = examination.editable, examination.report
    check_pieces(editable, names, "left out")
    examination.probes.stage = f"Replaying without {', '.join(names)}"
    try:
        answer, wrong = await examination.replay(editable.prompt(dict.fromkeys(names)))
    except Stopped as stop:
        report.notes.append(str(stop))
    else:
        report.what_if = WhatIf(list(names), answer, wrong)
    return report
