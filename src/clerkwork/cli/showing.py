"""A run's timeline and prompts, for a terminal or as JSON."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clerkwork.agents.definition.comparison import deploy_summary
from clerkwork.agents.definition.manifest import CHANGES
from clerkwork.agents.prompt.model_calls import RecordedModelCall, model_calls
from clerkwork.agents.prompt.pieces import Piece, Pieces, call_with_json
from clerkwork.cli.driving import continuation
from clerkwork.cli.terminal import local_time, say
from clerkwork.errors import RunExpired
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.state import RunState
from clerkwork.views.prompts import piece_as_json
from clerkwork.views.timeline import Timeline, TimelineEntry

_LONGEST_LINE = 160
_MOST_CODE_LINES = 30
_MOST_PIECES = 30


@dataclass(frozen=True)
class PromptSummary:
    """How a model call's prompt differs from the one before it."""

    call: RecordedModelCall
    added: Sequence[Piece]
    dropped: Sequence[str]
    # The names of the tools, if they changed.
    tools: Sequence[str] | None

    def to_json(self) -> dict[str, Any]:
        call = self.call
        head = {"run": call.run, "step": call.step, "model": call.model, "tools": self.tools}
        return head | {"added": [piece_as_json(p) for p in self.added], "dropped": self.dropped}


def summaries_in(tx: Transaction, line: Timeline) -> dict[tuple[str, str], PromptSummary]:
    summaries = {}
    for run in [line, *(entry.child for _, _, entry in line.walk() if entry.child)]:
        before = None
        with suppress(RunExpired):
            for call in model_calls(tx, run.id):
                summaries[run.id, call.step] = _summary(call, before)
                before = call if call.prompt.purpose == "reply" else before
    return summaries


def _summary(call: RecordedModelCall, before: RecordedModelCall | None) -> PromptSummary:
    now, then = call.prompt.pieces, before.prompt.pieces if before else ()
    same_tools = before is not None and before.prompt.tools == call.prompt.tools
    tools = None if same_tools else [tool.name for tool in call.prompt.tools]
    if isinstance(now, Pieces) and now.extends(then):
        return PromptSummary(call, now[len(then) :], [], tools)
    if call.prompt.purpose == "summary":
        return PromptSummary(call, now, [], None)
    seen, ids = {(piece.id, piece.text) for piece in then}, {piece.id for piece in now}
    added = [piece for piece in now if (piece.id, piece.text) not in seen]
    return PromptSummary(call, added, [piece.id for piece in then if piece.id not in ids], tools)


def _label(piece: Piece) -> str:
    origin = piece.origin
    file = origin.file and (f"{origin.file}:{origin.line}" if origin.line else origin.file)
    details = [file if file and file not in piece.id else None, origin.function]
    details.append(origin.recipe and f"recipe {origin.recipe}")
    return f"{piece.id} ({', '.join(filter(None, details))})" if any(details) else piece.id


def _body(piece: Piece) -> str:
    calls = [call_with_json(call) for call in piece.calls]
    return "\n".join(filter(None, [piece.shown, *calls]))


def print_prompt(call: RecordedModelCall) -> None:
    settings = f"  {dumps(call.prompt.settings)}" if call.prompt.settings else ""
    say(f"{call.run}  step {call.step}  {call.model}{settings}", "bold")
    for tool in call.prompt.tools:
        say(f"\n[tool {tool.name}]", "cyan")
        say(f"{tool.description}\n{dumps(tool.schema)}".strip())
    for piece in call.prompt.pieces:
        say(f"\n[{_label(piece)}]", "cyan")
        say(_body(piece))
    if call.omitted:
        say("\nNot shown to the model:", "bold")
    for piece in call.omitted:
        say(f"  {_label(piece)}: {piece.left_out}", "dim")


class _Printer:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.indent = ""

    def __call__(self, lead: str, text: str = "", style: str | None = None) -> None:
        # Indenting every line keeps text from passing for a step of the timeline.
        text = (
            text.replace("\n", f"\n{self.indent}{' ' * 8}| ")
            if self.full
            else " ".join(text.split())
        )
        if not self.full and len(text) > _LONGEST_LINE:
            text = f"{text[:_LONGEST_LINE]}..."
        say(f"{self.indent}{lead}{text}".rstrip(), style)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def _joined(*parts: object) -> str:
    return "  ".join(filter(None, map(str, parts)))


