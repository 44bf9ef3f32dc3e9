"""What each family of models accepts in a request, by its makers' API references."""

import hashlib
import re
from collections.abc import Container
from dataclasses import dataclass

LONGEST_NAME = 64
# OpenAI, Anthropic and Gemini all take these, so a function has one name whichever model is used.
FUNCTION_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class Dialect:
    field_name: re.Pattern[str] = re.compile(r".*", re.DOTALL)
    call_id: re.Pattern[str] = re.compile(r".+")
    most_tools: int | None = 128
    # Gemini reads no `allOf`, and allows nothing beside a `$ref`.
    plain_schemas: bool = False
    # Whether its text may hold thinking whose opening tag was part of the server's template.
    thinks_in_text: bool = True
    # Many open models' templates refuse two messages in a row from the person's side.
    alternates: bool = True
    # Mistral's refuse one straight after a function's result.
    replies_to_results: bool = False


OTHER = Dialect()
OPENAI = Dialect(call_id=re.compile(r".{1,40}"), alternates=False)
MISTRAL = Dialect(call_id=re.compile(r"[A-Za-z0-9]{9}"), replies_to_results=True)
ANTHROPIC = Dialect(
    field_name=re.compile(r"[\w.-]{1,64}", re.ASCII),
    call_id=re.compile(r"[\w-]{1,64}", re.ASCII),
    most_tools=None,
    thinks_in_text=False,
)
GEMINI = Dialect(
    field_name=re.compile(r"[A-Za-z_]\w{0,63}", re.ASCII), plain_schemas=True, thinks_in_text=False
)


def dialect_of(provider: str, model: str) -> Dialect:
    """The model's name counts too, since a gateway passes a request on to the model's maker."""
    model = model.lower()
    if provider in ("anthropic", "bedrock") or "claude" in model:
        return ANTHROPIC
    if provider.startswith("google") or "gemini" in model:
        return GEMINI
    if provider == "mistral" or "stral" in model:
        return MISTRAL
    return OPENAI if re.search(r"(^|/)(gpt-|o\d)", model) else OTHER


def acceptable(name: str, allowed: re.Pattern[str], taken: Container[str] = ()) -> str:
    """The name if it is allowed, or else one like it that is not taken."""
    if allowed.fullmatch(name):
        return name
    near = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    near = near if near[:1].isalpha() else f"_{near}"
    if near in taken or not 1 < len(near) <= LONGEST_NAME:
        return f"{near[: LONGEST_NAME - 10]}_{short_hash(name)}"
    return near


def short_hash(text: str) -> str:
    """Nine letters and digits, which every provider takes as a call's id."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]
