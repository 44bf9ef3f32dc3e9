"""`cw.why`: from another framework's trace to a report, with no journal or folder."""

from pathlib import Path
from typing import Any

from clerkwork.agents.models.protocol import Model
from clerkwork.errors import UsageError
from clerkwork.explain.report.findings import Report
from clerkwork.explain.search.criteria import Predicate
from clerkwork.explain.traces.loading import load_trace
from clerkwork.explain.traces.masking import TraceMask
from clerkwork.explain.traces.replay_file import ReplayFile
from clerkwork.explain.traces.traced_calls import TracedCalls
from clerkwork.explain.why import inquire
from clerkwork.secrets.redact import Redact

_NOT_KEPT = "To go on without paying again, keep a trace's replays with `cache=` or `--cache FILE`."
_QUESTION_STAYS = (
    "The question was never left out. If it is not as shown, or holds context too, "
    "name its words with `question=` or `--question`."
)


async def why(
    trace: Any,
    wrong: str | Predicate | None = None,
    *,
    expected: str | None = None,
    model: str | Model | None = None,
    question: str | None = None,
    cache: str | Path | None = None,
    redact: Redact = None,
    **options: Any,
) -> Report:
    """Find the context that caused a wrong answer in a trace. No function is executed.

    `trace` is a path, a request whose last message is the reply, a framework's messages, or
    OpenTelemetry spans. `question` is the text that is never left out, and `cache` is a file that
    keeps the replays. The other options are those of `Clerk.why`.
    """
    name, exchanges = load_trace(trace)
    mask = TraceMask(exchanges, redact)
    exchanges = list(map(mask.exchange, exchanges))
    # These may quote a secret, which the trace no longer has.
    wrong, expected, question = (_masked(mask, text) for text in (wrong, expected, question))
    if question is not None:
        texts = (m.text for e in exchanges for m in e.messages if m.role == "message")
        if not (question := str(question).strip()) or not any(question in text for text in texts):
            raise UsageError("No message of the person's has `question` in it. Copy it exactly.")
    calls = TracedCalls(name, exchanges, model, question)
    replays = ReplayFile(Path(cache) if cache else None)
    report = await inquire(calls, replays, name, wrong, expected=expected, **options)
    report.notes += calls.differences(report.step)
    if report.verdict == "model" and not question:
        report.notes.append(_QUESTION_STAYS)
    if not cache and report.model_calls >= report.budget:
        report.notes.append(_NOT_KEPT)
    return report


def _masked(mask: TraceMask, given: Any) -> Any:
    return mask.text(given) if isinstance(given, str) else given