def print_timeline(
    state: RunState, line: Timeline, summaries: dict[tuple[str, str], PromptSummary], *, full: bool
) -> None:
    show, manifest = _Printer(full), state.manifest or {}
    say(_joined(line.id, line.name, line.status, _duration(line.seconds), line.usage), "bold")
    recipes = ", ".join(f"{id} {version}" for id, version in manifest.get("recipes", {}).items())
    about = {"Conversation": state.conversation, "For": state.principal, "Recipes": recipes}
    about = {"Started": local_time(line.started), "Parent": state.parent or ""} | about
    say(_joined(*(f"{name}: {value}" for name, value in about.items() if value)), "dim")
    if line.erased:
        say("Its data has been erased.", "yellow")
    elif line.arguments:
        show("Input: ", dumps(line.arguments))
    for change in manifest.get(CHANGES, ()):
        say(f"It {deploy_summary(change)}.", "yellow")
    say()
    for depth, run, entry in line.walk():
        show.indent = " " * 4 * depth
        _print_entry(show, entry, summaries.get((run.id, entry.step)))
    show.indent = ""
    if state.status == "completed" and not line.erased:
        show("\nResult: ", state.result if isinstance(state.result, str) else dumps(state.result))
    if state.error:
        say(f"\nError: {state.error}", "red")
    for question in state.questions:
        say(f"Open ({question.id}): {question.text}", "yellow")
    if state.status == "running":
        say(f"If its process has died, resume it: {continuation('answer', line.id)}", "dim")
    if summaries and not full:
        say(f"A whole prompt: {continuation('show', line.id, '--prompt', 'STEP')}", "dim")


def _print_entry(show: _Printer, entry: TimelineEntry, summary: PromptSummary | None) -> None:
    status = "" if entry.status == "completed" else entry.status
    details = _joined(
        status, _duration(entry.seconds), entry.usage, entry.child.id if entry.child else ""
    )
    lead, pad = f"{entry.step:<7} ", " " * 8
    title = " ".join(entry.title.split())
    title = title if show.full or len(title) <= _LONGEST_LINE else f"{title[:_LONGEST_LINE]}..."
    say(f"{show.indent}{lead}{_joined(title, details and f'[{details}]')}", "bold")
    if summary:
        _print_sight(show, summary, pad)
    lines = entry.code.splitlines()
    for number, line in enumerate(lines if show.full else lines[:_MOST_CODE_LINES], 1):
        say(f"{show.indent}{pad}{number:>3} | {line if show.full else line[:_LONGEST_LINE]}", "dim")
    if not show.full and len(lines) > _MOST_CODE_LINES:
        show(f"{pad}and {len(lines) - _MOST_CODE_LINES} more lines", "", "dim")
    for note in entry.notes:
        show(f"{pad}{note.kind}{f' by {note.by}' if note.by else ''}: ", note.text, "yellow")
    if entry.outcome:
        word = "error" if entry.error else "said" if entry.kind in ("model", "summary") else "gave"
        show(f"{pad}{word}: ", entry.outcome, "red" if entry.error else None)


def _print_sight(show: _Printer, summary: PromptSummary, pad: str) -> None:
    if summary.tools:
        show(f"{pad}tools: ", ", ".join(summary.tools), "dim")
    if summary.dropped:
        show(f"{pad}no longer saw: ", ", ".join(summary.dropped), "dim")
    # The run's own replies and results stand just above, in the timeline itself.
    own = [p.id for p in summary.added if p.origin.run == summary.call.run and p.origin.step]
    others = [piece for piece in summary.added if piece.id not in own]
    if not show.full and len(others) > _MOST_PIECES:
        half = _MOST_PIECES // 2
        show(f"{pad}saw {len(others)} pieces; the first and last {half}:", "", "dim")
        others = others[:half] + others[-half:]
    for piece in others:
        show(f"{pad}saw {_label(piece)}: ", _body(piece), "dim")
    if own:
        show(f"{pad}saw ", ", ".join(own), "dim")
