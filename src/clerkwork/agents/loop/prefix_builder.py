"""Gather what a prompt begins with: instructions, facts, skills, passages, memory and tools."""

import inspect
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from clerkwork.agents.definition.built_in import (
    FINAL_ANSWER,
    FIND_FUNCTIONS,
    FORGET,
    LOAD_SKILL,
    MESSAGE,
    REMEMBER,
)
from clerkwork.agents.definition.facts import Fact
from clerkwork.agents.definition.skills import Skill, on_offer
from clerkwork.agents.programs.tool import RUN_CODE_TOOL, for_programs
from clerkwork.agents.prompt import memory
from clerkwork.agents.prompt.carried import (
    MOST_CARRIED,
    MOST_CARRIED_BYTES,
    Carried,
    in_view,
    not_yet_shown,
)
from clerkwork.agents.prompt.history import LastPrefix
from clerkwork.agents.prompt.loaded import Loaded
from clerkwork.agents.prompt.pending import WITHDRAW_CALL
from clerkwork.agents.prompt.pieces import Origin, Piece, PieceKind, Tool, size_of
from clerkwork.agents.prompt.prompt_store import PrefixReader, PromptPrefix
from clerkwork.agents.prompt.retrieval import Documents, Passage, query_for
from clerkwork.errors import CallFailed, RunExpired
from clerkwork.functions.calling import CallContext
from clerkwork.runs.programs import Target
from clerkwork.runs.steps.host import StepHost

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent


def _takes(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {name: schema}, "required": [name]}


_NOTE = _takes("note", {"type": "string"})
_WITHDRAW_TOOL = Tool(
    WITHDRAW_CALL,
    "Call off a call that is still pending, when the person no longer wants it as it is.",
    {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "Its id, if several are pending."}},
    },
)
_FIND_TOOL = Tool(
    FIND_FUNCTIONS,
    "You have many more functions than are shown. Search them, and you can call those that match. "
    "Search before you say that something cannot be done, and once for each thing to be done.",
    _takes("query", {"type": "string", "description": "What is to be done, in a few words."}),
)
_MEMORY_TOOLS = (
    Tool(REMEMBER, "Keep a short note about this person for later conversations.", _NOTE),
    Tool(FORGET, "Drop a note that is no longer true. Give its exact words.", _NOTE),
)


