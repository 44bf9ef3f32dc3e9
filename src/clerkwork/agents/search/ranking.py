"""The one ranking of passages and of functions: by words and, with `Embeddings`, by meaning."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.agents.search.embeddings import Embeddings
from clerkwork.agents.search.text_index import TextIndex

if TYPE_CHECKING:
    from numpy.typing import NDArray

# How many candidates each way of scoring puts forward, beyond those that are asked for.
_DEPTH = 100
# Weights, beside 1 for the words of an entry's text and 1 for the query itself.
DETAIL_WEIGHT, MEANING_WEIGHT, CONTEXT_WEIGHT = 0.4, 1.0, 0.4


class Entry(NamedTuple):
    text: str
    # Words that count for less, and whose meaning is not ranked.
    detail: str = ""


class Ranking:
    """Entries by number. Its owner lets one thread in at a time.

    `collection` names the entries' vectors in the index on disk.
    """

    def __init__(self, collection: str, embeddings: Embeddings | None) -> None:
        self._collection = collection
        self._embeddings = embeddings
        self._texts: dict[int, str] = {}
        # Apart, because BM25 marks down a long text, and much detail would drown a good name.
        self._words, self._details = TextIndex(), TextIndex()
        self._vectors: NDArray[Any] | None = None

    def change(self, removed: Iterable[int], added: Mapping[int, Entry]) -> None:
        removed, texts = list(removed), {number: entry.text for number, entry in added.items()}
        self._words.change(removed, texts)
        self._details.change(
            removed, {n: entry.detail for n, entry in added.items() if entry.detail}
        )
        for number in removed:
            del self._texts[number]
        self._texts |= texts
        self._vectors = None

    def best(self, query: str, limit: int, *, context: str = "") -> list[int]:
        return self.candidates(query, limit, context=context)[:limit]

    def candidates(
        self, query: str, limit: int, *, context: str = "", without: Collection[int] = ()
    ) -> list[int]:
        """The best `limit`, and after them a hundred or more runners-up, if so many match.

        `context` is what was said before the query. It counts for less.
        """
        totals = defaultdict[int, float](float)
        for text, text_weight in ((query, 1.0), (context, CONTEXT_WEIGHT)):
            for weight, scores in self._scores(text, limit + len(without) + _DEPTH):
                scores = {n: score for n, score in scores.items() if n not in without and score > 0}
                # Each way of scoring has a scale of its own, so its best is taken as 1.
                top = max(scores.values(), default=0)
                for number, score in scores.items():
                    totals[number] += text_weight * weight * score / top
        return sorted(totals, key=lambda number: -totals[number])

    def _scores(self, text: str, depth: int) -> Iterator[tuple[float, dict[int, float]]]:
        if not text.strip():
            return
        yield 1.0, self._words.scores(text, depth)
        yield DETAIL_WEIGHT, self._details.scores(text, depth)
        if self._embeddings:
            yield MEANING_WEIGHT, self._similarities(self._embeddings, text, depth)

    def _similarities(self, embeddings: Embeddings, text: str, depth: int) -> dict[int, float]:
        if self._vectors is None:
            self._vectors = embeddings.of_collection(self._collection, [*self._texts.values()])
        if not self._texts:
            return {}
        cosines, numbers = self._vectors @ embeddings.of_query(text), list(self._texts)
        nearest = (-cosines).argsort()[:depth]
        # Some models put even unrelated texts at 0.7, so the last candidate is taken as 0.
        floor = cosines[nearest[-1]] if len(nearest) > 1 else 0
        return {numbers[at]: float(cosines[at] - floor) for at in nearest}
