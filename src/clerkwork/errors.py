"""The errors of Clerkwork. Some packages derive narrower ones from these.

ClerkworkError
├── UsageError                  the caller asked for something that cannot be done
│   ├── ContractError           a declaration is wrong
│   ├── ContractViolation       values break a contract
│   ├── AttributeValidationError
│   ├── NotFound
│   ├── Conflict                someone else got there first
│   ├── NotAllowed
│   └── MissingExtra
├── JournalError                the journal cannot be opened, read or written
│   ├── JournalUnavailable      busy, full or out of reach: it may work again soon
│   └── SealError               its key is missing or wrong
├── StepError                   raised inside a workflow, the same on every replay
│   ├── CallFailed
│   ├── Blocked                 raised by a guard
│   ├── Declined
│   │   ├── ApprovalRefused
│   │   └── Superseded
│   ├── Unanswered
│   ├── DeadlineExceeded
│   └── ModelError
├── OutcomeUnknown              raised by a function that cannot tell whether it took effect
└── RunFailed, RunCancelled, RunStalled, RunExpired     why a run has no result
"""

from collections.abc import Sequence
from typing import Any


class ClerkworkError(Exception):
    """The base of every Clerkwork error."""


class UsageError(ClerkworkError):
    """The caller asked for something that cannot be done."""


class ContractError(UsageError):
    """A function, contract or rule is declared wrongly."""


class ContractViolation(UsageError):
    """Values break a contract. `violations` holds a `Violation` for each way in which they do."""

    def __init__(self, name: str, violations: Sequence[Any]) -> None:
        super().__init__(name, violations)
        self.name = name
        self.violations = list(violations)

    def __str__(self) -> str:
        problems = " ".join(violation.message for violation in self.violations)
        return f"`{self.name}` cannot take these values. {problems}"


class AttributeValidationError(UsageError):
    """A batch of run attributes was refused, and none of it was applied."""


class NotFound(UsageError):
    """There is no such run, question or target."""


class Conflict(UsageError):
    """The id is taken, the question is closed or the run has ended."""


class NotAllowed(UsageError):
    """This principal may not do that."""

    # What a page says instead, where the message names things from the code.
    for_people = ""


class MissingExtra(UsageError):
    """An optional part of Clerkwork is not installed."""

    def __init__(self, extra: str, what: str) -> None:
        super().__init__(
            f"{what} needs the `{extra}` extra. In Clerkwork's folder, run: pip install '.[{extra}]'"
        )


class JournalError(ClerkworkError):
    """The journal cannot be opened, read or written."""


class JournalUnavailable(JournalError):
    """The journal is busy, full or out of reach. The same request may work later."""


class SealError(JournalError):
    """The key that seals secrets is missing, malformed or not this journal's."""


class StepError(ClerkworkError):
    """A step ended without a result. A workflow can catch it."""


class CallFailed(StepError):
    """A function or child run raised. `type` names the class of the original exception."""

    def __init__(self, message: str, type: str = "CallFailed") -> None:
        super().__init__(message)
        self.type = type


class Blocked(StepError):
    """A guard raises this to block what it was given. The message is said in its place."""


class Declined(StepError):
    """A person declined a question."""


class ApprovalRefused(Declined):
    """A person refused to approve a call."""


class Superseded(Declined):
    """A call was not made, because a later message of the person's now has the turn."""


class Unanswered(StepError):
    """A question expired, or arose in a run started with `on_question="fail"`."""


class DeadlineExceeded(StepError):
    """A run or a wait passed its deadline."""


class ModelError(StepError):
    """A model could not be reached or gave no usable reply."""


class OutcomeUnknown(ClerkworkError):
    """Raise this from a function that cannot tell whether its effect happened.

    The run treats it like a crash: it repeats an idempotent function and asks about any other.
    """


class RunFailed(ClerkworkError):
    """The run ended with an error. `type` names the class of that error."""

    def __init__(self, message: str, type: str = "RunFailed") -> None:
        super().__init__(message)
        self.type = type


class RunCancelled(ClerkworkError):
    """The run was cancelled."""


class RunStalled(ClerkworkError):
    """The run cannot go on until its code or key is fixed. Nothing is lost."""


class RunExpired(ClerkworkError):
    """The run's data has been erased."""
