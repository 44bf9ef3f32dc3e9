"""Choose among what a source offers, name it, and lay the folder's own rules over it."""

import hashlib
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from clerkwork.contracts.contract import Contract
from clerkwork.errors import UsageError
from clerkwork.functions.calling import Approval
from clerkwork.functions.function import Body, Function
from clerkwork.remote.errors import Key, RemoteSetupError
from clerkwork.remote.settings import ApprovalTable, Overlay, RemoteSettings
from clerkwork.suggestions import suggestion

# The longest name that model providers take.
LONGEST_NAME = 64

log = logging.getLogger("clerkwork")


class Offer(NamedTuple):
    """A tool or an operation. `prepare` gives its input schema and body, or raises `UsageError`."""

    name: str
    description: str
    idempotent: bool
    prepare: Callable[[], tuple[dict[str, Any], Body]]
    call_off: Callable[[str], Awaitable[None]] | None = None


def function_name(text: str) -> str:
    """A name that models and MCP clients accept. It depends on nothing but `text`."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text)
    if len(name) <= LONGEST_NAME and name.strip("_"):
        return name
    return f"{name[: LONGEST_NAME - 9]}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def imported(offers: Sequence[Offer], source: RemoteSettings, key: Key) -> list[Function]:
    # A misspelt name must not leave a function without its approval.
    for setting in ("only", "exclude", "functions"):
        for pattern in getattr(source, setting) or ():
            if not any(_matches(offer, [pattern]) for offer in offers):
                hint = suggestion(pattern, [offer.name for offer in offers], most=20)
                raise RemoteSetupError((*key, setting), f"Nothing is named `{pattern}`. {hint}")
    functions: dict[str, Function] = {}
    for offer in offers:
        wanted = source.only is None or _matches(offer, source.only)
        if not wanted or _matches(offer, source.exclude):
            continue
        made = _made(offer, source, key)
        if made and functions.setdefault(made.name, made) is not made:
            raise RemoteSetupError(
                key, f"Two functions would be named `{made.name}`. Put one in `exclude`."
            )
    return list(functions.values())


def _matches(offer: Offer, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(offer.name, p) or function_name(offer.name) == p for p in patterns)


def _narrowness(pattern: str) -> tuple[bool, int]:
    return "*" not in pattern, len(pattern.replace("*", ""))


def _made(offer: Offer, source: RemoteSettings, key: Key) -> Function | None:
    overlays = {p: each for p, each in source.functions.items() if _matches(offer, [p])}
    # The widest first, so that the narrowest has the last word in whatever order they were written.
    overlays = {p: overlays[p] for p in sorted(overlays, key=_narrowness)}
    descriptions = [offer.description, *(o.description for o in overlays.values() if o.description)]
    try:
        schema, body = offer.prepare()
        name = function_name(source.prefix + offer.name)
        contract = Contract(name, schema, description=descriptions[-1])
    except RemoteSetupError:
        raise
    except UsageError as error:
        problem = RemoteSetupError(key, f"`{offer.name}` cannot be imported. {error}")
        if offer.name in (*(source.only or ()), *overlays):
            raise problem from None
        log.warning("%s It is left out; put it in `exclude` to silence this.", problem)
        return None
    function: Function = Function(contract, body, idempotent=offer.idempotent, ask="model")
    function.call_off = offer.call_off
    for pattern, overlay in overlays.items():
        try:
            function = _overlaid(function, overlay)
        except UsageError as error:
            raise RemoteSetupError((*key, "functions", pattern), str(error)) from None
    return function


def _overlaid(function: Function, overlay: Overlay) -> Function:
    if overlay.rules or overlay.secrets or overlay.stated:
        contract = function.contract.overlaid(
            rules=overlay.rules, secrets=overlay.secrets, stated=overlay.stated
        )
        function = function.with_contract(contract)
    options = overlay.model_dump(include={"idempotent", "ask", "retries"}, exclude_none=True)
    if "approval" in overlay.model_fields_set:
        options["approval"] = _approval(function, overlay.approval) if overlay.approval else False
    return function.options(**options)


def _approval(function: Function, table: ApprovalTable) -> Approval:
    for field in table.above:
        if field not in function.contract.fields:
            hint = suggestion(field, function.contract.fields, most=20)
            raise UsageError(f"`{function.name}` has no field `{field}`. {hint}")
    when = partial(_exceeds, table.above) if table.above else None
    return Approval(when=when, **table.model_dump(exclude={"above"}))


def _exceeds(limits: Mapping[str, float], values: Mapping[str, Any]) -> bool:
    """A missing amount often means all of it, so only a number within its limit passes."""
    try:
        return not all(float(values[field]) <= limit for field, limit in limits.items())
    except (KeyError, TypeError, ValueError, OverflowError):
        return True
