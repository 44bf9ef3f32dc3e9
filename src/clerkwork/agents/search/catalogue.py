"""The functions of an agent that has too many to show, which its model searches instead."""

import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from typing import Any

from clerkwork.agents.prompt.loaded import Found
from clerkwork.agents.search.embeddings import Embeddings
from clerkwork.agents.search.ranking import Entry, Ranking
from clerkwork.agents.search.text_index import COMMON_WORDS
from clerkwork.runs.programs import Target

FOUND_AT_ONCE = 5
# The characters of the words that are suggested after a search that finds little.
LONGEST_HINT = 500
# Where a word ends inside `getHTTPStatus` or `Sha256Sum`.
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Catalogue:
    def __init__(
        self, agent: str, functions: Mapping[str, Target], embeddings: Embeddings | None
    ) -> None:
        self._names = list(functions)
        self._vocabulary = {
            name: (_plain_words(name), _plain_words(function.contract.description))
            for name, function in functions.items()
        }
        self._lock = threading.Lock()
        self._ranking = Ranking(f"functions {agent}", embeddings)
        self._ranking.change((), dict(enumerate(map(_entry, functions.values()))))

    def search(self, query: str, hidden: Collection[str], in_view: Collection[str]) -> Found:
        """What a model gets: the best matches or, if it has all of those, the next ones."""
        matches = self.matches(query, hidden)
        best = matches[:FOUND_AT_ONCE]
        rest = [name for name in matches[FOUND_AT_ONCE:] if name not in in_view]
        known: list[str] = []
        if rest and all(name in in_view for name in best):
            known, best, rest = best, rest[:FOUND_AT_ONCE], rest[FOUND_AT_ONCE:]
        return Found(best, known, bool(rest), () if rest else self._commonest_words(hidden))

    def _commonest_words(self, hidden: Collection[str]) -> list[str]:
        """Those of names come first, since descriptions are mostly filler."""
        in_names, in_descriptions = Counter[str](), Counter[str]()
        for name, (of_name, of_description) in self._vocabulary.items():
            if name not in hidden:
                in_names.update(of_name)
                in_descriptions.update(of_description)
        words = dict.fromkeys(w for w, _ in in_names.most_common() + in_descriptions.most_common())
        ends = accumulate(len(word) + len(", ") for word in words)
        return [word for word, end in zip(words, ends, strict=True) if end <= LONGEST_HINT]

    def matches(self, query: str, hidden: Collection[str]) -> list[str]:
        """Names, best first. A function whose very name is in the query leads."""
        without = {number for number, name in enumerate(self._names) if name in hidden}
        with self._lock:
            best = self._ranking.candidates(_words(query), FOUND_AT_ONCE, without=without)
        quoted = {word.strip(".") for word in re.findall(r"[\w.-]+", query)}
        # A name such as `search` is also a plain word, and leads only where it is the whole query.
        named = [
            name
            for name in self._names
            if name == query.strip() or (name in quoted and " " in _words(name))
        ]
        found = dict.fromkeys([*named, *(self._names[number] for number in best)])
        return [name for name in found if name not in hidden]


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


def _plain_words(text: str) -> list[str]:
    words = re.findall(r"\b[^\W\d]{2,20}\b", _words(text).lower())
    return [word for word in dict.fromkeys(words) if word not in COMMON_WORDS]


def _words(text: str) -> str:
    """`send_sms`, `sms.send` and `sendSms` as words."""
    return re.sub(r"_+|(?<=\w)[.-](?=\w)", " ", _WORD_BREAK.sub(" ", text))
