"""Between JSON values and the text that stands for them."""

import json
import re
from typing import Any

from clerkwork.contracts.limits import InputTooLarge, admitted
from clerkwork.contracts.values import NotJson
from clerkwork.paths import ABSENT


def shown(value: Any) -> str:
    """A JSON value in a sentence."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return (
        value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
    )


def as_json(text: str) -> Any:
    """The value that `text` is the JSON of, or `ABSENT`."""
    try:
        return admitted(json.loads(text))
    except (ValueError, RecursionError, NotJson, InputTooLarge):
        return ABSENT


def folded(text: str) -> str:
    """The text without what does not tell one choice from another."""
    return " ".join(
        re.split(r"[\s_]+|(?<=\w)-(?=[^\W\d])", text.strip(" .!\"'").casefold())
    ).strip()
