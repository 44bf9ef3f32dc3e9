"""The types of a channel's settings, and what is said of a wrong one."""

import importlib.util
from collections.abc import Collection
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from clerkwork.errors import MissingExtra, UsageError
from clerkwork.suggestions import suggestion

# One text stands for a list of one.
Texts = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class Person(BaseModel):
    """Who a sender is. `id` is the principal that they are elsewhere."""

    model_config = ConfigDict(extra="forbid")

    id: str | None = None
    roles: Texts = []
    operator: bool = False


class WrongSettings(UsageError):
    """`problems` holds the key of each wrong setting, and what is wrong with it."""

    def __init__(self, channel: str, error: ValidationError, known: Collection[str]) -> None:
        self.problems: list[tuple[tuple[str, ...], str]] = []
        # Pydantic's own message would quote the value, which may be a secret.
        for each in error.errors():
            key = tuple(map(str, each["loc"]))
            name = f"`{'.'.join(key)}` of the channel" if key else "The channel"
            what = f"is wrong: {each['msg'].removeprefix('Value error, ').rstrip('.')}."
            if each["type"] == "missing":
                what = "is missing."
            elif each["type"] == "extra_forbidden":
                keys = known if len(key) == 1 else Person.model_fields
                what = f"is not a known key. {suggestion(key[-1].lower(), keys)}"
            self.problems.append((key, f"{name} `{channel}` {what}"))
        super().__init__(" ".join(problem for _, problem in self.problems))


def require_extra(module: str, extra: str, what: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise MissingExtra(extra, what)


def is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    is_safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
    if not (is_safe and parts.hostname and url.isprintable() and parts.port != 0):
        raise ValueError("give an address that starts with https://, or http:// on this machine")
    return url


SafeUrl = Annotated[str, AfterValidator(checked_url)]
