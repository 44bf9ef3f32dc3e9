"""Mask a trace's secrets before a model or a report sees any of it.

Nobody marked them, so they are known by their shape, their name, or the words that announce them.
One that is found in one place is masked in all.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from clerkwork.agents.models.tools.arguments import json_in
from clerkwork.explain.traces.exchange import TracedExchange, TracedMessage
from clerkwork.paths import leaves
from clerkwork.secrets.announced import secrets_announced
from clerkwork.secrets.detect import (
    is_secret_name,
    may_name_a_secret,
    names_a_password,
    read_environment,
)
from clerkwork.secrets.matching import SHORTEST_TRACED_SECRET, SecretTexts
from clerkwork.secrets.redact import Redact, credentials_in, redact_text, redact_value
from clerkwork.secrets.wrap import MASK

_SHORTEST_SECRET = 3
# A field such as `authorization` or `pass` may hold a status, which is no secret.
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}(?:[ _-][a-z]{1,15})*|[A-Z]{1,15}")
# Where a credential may stand with no name. Most texts have none, and are not searched further.
_PLACE_HINT = re.compile(r"://|%3[aA]|[bB](?:earer|EARER)")


class TraceMask:
    def __init__(self, exchanges: list[TracedExchange], redact: Redact) -> None:
        read_environment()
        found = {secret for secret in _secrets_of(exchanges) if len(secret) >= _SHORTEST_SECRET}
        short = sorted(secret for secret in found if len(secret) < SHORTEST_TRACED_SECRET)
        self._long = SecretTexts(found.difference(short))
        self._short = short and re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, short))})(?!\w)")
        self._redact = redact
        # Each span of an export repeats the conversation so far.
        self.text = cache(self._masked)

    def _masked(self, text: str) -> str:
        masked = self._masked_words(text)
        if (
            masked != text
            and _is_record(value := json_in(text))
            and not _is_record(json_in(masked))
        ):
            # A mask in place of a number needs quotes, or the fields could not be told apart.
            return json.dumps(redact_value(value, self._masked_words), ensure_ascii=False)
        return masked

    def _masked_words(self, text: str) -> str:
        text = self._long.mask(redact_text(text))
        return redact_text(self._short.sub(MASK, text) if self._short else text, self._redact)

    def exchange(self, exchange: TracedExchange) -> TracedExchange:
        tools = [
            replace(t, description=self.text(t.description), schema=self._value(t.schema))
            for t in exchange.tools
        ]
        return replace(
            exchange,
            messages=list(map(self._message, exchange.messages)),
            tools=tools,
            model=self.text(exchange.model),
            skipped=set(map(self.text, exchange.skipped)),
        )

    def _message(self, message: TracedMessage) -> TracedMessage:
        calls = tuple(replace(c, arguments=self._value(c.arguments)) for c in message.calls)
        return replace(message, text=self.text(message.text), calls=calls)

    def _value(self, value: Any) -> Any:
        return redact_value(value, self.text)


def _secrets_of(exchanges: list[TracedExchange]) -> Iterator[str]:
    texts: set[str] = set()
    for exchange in exchanges:
        yield from _in_fields(exchange.parameters)
        texts.update(tool.description for tool in exchange.tools)
        for message in exchange.messages:
            texts.add(message.text)
            texts.update(json.dumps(call.arguments) for call in message.calls)
    for text in texts:
        yield from _in_text(text)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict | list)


def _in_text(text: str) -> Iterator[str]:
    value = json_in(text) if text.lstrip().startswith(("{", "[")) else text
    return _in_fields(value) if _is_record(value) else _in_prose(text)


def _in_fields(value: Any) -> Iterator[str]:
    for path, leaf in leaves(value):
        if type(leaf) not in (str, int):
            continue
        name = next((key for key in reversed(path) if isinstance(key, str) and key != "value"), "")
        if names_a_password(name):
            yield str(leaf)
        # A bare `key` is a table's far more often than an API's.
        elif is_secret_name(name) and name.lower() not in ("key", "keys"):
            yield from _unlike_words([str(leaf)])
        if type(leaf) is str:
            yield from _in_text(leaf)


def _in_prose(text: str) -> Iterator[str]:
    if not _PLACE_HINT.search(text) and not may_name_a_secret(text):
        return
    for secret in secrets_announced(text):
        yield from (secret, secret.rstrip("?!"))
    yield from _unlike_words(text[start:end] for start, end in credentials_in(text))


def _unlike_words(values: Iterable[str]) -> Iterator[str]:
    for value in values:
        if not _PLAIN_WORDS.fullmatch(value := value.rstrip(".")) or len(value) > 24:
            yield value
