"""The tokens and cost of model calls."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from clerkwork.agents.models.protocol import Reply
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event, ModelAttemptFailed, ModelReplied, ReadingMade
from clerkwork.journal.guard_events import GuardRan
from clerkwork.journal.queries.tables import descendants, get_run, read_events


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # In US dollars, of the calls whose price is known. `unpriced` counts the others.
    cost: float = 0.0
    unpriced: int = 0
    # The part of the input, and of the cost, that was read from a provider's cache.
    cached_tokens: int = 0
    cached_cost: float = 0.0

    @classmethod
    def of(cls, replied: ModelReplied) -> "Usage":
        return cls._stored(replied.reply)

    @classmethod
    def of_reply(cls, reply: Reply) -> "Usage":
        return cls._stored(stored_usage(reply))

    @classmethod
    def wasted(cls, failed: ModelAttemptFailed) -> "Usage":
        """An attempt that gave nothing is paid for too, where the provider counted its tokens."""
        return cls._stored(failed.spent) if failed.spent else cls()

    @classmethod
    def in_events(cls, events: Iterable[Event]) -> "Usage":
        total = NO_USAGE
        for event in events:
            if isinstance(event, ModelReplied):
                total += cls.of(event)
            elif isinstance(event, ModelAttemptFailed):
                total += cls.wasted(event)
            elif isinstance(event, ReadingMade) and event.usage:
                total += cls._stored(event.usage)
            elif isinstance(event, GuardRan):
                total = sum(map(cls._stored, event.usage or ()), total)
        return total

    @classmethod
    def _stored(cls, reply: dict[str, Any]) -> "Usage":
        tokens = reply.get("input_tokens", 0), reply.get("output_tokens", 0)
        cached = reply.get("cached_tokens", 0), reply.get("cached_cost", 0.0)
        return cls(1, *tokens, reply.get("cost", 0.0), int("cost" not in reply), *cached)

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
            self.cached_tokens + other.cached_tokens,
            self.cached_cost + other.cached_cost,
        )

    def __str__(self) -> str:
        if not self.tokens and not self.cost:
            return ""
        price = f" for ${self.cached_cost:.4f}" if self.cached_cost else ""
        cached = f" ({self.cached_tokens:,} cached{price})" if self.cached_tokens else ""
        tokens = f"{self.input_tokens:,} in{cached}, {self.output_tokens:,} out"
        if self.unpriced == self.calls:
            return tokens
        return f"{tokens}, {'at least ' if self.unpriced else ''}${self.cost:.4f}"


NO_USAGE = Usage()


def stored_usage(reply: Reply) -> dict[str, Any]:
    counts = ("input_tokens", "output_tokens", "cached_tokens", "cached_cost", "cost")
    return {name: count for name in counts if (count := getattr(reply, name)) is not None}


def usage_under(tx: Transaction, run_id: str) -> Usage:
    """Of a run and its descendants."""
    run = get_run(tx, run_id)
    recorded = (e for each in [run, *descendants(tx, run)] for e in read_events(tx, each.number))
    return Usage.in_events(recorded)
