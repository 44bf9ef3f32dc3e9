"""The tokens and cost of model calls."""

from dataclasses import dataclass

from clerkwork.journal.database import Transaction
from clerkwork.journal.events import ModelReplied
from clerkwork.journal.queries.tables import descendants, get_run, read_events


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # In US dollars, of the calls whose price is known. `unpriced` counts the others.
    cost: float = 0.0
    unpriced: int = 0

    @classmethod
    def of(cls, replied: ModelReplied) -> "Usage":
        reply = replied.reply
        tokens = reply.get("input_tokens", 0), reply.get("output_tokens", 0)
        return cls(1, *tokens, reply.get("cost", 0.0), int("cost" not in reply))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cost + other.cost,
            self.unpriced + other.unpriced,
        )

    def __str__(self) -> str:
        if not self.tokens and not self.cost:
            return ""
        tokens = f"{self.input_tokens:,} in, {self.output_tokens:,} out"
        if self.unpriced == self.calls:
            return tokens
        return f"{tokens}, {'at least ' if self.unpriced else ''}${self.cost:.4f}"


def usage_under(tx: Transaction, run_id: str) -> Usage:
    """Of a run and its descendants."""
    run = get_run(tx, run_id)
    recorded = (e for each in [run, *descendants(tx, run)] for e in read_events(tx, each.number))
    replies = (event for event in recorded if isinstance(event, ModelReplied))
    return sum(map(Usage.of, replies), Usage())
