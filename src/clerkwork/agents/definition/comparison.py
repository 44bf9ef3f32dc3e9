"""How two runs' agents differed, with the texts behind the hashes where the journal has them."""

import difflib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from clerkwork.agents.definition.manifest import CHANGES, Difference, differences
from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.errors import RunExpired, UsageError
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import get_run

_HASHED = ("pieces", "contracts", "output", "guards")
_NOUNS = {
    "pieces": "piece",
    "contracts": "contract",
    "recipes": "recipe",
    "limits": "limit",
    "guards": "guard",
}


@dataclass(frozen=True)
class AgentChange:
    section: str
    name: str
    before: Any
    after: Any
    summary: str
    diff: list[str]


class _ComparedRun:
    def __init__(self, tx: Transaction, run_id: str) -> None:
        run = get_run(tx, run_id)
        if run.erased:
            raise RunExpired(f"The data of run {run_id} has been erased, its manifest with it.")
        if (manifest := records.get(tx, records.MANIFEST, run_id)) is None:
            raise UsageError(f"Run {run_id} is a {run.kind}, and only an agent's has a manifest.")
        self.id = run_id
        self.manifest: dict[str, Any] = manifest
        self.texts: dict[tuple[str, str], str] = {}
        self.recipes: dict[str, str | None] = {}
        with suppress(RunExpired):
            calls = [call for call in model_calls(tx, run_id) if call.prompt.purpose == "reply"]
            for call in calls[-1:]:
                for piece in [*call.omitted, *call.prompt.pieces]:
                    self.texts["pieces", piece.id] = piece.text
                    self.recipes[piece.id] = piece.origin.recipe
                for tool in call.prompt.tools:
                    schema = json.dumps(tool.schema, indent=1, ensure_ascii=False)
                    self.texts["contracts", tool.name] = f"{tool.description}\n{schema}"


def compared(tx: Transaction, first: str, second: str) -> list[AgentChange]:
    """A run that went through a deploy counts as it ended, and its deploys are listed too."""
    before, after = _ComparedRun(tx, first), _ComparedRun(tx, second)
    found = [_change(each, before, after) for each in differences(before.manifest, after.manifest)]
    for side in (before, after):
        for change in side.manifest.get(CHANGES, ()):
            summary = f"{side.id} {deploy_summary(change)}"
            found.append(AgentChange(CHANGES, side.id, None, change, summary, []))
    return found


def deploy_summary(change: dict[str, Any]) -> str:
    names = ", ".join(each["name"] or each["section"] for each in change["differences"])
    return f"went on after a deploy at step {change['step']}, which changed {names}"


def _change(difference: Difference, before: _ComparedRun, after: _ComparedRun) -> AgentChange:
    section, name, old, new = difference
    subject = f"{_NOUNS.get(section, section)} {name}".strip()
    if section not in _HASHED:
        return AgentChange(*difference, f"{subject}: {_shown(old)} -> {_shown(new)}", [])
    summary = f"{subject}: {'added' if old is None else 'removed' if new is None else 'edited'}"
    recipe = after.recipes.get(name) or before.recipes.get(name) if section == "pieces" else None
    version = after.manifest["recipes"].get(recipe)
    if version and version == before.manifest["recipes"].get(recipe):
        summary += f", though the recipe {recipe} is {version} in both"
    old_text, new_text = (
        side.texts.get((section, name), "").splitlines() for side in (before, after)
    )
    lines = list(difflib.unified_diff(old_text, new_text, lineterm="", n=1))[2:]
    return AgentChange(*difference, summary, [line for line in lines if not line.startswith("@@")])


def _shown(value: Any) -> str:
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
