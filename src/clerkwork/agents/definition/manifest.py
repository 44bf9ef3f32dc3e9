"""What a run's agent was made of, and how two such records differ."""

import inspect
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.agents.definition.facts import Fact
from clerkwork.agents.definition.handoffs import Human, Recipient
from clerkwork.agents.definition.skills import Skill
from clerkwork.agents.prompt.prompt_store import digest, recordable
from clerkwork.contracts.contract import Contract
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import records
from clerkwork.runs.programs import Program, Target

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent

CHANGES = "changes"


class Difference(NamedTuple):
    """`name` is empty where the section is one value. `before` or `after` is None if absent."""

    section: str
    name: str
    before: Any
    after: Any


def manifest_of(agent: "Agent") -> dict[str, Any]:
    parts = agent.parts
    pieces = {id: _fact_hash(fact) for id, fact in (parts.instructions | parts.facts).items()}
    pieces |= {f"skill:{name}": _skill_hash(skill) for name, skill in parts.skills.items()}
    contracts = {name: _target_hash(target) for name, target in parts.functions.items()}
    chosen = f"chosen by code {digest(_source(agent.choice))}" if agent.chooses_model else None
    optional = {
        "fallbacks": [_name(model) for model in agent.fallbacks],
        "output": agent.output and _contract_hash(agent.output),
        "retrieval": agent.retrieval is not None and type(agent.retrieval).__name__,
        "memory": agent.memory,
        "guards": {g.name: digest([g.on, g.functions, _source(g.code)]) for g in agent.guards},
        "handoffs": {name: _recipient_hash(each) for name, each in agent.handoffs.items()},
        "embeddings": agent.embeddings and agent.embeddings.name,
        "code": agent.code,
    }
    limits = asdict(agent.limits).items()
    in_force = {key: limit for key, limit in limits if agent.code or not key.startswith("program_")}
    return {
        "agent": agent.name,
        "model": chosen or _name(agent.choice),
        "settings": recordable(agent.settings),
        "limits": {key: limit for key, limit in in_force.items() if limit is not None},
        "recipes": {id: recipe.version for id, recipe in parts.recipes.items()},
        "pieces": pieces,
        "contracts": contracts,
    } | {key: value for key, value in optional.items() if value}


def _recipient_hash(recipient: Recipient) -> str:
    return digest(recipient) if isinstance(recipient, Human) else _target_hash(recipient)


def _name(model: Any) -> str:
    return model if isinstance(model, str) else str(model.name)


def _source(code: Any) -> Any:
    """Text as it is, and a function as its source: what it gives is recorded with each call."""
    if not callable(code):
        return code
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return getattr(code, "__qualname__", type(code).__name__)


def _fact_hash(fact: Fact) -> str:
    return digest([_source(fact.text), _source(fact.when)])


def _skill_hash(skill: Skill) -> str:
    rules = [_source(skill.when), skill.triggers, skill.followers]
    return digest([skill.description, skill.instructions, *(rules if any(rules) else ())])


def _contract_hash(contract: Contract, *more: Any) -> str:
    return digest([contract.to_data(), *more])


def _target_hash(target: Target) -> str:
    if isinstance(target, Program):
        return _contract_hash(target.contract, target.manifest())
    approval = target.policy.approval
    who = approval if isinstance(approval, bool) else [approval.role, _source(approval.when)]
    when = [_source(target.policy.enabled)] if target.policy.enabled else []
    then = [] if isinstance(approval, bool) or not approval.escalate_to else [approval.escalate_to]
    return _contract_hash(target.contract, who, *when, *then)


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[Difference]:
    found = []
    for section in before | after:
        old, new = before.get(section), after.get(section)
        if section == CHANGES or old == new:
            continue
        if section == "guards":
            old, new = old or {}, new or {}
        if isinstance(old, dict) and isinstance(new, dict):
            names = [name for name in old | new if old.get(name) != new.get(name)]
            found += [Difference(section, name, old.get(name), new.get(name)) for name in names]
        else:
            found.append(Difference(section, "", old, new))
    return found


def bring_up_to_date(tx: Transaction, run_id: str, current: dict[str, Any], step: str) -> None:
    """After a deploy, store the new manifest, and add what changed to its `changes`."""
    stored = records.get(tx, records.MANIFEST, run_id)
    if stored is None:
        records.put(tx, run_id, records.MANIFEST, run_id, current)
    elif found := differences(stored, current):
        change = {"step": step, "at": tx.now, "differences": [each._asdict() for each in found]}
        changes = [*stored.get(CHANGES, ()), change]
        records.put(tx, run_id, records.MANIFEST, run_id, current | {CHANGES: changes})
