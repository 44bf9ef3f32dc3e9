"""What `why` found. A report holds only text and numbers, and can be shown anywhere."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from clerkwork.agents.models.usage import NO_USAGE, Usage
from clerkwork.agents.prompt.pieces import Origin
from clerkwork.explain.search.minimal_sets import Verdict

_MOST_NAMED = 3
# JSON gives only so much of a ranked piece, or it would repeat the whole prompt.
_RANKED_TEXT = 200
# Each kind of piece in words. `key` is the rest of its id.
_NAMES = {
    "instructions": "the agent's instructions",
    "fact": "the fact `{key}`",
    "skill": "the skill `{origin.skill}`",
    "function": "the description of `{key}`",
    "result": "the result of `{origin.function}`",
    "passage": "a retrieved passage",
    "memory": "a note that the agent kept",
    "summary": "a summary of the conversation",
    "message": "what the person said earlier",
    "excerpt": "part of the person's message",
    "attachment": "an attachment",
    "reply": "an earlier reply of a model",
    "staff": "what a member of staff wrote",
    "note": "Clerkwork's request for a better reply",
}


@dataclass(frozen=True)
class Progress:
    """Sent once before the first model call, with `calls` at 0, and then after every probe."""

    stage: str
    calls: int
    budget: int
    # Probes that an earlier inquiry had made, and cost nothing.
    reused: int = 0


@dataclass(frozen=True)
class Tally:
    """Fresh replays of one prompt, and an answer that is typical of them."""

    wrong: int
    of: int
    answer: str

    def __str__(self) -> str:
        return f"wrong {self.wrong} of {self.of}"


@dataclass
class Link:
    """One step from a piece towards its origin. `report` examines the model call at that step."""

    kind: Literal["source", "call", "argument", "reply", "sub-agent", "summary", "omitted"]
    text: str
    run: str | None = None
    report: "Report | None" = None


@dataclass
class Culprit:
    """A piece of a cause. `text` is its guilty part: the `spans` of `source`, its whole text."""

    id: str
    kind: str
    text: str
    source: str
    # Offsets in characters: `source[start:end]`.
    spans: list[tuple[int, int]]
    origin: Origin
    # Where the piece is JSON, the path of each guilty field, such as `orders[0].note`.
    fields: list[str] = field(default_factory=list)
    # The model was not shown this piece, and answers rightly when it is.
    missing: bool = False
    # The rest of its cause needs company, and another piece of the prompt would do as well.
    replaceable: bool = False
    chain: list[Link] = field(default_factory=list)

    @property
    def name(self) -> str:
        """What it is, in words, such as "the result of `find_order`"."""
        words = _NAMES.get(self.kind, f"a {self.kind}")
        return words.format(key=self.id.partition(":")[2], origin=self.origin)

    def segments(self) -> Iterator[tuple[str, bool]]:
        """All of `source` in order, as pairs of text and whether that text is guilty."""
        reached = 0
        for start, end in self.spans:
            yield self.source[reached:start], False
            yield self.source[start:end], True
            reached = end
        yield self.source[reached:], False


@dataclass
class Finding:
    """One cause and its evidence. The two prompts that were tallied differ in `pieces` alone."""

    pieces: list[Culprit]
    with_it: Tally
    without_it: Tally

    @property
    def missing(self) -> bool:
        return self.pieces[0].missing

    @property
    def needed(self) -> list[Culprit]:
        return [piece for piece in self.pieces if not piece.replaceable]

    @property
    def name(self) -> str:
        names = _listed(self.needed) + (", together" if self.needed[1:] else "")
        return f"that the model was not shown {names}" if self.missing else names


@dataclass(frozen=True)
class Suspect:
    """A piece, and the chance that it is the cause. That is 1 for a piece of a proved cause."""

    id: str
    text: str
    chance: float


@dataclass(frozen=True)
class WhatIf:
    """One replay without some pieces, and whether its answer is still wrong."""

    without: list[str]
    answer: str
    wrong: bool

    @property
    def outcome(self) -> str:
        return "Still wrong" if self.wrong else "No longer wrong"


@dataclass(frozen=True)
class Trial:
    """Replays of a call as it was, and with a change that is meant to mend it."""

    change: str
    before: Tally
    after: Tally

    @property
    def summary(self) -> str:
        words = f"It was {self.before} as recorded, and {self.after} {self.change}."
        if self.after.wrong or not self.before.wrong:
            return words
        # The highest rate at which so many right answers in a row have a chance of one in twenty.
        bound = 1 - 0.05 ** (1 / self.after.of)
        return f"{words} So few replays cannot rule out a rate of up to {bound:.0%}."


@dataclass
class Report:
    verdict: Verdict | Literal["mended", "still-wrong"]
    # The model call that was examined: its run, which may be a child of the one asked about.
    run: str
    step: str
    model: str
    question: str
    answer: str
    # What counted as wrong, in words.
    wrong: str
    # How many pieces could be left out.
    pieces: int = 0
    findings: list[Finding] = field(default_factory=list)
    # For `model`, replays with no context. For `not-reproducible`, and for a cause that was proved
    # in a short prompt, replays of the whole prompt.
    tally: Tally | None = None
    # Every piece that was searched, likeliest cause first.
    ranking: list[Suspect] = field(default_factory=list)
    # Where no cause was proved, the first few of them that are likely enough to name.
    suspects: list[Suspect] = field(default_factory=list)
    what_if: WhatIf | None = None
    trial: Trial | None = None
    notes: list[str] = field(default_factory=list)
    # The share of replays that went against their prompt.
    noise: float = 0.0
    # These count the whole inquiry, judge and chain included, and are 0 in a link's report.
    model_calls: int = 0
    failed_calls: int = 0
    reused: int = 0
    budget: int = 0
    usage: Usage = NO_USAGE

    @property
    def causes(self) -> list[list[Culprit]]:
        """Each inner list is one cause, without the company for which another piece would do."""
        return [finding.needed for finding in self.findings]

    @property
    def roots(self) -> list[Culprit]:
        """The pieces at which the chains end."""
        roots = []
        for piece in (piece for cause in self.causes for piece in cause):
            earlier = [root for link in piece.chain if link.report for root in link.report.roots]
            roots += earlier or [piece]
        return roots

    @property
    def summary(self) -> str:
        """The verdict, in a sentence."""
        if self.trial:
            return self.trial.summary
        if self.what_if:
            return f"One replay without {', '.join(self.what_if.without)}. It proves no cause."
        if self.verdict == "model":
            return f"The model, or the question itself: {self.tally} with all context left out."
        if self.verdict == "not-reproducible":
            return f"The answer does not recur: {self.tally} with the same prompt."
        if self.verdict == "inconclusive":
            return "No cause was proved."
        found = {piece.id for cause in self.causes for piece in cause}
        roots = {root.id: root for root in self.roots if root.id not in found}
        words = [self._named]
        if self.tally:
            words.append(f"It was proved in a short prompt; the whole one was {self.tally}.")
        if roots:
            words.append(f"It traces back to {_listed(roots.values())}.")
        return " ".join(words)

    @property
    def _named(self) -> str:
        names = [finding.name for finding in self.findings]
        if len(names) == 1:
            return f"The cause is {names[0]}."
        listed = f": {'; '.join(names)}" if len(names) <= _MOST_NAMED else ""
        return f"There are {len(names)} causes{listed}."

    @property
    def cost(self) -> str:
        """What the inquiry took, in a sentence."""
        words = [f"Model calls to {self.model}: {self.model_calls} of at most {self.budget}"]
        words += [f"{self.failed_calls} of them failed"] if self.failed_calls else []
        words += [f"{self.reused} more reused"] if self.reused else []
        tokens = f" Tokens: {self.usage}." if str(self.usage) else ""
        return f"{', '.join(words)}.{tokens} Pieces: {self.pieces}. Noise seen: {self.noise:.0%}."

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints and the HTTP API returns."""
        findings = [
            {"pieces": list(map(_culprit_json, f.pieces)), "missing": f.missing}
            | {"with_it": asdict(f.with_it), "without_it": asdict(f.without_it)}
            for f in self.findings
        ]
        return vars(self) | {
            "summary": self.summary,
            "causes": [
                [{"id": piece.id, "kind": piece.kind, "text": piece.text} for piece in cause]
                for cause in self.causes
            ],
            "findings": findings,
            "tally": self.tally and asdict(self.tally),
            "ranking": [vars(each) | {"text": each.text[:_RANKED_TEXT]} for each in self.ranking],
            "usage": asdict(self.usage),
            "suspects": list(map(asdict, self.suspects)),
            "what_if": self.what_if and asdict(self.what_if),
            "trial": self.trial and asdict(self.trial),
        }


def _listed(pieces: Iterable[Culprit]) -> str:
    return " and ".join(f"{piece.name} ({piece.id})" for piece in pieces)


def _culprit_json(piece: Culprit) -> dict[str, Any]:
    return vars(piece) | {
        "name": piece.name,
        "spans": list(map(list, piece.spans)),
        "origin": {key: value for key, value in asdict(piece.origin).items() if value}
        | ({"sources": list(piece.origin.sources)} if piece.origin.sources else {}),
        "chain": [
            vars(link) | {"report": link.report and link.report.to_json()} for link in piece.chain
        ],
    }
