"""Find secrets in text, as they are or encoded, in a time that does not grow with their number."""

import base64
import codecs
import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, compress, count, islice
from operator import sub
from typing import TypeAlias
from urllib.parse import unquote

from clerkwork.secrets.wrap import MASK

Span: TypeAlias = tuple[int, int]
# A text's length, the sum of its characters, and its hash. The first two say where to try the third.
Digest: TypeAlias = tuple[int, int, str]

# Anything shorter turns up in ordinary text by chance.
SHORTEST_TRACED_SECRET = 4
_LONGEST_PIN = 6
# Up to this many, searching for each in turn is quicker than looking up each place of the text.
_FEW = 48
# JSON inside JSON, or a URL inside either.
_LAYERS_OF_ESCAPES = 2

_BASE64 = re.compile(r"[A-Za-z0-9+/]{6,}={0,2}")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


def _unslashed(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    return (
        json.loads(f'"{escape}"') if escape[1] == "u" else codecs.decode(escape, "unicode_escape")
    )


def _unescaped_html(escape: str) -> str:
    import html

    return html.unescape(escape)


# For URLs, for JSON and `repr`, and for HTML: how an escape starts, all of it, and its meaning.
_ESCAPES: tuple[tuple[str, str, Callable[[str], str]], ...] = (
    ("%", r"(?i)%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}", unquote),
    (
        "\\",
        r"\\(?:u[dD][89abAB](?i:[0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u[0-9a-fA-F]{4}"
        r"|x[0-9a-fA-F]{2}|.)",
        _unslashed,
    ),
    ("&", r"&#?\w{1,10};", _unescaped_html),
)


class TextIndex:
    """A set of texts, none shorter than `shortest`, and their places in another text."""

    def __init__(self, shortest: int) -> None:
        self.texts: set[str] = set()
        self._shortest = shortest
        self._lengths: dict[str, set[int]] = {}
        self._hashes: dict[int, dict[int, set[str]]] = {}

    def add(self, text: str) -> None:
        self.texts.add(text)
        self._lengths.setdefault(text[: self._shortest], set()).add(len(text))

    def digests(self) -> list[Digest]:
        return [(len(text), sum(map(ord, text)), _hash(text)) for text in self.texts]

    def add_digest(self, length: int, total: int, hashed: str) -> None:
        self._hashes.setdefault(length, {}).setdefault(total, set()).add(hashed)

    def _by_digest(self, text: str) -> Iterator[Span]:
        sums = [0, *accumulate(map(ord, text))]
        for length, by_total in self._hashes.items():
            totals = map(sub, islice(sums, length, None), sums)
            for start in compress(count(), map(by_total.__contains__, totals)):
                end = start + length
                if _hash(text[start:end]) in by_total[sums[end] - sums[start]]:
                    yield start, end

    def spans(self, text: str) -> Iterator[Span]:
        if self._hashes:
            yield from self._by_digest(text)
        texts, lengths, width = self.texts, self._lengths, self._shortest
        if len(texts) <= _FEW:
            for wanted in texts:
                start = -1
                while (start := text.find(wanted, start + 1)) >= 0:
                    yield start, start + len(wanted)
            return
        for start in [at for at in range(len(text)) if text[at : at + width] in lengths]:
            for length in lengths[text[start : start + width]]:
                if start + length <= len(text) and text[start : start + length] in texts:
                    yield start, start + length

    def is_in(self, text: str) -> bool:
        return next(self.spans(text), None) is not None


def _hash(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=16).hexdigest()


class SecretTexts:
    """Secrets that are long enough to be recognised in any text."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.longest = 0
        self._secrets: set[str] = set()
        self._plain = TextIndex(SHORTEST_TRACED_SECRET)
        self._base64 = TextIndex(SHORTEST_TRACED_SECRET)
        for secret in secrets:
            self.add(secret)

    def __bool__(self) -> bool:
        return self.longest > 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._secrets)

    def __contains__(self, text: str) -> bool:
        return text in self._secrets

    def add(self, secret: str) -> None:
        if len(secret) < SHORTEST_TRACED_SECRET or secret in self._secrets:
            return
        self._secrets.add(secret)
        self.longest = max(self.longest, len(secret))
        raw = secret.encode(errors="replace")
        # As it is, as a form sends it, and as its bytes read.
        for spelling in (
            secret,
            secret.replace(" ", "+"),
            raw.decode("latin-1"),
            *_regrouped(secret),
        ):
            self._plain.add(spelling)
        # Base64 works in threes, so there are three ways to write it. Its neighbours blur the ends.
        for before in range(3):
            encoded = base64.b64encode(bytes(before) + raw).decode()
            self._base64.add(encoded[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3])

    def digests(self) -> tuple[list[Digest], list[Digest]]:
        """Enough to recognise the secrets, and not to read them."""
        return self._plain.digests(), self._base64.digests()

    def add_digests(self, digests: tuple[list[Digest], list[Digest]]) -> None:
        for index, each in zip((self._plain, self._base64), digests, strict=True):
            for length, total, hashed in each:
                index.add_digest(length, total, hashed)
                self.longest = max(self.longest, length)

    def mask(self, text: str) -> str:
        return mask_spans(text, self.spans(text)) if self.longest else text

    def spans(self, text: str, layers: int = _LAYERS_OF_ESCAPES) -> list[Span]:
        if len(text) < SHORTEST_TRACED_SECRET:
            return []
        found = [span for span in self._plain.spans(text) if not _is_inside_a_figure(text, *span)]
        found += self._in_base64(text)
        for sign, pattern, meaning in _ESCAPES if layers else ():
            if sign in text:
                found += self._behind_escapes(text, re.compile(pattern), meaning, layers - 1)
        return found

    def _in_base64(self, text: str) -> Iterator[Span]:
        text = text.replace("-", "+").replace("_", "/")
        if not self._base64.is_in(text):
            return
        for word in _BASE64.finditer(text):
            # A few letters match by chance in any large file, so decoding has the last word.
            if self._base64.is_in(word[0]) and any(map(self._plain.is_in, _decodings(word[0]))):
                yield word.span()

    def _behind_escapes(
        self, text: str, escape: re.Pattern[str], meaning: Callable[[str], str], layers: int
    ) -> list[Span]:
        plain = escape.sub(lambda match: meaning(match[0]), text)
        if plain == text or not (found := self.spans(plain, layers)):
            return []
        # Where each escape ends in `plain`, and how far `text` is ahead from there on.
        ends, ahead = [0], [0]
        for match in escape.finditer(text):
            ahead.append(ahead[-1] + len(match[0]) - len(meaning(match[0])))
            ends.append(match.end() - ahead[-1])

        def in_text(place: int) -> int:
            return place + ahead[bisect_right(ends, place) - 1]

        return [(in_text(start), in_text(end)) for start, end in found]


class MaskedStream:
    """Passes text on as it arrives, less its last stretch, where a secret may have begun."""

    def __init__(self, secrets: SecretTexts, send: Callable[[str], None]) -> None:
        self._secrets = secrets
        self._send = send
        self._held = ""

    def __call__(self, fragment: str) -> None:
        self._held = text = self._held + fragment
        # An escape for a URL makes three characters of one.
        if (cut := len(text) - 3 * self._secrets.longest) <= 0:
            return
        spans = sorted(self._secrets.spans(text), reverse=True)
        for start, end in spans:
            cut = start if start < cut < end else cut
        if cut:
            self._held = text[cut:]
            self._send(mask_spans(text[:cut], (span for span in spans if span[0] < cut)))


def _regrouped(secret: str) -> list[str]:
    """A card or account number, as code tidies it and as it is printed."""
    compact = secret.replace(" ", "").replace("-", "")
    if not re.fullmatch(r"(?:[A-Za-z]{2})?\d{2}[\dA-Za-z]{0,4}\d{6,28}", compact):
        return []
    fours = re.findall(".{1,4}", compact)
    return [compact, compact.upper(), " ".join(fours), "-".join(fours)]


def _is_inside_a_figure(text: str, start: int, end: int) -> bool:
    """The PIN 2027 is not what `2027-01-05` or `12027.50` says, and a mask there would show it."""
    if end - start > _LONGEST_PIN or not text[start:end].isdecimal():
        return False
    before, after = text[max(start - 3, 0) : start], text[end : end + 2]
    is_escape = before[:1] == "%"
    return bool(re.match(r"[-.]?\d", after) or (re.search(r"\d[-.]?$", before) and not is_escape))


def _decodings(word: str) -> Iterator[str]:
    """Letters before an encoded text may run into it, so it can start at any of four places."""
    for start in range(4):
        digits = word[start:].rstrip("=")
        whole = digits[:-1] if len(digits) % 4 == 1 else digits
        yield base64.b64decode(whole + "==").decode("latin-1")


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap get one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text
