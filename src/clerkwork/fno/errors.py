"""What can go wrong with a document, a description or a call.

UsageError
├── DocumentError               a document cannot be read or parsed
│   └── DocumentNotFound
├── ContractError
│   └── DescriptionError        one function is unusable; `iri` names it
│       └── MissingPart, MalformedPart, UnknownTarget, UnknownParameter, BadReference, Cycle,
│           NoImplementation, CodeNotAllowed
├── NotFound
│   └── FunctionNotFound
└── ContractViolation           `keyword` is required, type, maxItems, sequence or overload
CallFailed
└── ImplementationFailed, TooDeep
"""

from typing import Self

from clerkwork.errors import CallFailed, ContractError, NotAllowed, NotFound, UsageError


class FnoWarning(UserWarning):
    """A document loaded, but something in it should be changed."""


class UnusableFunctionWarning(FnoWarning):
    """One function of a document cannot be used."""


class DocumentError(UsageError):
    """A document cannot be read or parsed."""


class DocumentNotFound(DocumentError, NotFound):
    """There is no document at that path or URL."""


class FunctionNotFound(NotFound):
    """No document describes this function."""


class DescriptionError(ContractError):
    """One function cannot be used. The others in its document can."""

    def __init__(self, iri: str, problem: str) -> None:
        super().__init__(iri, problem)
        self.iri = iri
        self.problem = problem

    def __str__(self) -> str:
        return f"<{self.iri}>: {self.problem}"

    def afresh(self) -> Self:
        """A copy to raise, so that a kept error collects no tracebacks."""
        return type(self)(self.iri, self.problem)


class MissingPart(DescriptionError):
    """A property that the description needs is absent."""


class MalformedPart(DescriptionError):
    """A property has a value that makes no sense."""


class UnknownTarget(DescriptionError):
    """An alias or partial application applies a function that nobody describes."""


class UnknownParameter(DescriptionError):
    """A binding or mapping names a parameter that the function lacks."""


class BadReference(DescriptionError):
    """A composition names a function, parameter or output that does not exist."""


class Cycle(DescriptionError):
    """Steps, aliases or compositions depend on each other without end."""


class NoImplementation(DescriptionError):
    """Nothing here can run the function."""


class CodeNotAllowed(DescriptionError, NotAllowed):
    """The document names code outside its folder that the caller has not allowed."""


class ImplementationFailed(CallFailed):
    """The implementation raised. Its exception is the `__cause__`, unless that quotes a secret."""


class TooDeep(CallFailed):
    """Compositions called each other past the depth limit."""
