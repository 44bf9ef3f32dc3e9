"""One way in which values break a contract."""

from dataclasses import dataclass
from typing import Any

from clerkwork.contracts.values import Path


@dataclass(frozen=True, slots=True)
class Violation:
    """`keyword` is the JSON Schema keyword or the kind of rule; `message` never quotes a value."""

    path: Path
    keyword: str
    message: str
    name: str | None = None
    rule: Any = None
