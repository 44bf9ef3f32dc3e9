"""A value of the wrong type from a workflow is a bug in its code. The person may not replace it."""

from dataclasses import dataclass, fields

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.filling import mistyped_paths
from clerkwork.journal.events import Values
from clerkwork.paths import Path
from clerkwork.runs.steps.questions.question_rules import Asking


@dataclass(slots=True)
class _AskingTheOperatorToo(Asking):
    mistyped: tuple[Path, ...] = ()

    def is_the_persons(self, contract: Contract, path: Path) -> bool:
        overlaps = any(path[: len(each)] == each[: len(path)] for each in self.mistyped)
        return not overlaps and Asking.is_the_persons(self, contract, path)


def sparing_the_person(asking: Asking, contract: Contract, arguments: Values) -> Asking:
    kept = {field.name: getattr(asking, field.name) for field in fields(asking)}
    return _AskingTheOperatorToo(**kept, mistyped=tuple(mistyped_paths(contract, arguments)))
