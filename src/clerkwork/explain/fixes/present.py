"""A recorded call, with what its agent would put in the prompt now. None of the user's code runs."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.built_in import (
    FINAL_ANSWER,
    FIND_FUNCTIONS,
    FORGET,
    HAND_OFF,
    LOAD_SKILL,
    REMEMBER,
    RUN_CODE,
)
from clerkwork.agents.loop.prefix_builder import fact_piece, offer_of, passage_piece, tool_of
from clerkwork.agents.programs.tool import for_programs
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pending import WITHDRAW_CALL
from clerkwork.agents.prompt.pieces import Piece, Tool
from clerkwork.agents.prompt.prompt_store import recordable
from clerkwork.agents.prompt.retrieval import Documents, query_for
from clerkwork.secrets.redact import Redact, redact_text

_BUILT_IN = {
    FINAL_ANSWER,
    FIND_FUNCTIONS,
    FORGET,
    HAND_OFF,
    LOAD_SKILL,
    REMEMBER,
    RUN_CODE,
    WITHDRAW_CALL,
}


async def as_it_is_now(
    call: RecordedModelCall, agent: Agent, redact: Redact
) -> tuple[RecordedModelCall, list[str]]:
    """The call, and the names of the sources that only code could bring up to date."""
    facts = agent.parts.instructions | agent.parts.facts
    shown = {piece.id: piece for piece in call.prompt.pieces}
    computed = [id for id, fact in facts.items() if callable(fact.text) or fact.when]
    now = {
        id: shown[id] if callable(fact.text) else fact_piece(id, fact, fact.text)
        for id, fact in facts.items()
        if fact.text and (id in shown or id not in computed)
    }
    rest = [
        now.get(piece.id, piece)
        for piece in call.prompt.pieces
        if piece.kind not in ("instructions", "fact", "skill")
        or (piece.id in now and now[piece.id].inline)
    ]
    pieces = [*(p for p in now.values() if not p.inline), *_skills(agent, shown), *rest]
    if agent.retrieval is None:
        pieces = [piece for piece in pieces if piece.kind != "passage"]
    elif isinstance(agent.retrieval, Documents):
        pieces = await asyncio.to_thread(_retrieved, pieces, agent.retrieval, agent, redact)
    else:
        computed.append("retrieval")
    prompt = replace(
        call.prompt,
        pieces=pieces,
        tools=list(_tools(agent, call.prompt.tools)),
        settings=recordable(agent.settings),
        has_inline_context=call.prompt.has_inline_context or any(p.inline for p in pieces),
    )
    # A fallback that gave the wrong answer would give it again.
    fallbacks = [each if isinstance(each, str) else each.name for each in agent.fallbacks]
    model = call.model if agent.chooses_model or call.model in fallbacks else agent.model.name
    return replace(call, prompt=prompt, model=model), computed


def _skills(agent: Agent, shown: dict[str, Piece]) -> Iterator[Piece]:
    """A skill that the model had loaded stays loaded."""
    for name, skill in agent.parts.skills.items():
        if loaded := shown.get(f"skill:{name}"):
            yield replace(loaded, text=skill.instructions)
        elif offer_of(skill).id in shown:
            yield offer_of(skill)


def _retrieved(
    pieces: list[Piece], documents: Documents, agent: Agent, redact: Redact
) -> list[Piece]:
    """The last message is searched for again. Earlier ones keep the passages that are unedited."""
    asked = start = max(at for at, piece in enumerate(pieces) if piece.kind == "message")
    while start and (pieces[start - 1].inline or pieces[start - 1].kind == "passage"):
        start -= 1
    places = [(p.origin.file or "", p.origin.line or 1) for p in pieces if p.kind == "passage"]
    unedited = {redact_text(text, redact) for text in documents.texts_at(places)}
    earlier = [p for p in pieces[:start] if p.kind != "passage" or p.text in unedited]
    query = query_for(pieces[asked].text, pieces[:asked])
    found = [
        passage_piece(passage, redact_text(passage.text, redact))
        for passage in documents.search(query, agent.limits.passages)
    ]
    others = [piece for piece in pieces[start:asked] if piece.kind != "passage"]
    return [*earlier, *others, *(p for p in found if p not in earlier), *pieces[asked:]]


def _tools(agent: Agent, recorded: Sequence[Tool]) -> Iterator[Tool]:
    """A function that a skill, a search or a condition brings is offered only if it was then."""
    offered = {tool.name for tool in recorded}
    for name, function in agent.functions.items():
        varies = agent.parts.skill_of.get(name) or name in agent.conditional
        if name in offered or not (varies or name in agent.searchable):
            yield for_programs(tool_of(function), function) if agent.code else tool_of(function)
    yield from (t for t in recorded if t.name in _BUILT_IN and t.name not in agent.functions)
