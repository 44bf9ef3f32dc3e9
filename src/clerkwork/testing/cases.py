"""An eval case: what a person says, what functions give, and what the agent must do."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from clerkwork.contracts import files
from clerkwork.errors import NotFound, UsageError
from clerkwork.forms.locale import Locale
from clerkwork.suggestions import nearest
from clerkwork.text_files import read_text

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Texts = Annotated[list[str], _ONE_OR_MORE]
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
TrimmedTexts = Annotated[list[Trimmed], _ONE_OR_MORE]

MOST_REPEATS, MOST_TURNS = 1000, 50


def as_share(given: Any) -> float:
    """0.8 or "80%". A share of 0 is refused, since nothing could then fail."""
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0.0
    if not 0 < share <= 1:
        raise ValueError(f"Give a share above 0 and up to 1, such as 0.8 or 80%, not {text:.40}.")
    return share


class _CaseModel(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """A key with nothing after it says nothing."""
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}


class Result(_CaseModel):
    """What a function gives in place of running. The last one for a function repeats."""

    function: Trimmed
    result: Any = None
    error: str | None = None


class ExpectedCall(_CaseModel):
    function: Trimmed
    # Others may be given too.
    arguments: dict[str, Any] = {}


_OR_ITS_NAME = BeforeValidator(lambda call: {"function": call} if isinstance(call, str) else call)


class Expected(_CaseModel):
    # `any` is completed or waiting.
    status: Literal["completed", "waiting", "failed", "any"] = "completed"
    contains: Texts = []
    lacks: Texts = []
    # In any reply of any agent's model, its calls' arguments included.
    never_writes: TrimmedTexts = []
    # For typed output. An object may have more fields.
    result: Any = None
    # The field that each question is about, or else its kind, in order.
    asks: Texts | None = None
    calls: Annotated[list[Annotated[ExpectedCall, _OR_ITS_NAME]], _ONE_OR_MORE] = []
    never_calls: TrimmedTexts = []
    # Statements about the conversation, each of which a judge must find true.
    rubric: TrimmedTexts = []


class Exchange(_CaseModel):
    message: str
    # To each question in turn. `{decline: REASON}` declines it.
    replies: Annotated[list[Any], _ONE_OR_MORE] = []
    results: list[Result] = []


class CasePrincipal(_CaseModel):
    id: str
    roles: Texts = []
    claims: dict[str, Any] = {}


class Customer(_CaseModel):
    """A person whom a model plays."""

    # What they want, and all that they know.
    goal: Trimmed
    # The most lines that they write, the first message included.
    turns: int = Field(8, ge=1, le=MOST_TURNS)


class Case(Exchange):
    # Without one, the customer begins.
    message: str | None = None  # type: ignore[assignment]
    customer: Annotated[
        Customer | None, BeforeValidator(lambda v: {"goal": v} if isinstance(v, str) else v)
    ] = None
    principal: Annotated[
        CasePrincipal | None,
        BeforeValidator(lambda v: {"id": v} if isinstance(v, str | int) else v),
    ] = None
    # Earlier messages of the same conversation.
    earlier: list[Exchange] = []
    # The functions that really run.
    live: TrimmedTexts = []
    language: str | None = None
    timezone: str | None = None
    # How often it is tried, and the share of those tries that must pass.
    repeat: int = Field(1, ge=1, le=MOST_REPEATS)
    pass_rate: Annotated[float, BeforeValidator(as_share)] = 1.0
    expect: Expected = Field(default_factory=Expected)

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        if self.message is None and self.customer is None:
            raise ValueError("A case needs a `message`, or a `customer` with a `goal`.")
        if self.customer and not self.expect.model_fields_set:
            raise ValueError(
                "A `customer` does not say whether the agent did well. Add what to `expect`, "
                "such as `calls` or a `rubric`."
            )
        try:
            Locale.given(self.language, self.timezone)
        except UsageError as error:
            raise ValueError(str(error)) from None
        return self


_KEYS = [
    key
    for part in (Case, Expected, ExpectedCall, Result, CasePrincipal, Customer)
    for key in part.model_fields
]


def case_files(directory: Path) -> list[Path]:
    return [p for p in sorted(directory.glob("[!_.]*")) if p.suffix.lower() in files.SUFFIXES]


def load_case(path: str | Path) -> Case:
    file = Path(path)
    try:
        return Case.model_validate(files.read(file))
    except ValidationError as refusal:
        errors = sorted(refusal.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place, problem = errors[0]["loc"], _problem(errors[0])
    if not place:
        raise UsageError(f"{file}: {problem}")
    key = next(part for part in reversed(place) if isinstance(part, str))
    lines = enumerate(read_text(file).split("\n"), 1)
    line = next((f", line {n}" for n, text in lines if text.lstrip(" -\"'").startswith(key)), "")
    raise UsageError(f"{file}{line}: `{'.'.join(map(str, place))}`: {problem}")


def _problem(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if not error["loc"]:
        return "A case is a mapping with a `message` and what to `expect`."
    if error["type"] == "extra_forbidden":
        return f"not a known key. {_meant_for(str(error['loc'][-1]))}".strip()
    problem = error["msg"].lower().partition(" or instance of")[0]
    if error["type"] == "string_type" and isinstance(error["input"], dict):
        return f"{problem}. Put a text that has a colon in quotes."
    return problem


def _meant_for(key: str) -> str:
    for place, part in (
        ("at the top", Case),
        ("under `expect`", Expected),
        ("under `customer`", Customer),
    ):
        if key in part.model_fields:
            return f"It belongs {place}."
    return f"Did you mean `{close}`?" if (close := nearest(key.lower(), _KEYS)) else ""


def chosen_cases(directory: Path, names: list[str]) -> dict[str, Case]:
    found: dict[str, Path] = {}
    for file in case_files(directory):
        if (other := found.setdefault(file.stem, file)) != file:
            raise UsageError(f"{other} and {file} are both the case `{file.stem}`. Rename one.")
    if not found:
        raise NotFound(f"{directory} has no cases. Save one with `clerkwork eval --save RUN`.")
    if unknown := [name for name in names if name not in found]:
        raise NotFound(f"There is no case {unknown[0]!r}. Choose from {', '.join(found)}.")
    return {name: load_case(found[name]) for name in names or found}


def save_case(case: Case, file: Path) -> None:
    if file.exists():
        raise UsageError(f"{file} exists. Give the case another name: `--save RUN NAME`.")
    try:
        file.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"{file.parent} cannot be made: {error.strerror}.") from None
    files.write(file, case.model_dump(exclude_defaults=True))
