"""Two evaluations of the same cases, side by side."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from clerkwork.errors import UsageError
from clerkwork.testing.evaluation import CaseResult, Evaluation
from clerkwork.testing.rates import fisher_p, sign_p

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class CaseChange:
    baseline: CaseResult
    candidate: CaseResult

    @property
    def change(self) -> Literal["better", "worse", "same", "unknown"]:
        """A try that broke down says nothing about its agent, so it must not make the other win."""
        if self.baseline.errors or self.candidate.errors:
            return "unknown"
        if self.candidate.rate == self.baseline.rate:
            return "same"
        return "better" if self.candidate.rate > self.baseline.rate else "worse"

    @property
    def p_value(self) -> float:
        old, new = self.baseline, self.candidate
        if self.change == "unknown":
            return 1.0
        return fisher_p(old.passes, len(old.tries), new.passes, len(new.tries))

    def to_json(self) -> dict[str, Any]:
        sides = {"baseline": self.baseline, "candidate": self.candidate}
        return {"name": self.candidate.name, "change": self.change, "p_value": self.p_value} | {
            side: {"passes": case.passes, "tries": len(case.tries), "usage": asdict(case.usage)}
            for side, case in sides.items()
        }


@dataclass(frozen=True)
class Comparison:
    baseline: Evaluation
    candidate: Evaluation

    def __post_init__(self) -> None:
        if unpaired := sorted(self.baseline.cases.keys() ^ self.candidate.cases.keys()):
            raise UsageError(f"Only one side has the case {unpaired[0]!r}. Give both the same.")

    @property
    def cases(self) -> dict[str, CaseChange]:
        new = self.candidate.cases
        return {name: CaseChange(self.baseline.cases[name], new[name]) for name in new}

    def count(self, change: str) -> int:
        return sum(case.change == change for case in self.cases.values())

    @property
    def p_value(self) -> float:
        """Over all cases. Each counts once, since the tries of one case go together."""
        return sign_p(self.count("better"), self.count("worse"))

    def to_json(self) -> dict[str, Any]:
        return {change: self.count(change) for change in ("better", "worse", "same", "unknown")} | {
            "p_value": self.p_value,
            "cases": [case.to_json() for case in self.cases.values()],
            "baseline": self.baseline.to_json(),
        }
