"""The functions of an agent that has too many to show, which its model searches instead."""

import re
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from clerkwork.agents.search.embeddings import Embeddings
from clerkwork.agents.search.ranking import Entry, Ranking
from clerkwork.runs.programs import Target

FOUND_AT_ONCE = 5
# Where a word ends inside `getHTTPStatus` or `Sha256Sum`.
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Catalogue:
    def __init__(
        self, agent: str, functions: Mapping[str, Target], embeddings: Embeddings | None
    ) -> None:
        self._names = list(functions)
        self._lock = threading.Lock()
        self._ranking = Ranking(f"functions {agent}", embeddings)
        self._ranking.change((), dict(enumerate(map(_entry, functions.values()))))

    def find(self, query: str, hidden: Collection[str] = ()) -> list[str]:
        """Names, best first. A function whose very name is in the query leads."""
        without = {number for number, name in enumerate(self._names) if name in hidden}
        with self._lock:
            best = self._ranking.best(_words(query), FOUND_AT_ONCE, without=without)
        quoted = {word.strip(".") for word in re.findall(r"[\w.-]+", query)}
        # A name such as `search` is also a plain word, and leads only where it is the whole query.
        named = [
            name
            for name in self._names
            if name == query.strip() or (name in quoted and " " in _words(name))
        ]
        found = dict.fromkeys([*named, *(self._names[number] for number in best)])
        return [name for name in found if name not in hidden][:FOUND_AT_ONCE]


def _entry(function: Target) -> Entry:
    contract = function.contract
    fields = "" if function.speaks_for_a_model else " ".join(_wording(contract.model_schema))
    return Entry(f"{_words(function.name)}. {_words(contract.description)}", _words(fields))


def _wording(schema: Mapping[str, Any]) -> Iterator[str]:
    """The names, descriptions and choices of a schema's own fields."""
    for name, field in schema.get("properties", {}).items():
        yield name
        if isinstance(field, dict):
            yield from map(str, [field.get("description", ""), *field.get("enum", ())])


def _words(text: str) -> str:
    """`send_sms`, `sms.send` and `sendSms` as words."""
    return re.sub(r"_+|(?<=\w)[.-](?=\w)", " ", _WORD_BREAK.sub(" ", text))
