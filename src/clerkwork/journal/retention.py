"""How long a run's data is kept."""

import re
from typing import Literal, NamedTuple

from clerkwork.errors import UsageError


class Retention(NamedTuple):
    mode: Literal["delete", "keep"]
    raw: str | None
    well_formed: bool
    unsupported: bool


def stored_retention(argument: object) -> str | None:
    """The `$retention` attribute for `start(retention=...)`."""
    if type(argument) is int and argument == 0:
        return "0"
    if isinstance(argument, str) and argument == "default":
        return None
    raise UsageError(
        f'`retention` is 0, which erases a run\'s data when it ends, or "default", not {argument!r}.'
    )


def parse_retention(raw: str | None) -> Retention:
    """Only exactly "0" deletes. Other numbers have no unit yet, so they keep, as all else does."""
    if raw == "0":
        return Retention("delete", raw, well_formed=True, unsupported=False)
    if raw is None or raw == "default":
        return Retention("keep", raw, well_formed=True, unsupported=False)
    return Retention("keep", raw, bool(re.fullmatch(r"[1-9][0-9]*", raw)), unsupported=True)
