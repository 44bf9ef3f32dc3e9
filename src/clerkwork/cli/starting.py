"""The options with which a run is started, or found again."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.errors import UsageError

NewId = Annotated[
    str | None, typer.Option("--id", help="Starting twice with one id gives one run.")
]
Attributes = Annotated[list[str] | None, typer.Option("--attribute", metavar="KEY=VALUE")]
Language = Annotated[
    str | None, typer.Option(metavar="TAG", help="The person's language, such as de or en-GB.")
]
Timezone = Annotated[
    str | None, typer.Option(metavar="NAME", help="Their time zone, such as Europe/Berlin.")
]
Retention = Annotated[str, typer.Option(help="0 erases the run's data when it ends.")]


def attribute_pairs(words: list[str] | None) -> list[tuple[str, str]]:
    if bad := [word for word in words or () if "=" not in word]:
        raise UsageError(f"--attribute takes KEY=VALUE, not {bad[0]!r}.")
    return [(key, value) for key, _, value in (word.partition("=") for word in words or ())]


def start_options(id: str | None, attributes: list[str] | None, retention: str) -> dict[str, Any]:
    kept = 0 if retention == "0" else retention
    return {"id": id, "attributes": attribute_pairs(attributes), "retention": kept}


def read_input(text: str) -> dict[str, Any]:
    """`--input`: JSON itself, `@file`, or `-` for standard input. No error quotes it."""
    from pydantic_core import from_json

    try:
        if text == "-" or text.startswith("@"):
            raw = sys.stdin.buffer.read() if text == "-" else Path(text[1:]).read_bytes()
            text = raw.decode("utf-8-sig")
        values = from_json(text.encode(), allow_inf_nan=False)
    except OSError as error:
        raise UsageError(f"--input {text} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise UsageError(
            f'--input is not valid JSON: {cause}. Give an object, as in \'{{"mode": "air"}}\'.'
        ) from None
    if not isinstance(values, dict):
        raise UsageError('--input must be a JSON object, as in \'{"mode": "air"}\'.')
    return values
