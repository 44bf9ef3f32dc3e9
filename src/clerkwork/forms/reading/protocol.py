"""What a reader is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from clerkwork.forms.question import Question
from clerkwork.forms.verdicts import Verdict


@dataclass(frozen=True, slots=True)
class ReadingRequest:
    """It holds no reply of the agent, result, secret, or value that a model proposed."""

    # The person's own, newest last.
    lines: Sequence[str]
    # The open question, or None.
    question: Question | None = None
    # The schemas of the call's fields, by dotted path.
    fields: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Whether the last line may agree to something, refuse it, or withdraw a request.
    wants_verdict: bool = False


@dataclass(frozen=True, slots=True)
class Reading:
    """A reader points, and code decides: words that the person did not write count for nothing."""

    # By field, the person's words that give it.
    words: Mapping[str, str] = field(default_factory=dict)
    # By field, what the reader takes them to mean.
    values: Mapping[str, Any] = field(default_factory=dict)
    verdict: Verdict | None = None
    # Whether the line also holds something for the agent, such as a side question.
    aside: bool = False
    # A guess, which words the questions and settles nothing else.
    language: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    # In US dollars, if the price is known.
    cost: float | None = None


class Reader(Protocol):
    async def read(self, request: ReadingRequest) -> Reading: ...