class PrefixBuilder:
    """An agent's sources, as one run finds them when a worker takes it up."""

    def __init__(self, agent: "Agent", run: StepHost) -> None:
        self._agent = agent
        self._run = run
        self._shown: list[Piece] = []
        self._omitted: list[Piece] = []
        self._carried: list[Carried] = []
        self._prefixes = agent.prefixes
        self.memory_scope = (
            memory.scope_of(agent.name, run.principal.id) if agent.memory and run.principal else ""
        )

    async def compute(self, what: str, code: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code with the `CallContext`. A `def` may block, so it gets a thread."""
        run = self._run
        arguments = (*arguments, CallContext(run.settings.deps, run.principal, run_id=run.id))
        try:
            if inspect.iscoroutinefunction(code):
                result = code(*arguments)
            else:
                result = await run.in_thread(copy_context().run, code, *arguments)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            await run.learn_secrets()
            failure = run.describe(error)
            raise CallFailed(f"{what} failed. {failure.message}", failure.type) from None
        await run.learn_secrets()
        return result

    async def gather(self, message: str, talk: Sequence[Piece]) -> None:
        agent = self._agent
        if agent.prefixes:
            return
        self._shown, self._omitted = [], []
        facts = agent.parts.instructions | agent.parts.facts
        varies = any(callable(fact.text) or fact.when for fact in facts.values())
        if varies or agent.memory or agent.retrieval is not None:
            self._prefixes = {}
            for id, fact in facts.items():
                await self._add_fact(id, fact)
            await self._add_passages(message, talk)
        if self.memory_scope:
            notes = await self._run.read(memory.recall, self.memory_scope)
            self._omitted += notes[: -memory.SHOWN_NOTES]
            self._shown += [replace(note, inline=True) for note in notes[-memory.SHOWN_NOTES :]]

    async def carry_on(self, last: LastPrefix | None, talk: Sequence[Piece]) -> None:
        """Keep in place what this agent was shown earlier for this principal, while it holds."""
        run = self._run
        if not last or self._prefixes is self._agent.prefixes:
            return
        if (last.agent, last.principal) != (run.row.name, run.history.started.principal):
            return
        try:
            before = await run.read(lambda tx: PrefixReader(tx).prefix(*last.place))
        except RunExpired:
            return
        carried = in_view(before.carried, talk)
        carried += [Carried(last.run, piece) for piece in not_yet_shown(before.inline, carried)]
        holds = {(piece.id, piece.text) for piece in self._shown if piece.inline}
        holds |= await self._still_true([piece for _, piece in carried if piece.kind == "passage"])
        self._carried = [c for c in in_view(carried, talk) if (c.piece.id, c.piece.text) in holds]

    async def _still_true(self, passages: list[Piece]) -> set[tuple[str, str]]:
        """Only `Documents` can say that a passage was edited. Others' stay, as results do."""
        retriever = self._agent.retrieval
        is_full = len(passages) > MOST_CARRIED or sum(map(size_of, passages)) > MOST_CARRIED_BYTES
        if retriever is None or is_full:
            return set()
        if isinstance(retriever, Documents) and passages:
            places = [(piece.origin.file or "", piece.origin.line or 1) for piece in passages]
            found = await self.compute("Retrieval", lambda _: retriever.texts_at(places))
            texts = set(map(self._clean, found))
            passages = [piece for piece in passages if piece.text in texts]
        return {(piece.id, piece.text) for piece in passages}

    def drop_carried(self) -> bool:
        """Go on with only the current message's context. False if there was no other."""
        if not self._carried:
            return False
        self._carried, self._prefixes = [], {}
        return True

    async def _add_fact(self, id: str, fact: Fact) -> None:
        wanted = fact.when is None or await self.compute(f"The condition of `{id}`", fact.when)
        text = fact.text
        if callable(text):
            text = self._clean(await self.compute(f"`{id}`", text)) if wanted else ""
        piece = fact_piece(id, fact, text)
        (self._shown if wanted and text else self._omitted).append(piece)

    async def _add_passages(self, message: str, talk: Sequence[Piece]) -> None:
        if (retriever := self._agent.retrieval) is None:
            return
        # The runners-up go on the record, so that `why` can find an answer that was just missed.
        limit, ids = self._agent.limits.passages, set()
        found = await self.compute(
            "Retrieval", retriever.search, query_for(message, talk), 2 * limit
        )
        for rank, passage in enumerate(list(found)[: 2 * limit]):
            piece = passage_piece(passage, self._clean(passage.text))
            if piece.id in ids:
                piece = replace(piece, id=f"{piece.id}:{rank + 1}")
            ids.add(piece.id)
            (self._shown if rank < limit else self._omitted).append(piece)

    def _clean(self, text: Any) -> str:
        return self._run.secrets.redact_text("" if text is None else str(text))

    def prefix(self, loaded: Loaded, has_pending_calls: bool = False) -> PromptPrefix:
        if has_pending_calls and WITHDRAW_CALL not in self._agent.functions:
            plain = self.prefix(loaded)
            return replace(plain, tools=[*plain.tools, _WITHDRAW_TOOL])
        skills, searchable = loaded.skills, self._agent.searchable
        if loaded.found:
            # They go last, in the order of their finding, so that all before them stays as it was.
            plain = self.prefix(Loaded(skills))
            found = [self._tool(searchable[name]) for name in loaded.found if name in searchable]
            return replace(plain, tools=[*plain.tools, *found])
        if skills not in self._prefixes:
            if len(self._prefixes) > 64:
                self._prefixes.clear()
            self._prefixes[skills] = self._prefix(skills)
        return self._prefixes[skills]

    def _prefix(self, loaded: frozenset[str]) -> PromptPrefix:
        parts = self._agent.parts
        # A runner-up may be in view already, from an earlier message.
        shown, omitted = list(self._shown), not_yet_shown(self._omitted, self._carried)
        if self._prefixes is self._agent.prefixes:
            facts = (parts.instructions | parts.facts).items()
            shown = [Piece(id, _kind_of(id), str(f.text), f.origin) for id, f in facts if f.text]
        offered = on_offer(parts.skills, loaded)
        for name, skill in parts.skills.items():
            origin = replace(skill.origin, skill=name)
            body = Piece(f"skill:{name}", "skill", skill.instructions, origin)
            if name in offered and name not in loaded:
                shown.append(offer_of(skill))
            if body.text:
                (shown if name in loaded else omitted).append(body)
        varies = bool(self.memory_scope) or self._agent.retrieval is not None
        varies |= any(_is_inline(id, fact) for id, fact in parts.facts.items())
        tools, settings = self._tools(loaded), self._agent.settings
        return PromptPrefix(shown, omitted, tools, settings, varies, self._carried)

    def _tool(self, target: Target) -> Tool:
        tool = tool_of(target)
        return for_programs(tool, target) if self._agent.code else tool

    def _tools(self, loaded: frozenset[str]) -> list[Tool]:
        agent, parts = self._agent, self._agent.parts
        usable = {None, *loaded}
        tools = [
            self._tool(f)
            for name, f in parts.functions.items()
            if parts.skill_of.get(name) in usable and name not in agent.searchable
        ]
        tools += [RUN_CODE_TOOL] if agent.code else []
        tools += [_FIND_TOOL] if agent.searchable else []
        if offered := on_offer(parts.skills, loaded):
            which = _takes("name", {"type": "string", "enum": offered})
            tools.append(Tool(LOAD_SKILL, "Load a skill's instructions and functions.", which))
        if self.memory_scope:
            tools += _MEMORY_TOOLS
        if output := agent.output:
            purpose = "Give the final answer. Call this once you have it."
            tools.append(
                Tool(FINAL_ANSWER, f"{purpose} {output.description}".strip(), output.schema)
            )
        return tools


def fact_piece(id: str, fact: Fact, text: str) -> Piece:
    return Piece(id, _kind_of(id), text, fact.origin, inline=_is_inline(id, fact))


def passage_piece(passage: Passage, text: str) -> Piece:
    origin = Origin(file=passage.source, line=passage.line)
    return Piece(f"passage:{passage.source}:{passage.line}", "passage", text, origin, inline=True)


def offer_of(skill: Skill) -> Piece:
    offer = f"For this, first call {LOAD_SKILL} with the name `{skill.name}`: {skill.description}"
    origin = replace(skill.origin, skill=skill.name, line=None)
    return Piece(f"skill:{skill.name}:offer", "skill", offer, origin)


def _is_inline(id: str, fact: Fact) -> bool:
    """Instructions stay in the system prompt even if they are computed, to keep their authority."""
    return _kind_of(id) == "fact" and (callable(fact.text) or fact.when is not None)


def _kind_of(id: str) -> PieceKind:
    return "fact" if id.startswith("fact:") else "instructions"


def tool_of(target: Target) -> Tool:
    contract = target.contract
    schema = _takes("message", MESSAGE) if target.speaks_for_a_model else contract.model_schema
    return Tool(target.name, contract.description, schema)
