"""Fill `${NAME}` in from the environment, and keep what is secret out of everything that returns."""

import base64
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from clerkwork.remote.errors import Key, RemoteSetupError
from clerkwork.secrets.detect import secrets_named
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.wrap import MASK

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These log addresses, headers and messages.
_LOGGERS = (
    "httpx2",
    "httpcore2.http11",
    "mcp.client.stdio",
    "mcp.client.sse",
    "mcp.client.streamable_http",
)
# A shorter number is far more likely a count or an amount than a credential.
_SMALLEST_SECRET_NUMBER = 10**7


class Credentials:
    """The secrets of one server or API. They are cut out of replies, not sealed: no run needs them."""

    def __init__(self) -> None:
        self._secrets = SecretTexts()

    def add(self, secret: str) -> None:
        self._secrets.add(secret)

    def add_if_named_so(self, name: str, value: str) -> None:
        for secret in secrets_named(name, value):
            self.add(secret)

    def filled(self, text: str, key: Key, *, secret: bool = False) -> str:
        """Fill in variables. One counts as a secret if `secret` is set or its name suggests so."""

        def value_of(match: re.Match[str]) -> str:
            name, fallback = match.groups()
            value = os.environ.get(name, "").strip() or fallback
            if value is None:
                raise RemoteSetupError(
                    key, f"The variable {name} is not set. Set it, or put it in the folder's .env."
                )
            if secret:
                self.add(value)
            self.add_if_named_so(name, value)
            return str(value)

        if "${input:" in text:
            raise RemoteSetupError(key, "Only an editor fills `${input:...}` in. Use `${NAME}`.")
        whole = _VARIABLE.sub(value_of, text)
        self.add_if_named_so(key[-1], whole)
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
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {
                self._secrets.mask(key): self._scrub_blob(item)
                if key == "blob"
                else self.scrub(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if isinstance(value, int) and value >= _SMALLEST_SECRET_NUMBER:
            return MASK if str(value) in self._secrets else value
        return self._secrets.mask(value) if isinstance(value, str) else value

    def _scrub_blob(self, blob: Any) -> Any:
        """A file comes as base64, and stays usable if only the secret in it is masked."""
        with suppress(ValueError, TypeError):
            text = base64.b64decode(blob, validate=True).decode(errors="surrogateescape")
            if (masked := self._secrets.mask(text)) != text:
                return base64.b64encode(masked.encode(errors="surrogateescape")).decode()
        return self.scrub(blob)

    def guard_logs(self) -> None:
        """Until `release_logs`, mask what the HTTP and MCP libraries log."""
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._scrub_record)

    def release_logs(self) -> None:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self._scrub_record)

    def _scrub_record(self, record: logging.LogRecord) -> bool:
        # The SDK logs a traceback for each stray line of a server, and it quotes the line.
        record.msg, record.args, record.exc_info = self.scrub(record.getMessage()), (), None
        return True


def check_header(name: str, value: str, key: Key) -> None:
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise RemoteSetupError(
            key, "A header cannot carry this. Remove line breaks and characters outside ASCII."
        )
