"""Fill `${NAME}` in from the environment, and keep what is secret out of everything that returns."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

from clerkwork.contracts.values import SHORTEST_TRACED_SECRET, scrubbed
from clerkwork.remote.errors import Key, RemoteSetupError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(key|token|secret|pass(word|wd|phrase)?|auth(orization)?|credentials?|cookie|(?<![a-z])pat)"
    r"(?![a-z])(?![_-](file|path|dir|url|mode|type|limit)\b)",
    re.IGNORECASE,
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Credentials:
    """The secrets of one server or API. They are cut out of replies, not sealed: no run needs them."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def add(self, secret: str) -> None:
        if len(secret) >= SHORTEST_TRACED_SECRET:
            self._spellings |= {secret, quote(secret, safe=""), quote_plus(secret)}
            self._spellings.add(secret.replace("/", r"\/"))

    def filled(self, text: str, key: Key, *, secret: bool = False) -> str:
        """Fill in variables. One counts as a secret if `secret` is set or its name suggests so."""

        def value_of(match: re.Match[str]) -> str:
            name, fallback = match.groups()
            value = os.environ.get(name, "").strip() or fallback
            if value is None:
                raise RemoteSetupError(
                    key, f"The variable {name} is not set. Set it, or put it in the folder's .env."
                )
            if secret or _looks_secret(name, value):
                self.add(value)
            return str(value)

        whole = _VARIABLE.sub(value_of, text)
        if _looks_secret(key[-1], whole):
            self.add(whole)
        for user, password in re.findall(r"://([^/:@\s]*):([^/@\s]+)@", whole):
            # A default such as postgres:postgres is no secret, and masking it would spoil results.
            if password != user:
                self.add(password)
                self.add(unquote(password))
        return whole

    def url(self, text: str, key: Key) -> str:
        url = self.filled(text, key)
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not url.isprintable():
            raise RemoteSetupError(
                key, "This must be a whole address, as in https://example.com/v1."
            )
        return url

    def headers(self, headers: Mapping[str, str], key: Key) -> dict[str, str]:
        """Whatever a header takes from the environment is a secret."""
        filled = {}
        for name, text in headers.items():
            filled[name] = value = self.filled(text, (*key, name), secret=True).strip()
            check_header(name, value, (*key, name))
            if name.lower() == "authorization":
                self.add(value.rpartition(" ")[2])
        return filled

    def scrub(self, value: Any) -> Any:
        """Copy JSON with each secret masked."""
        if not self._spellings:
            return value
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        return scrubbed(value, self._spellings) if isinstance(value, str) else value


def _looks_secret(name: str, value: str) -> bool:
    """The length leaves out switches, such as `USE_AUTH=false`."""
    return len(value) > len("false") and bool(_SECRET_NAME.search(name))


def check_header(name: str, value: str, key: Key) -> None:
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise RemoteSetupError(
            key, "A header cannot carry this. Remove line breaks and characters outside ASCII."
        )
