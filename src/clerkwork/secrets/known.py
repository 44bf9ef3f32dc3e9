"""The secrets that a run knows of, and what it does to values and errors before they are stored."""

import logging
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from clerkwork.paths import map_leaves
from clerkwork.secrets.detect import detector
from clerkwork.secrets.matching import (
    SHORTEST_TRACED_SECRET,
    MaskedStream,
    SecretTexts,
    TextIndex,
    mask_spans,
)
from clerkwork.secrets.redact import Redact, redact_error, redact_text, redact_value
from clerkwork.secrets.wrap import FIELD_NAME, MASK, Secret, revealed, secrets_in

T = TypeVar("T")

_PLAIN_WORD = re.compile(r"[a-z_]{1,20}")
_NEVER_PRIVATE = frozenset({bool, float, type(None)})
_NEVER_A_KEY = _NEVER_PRIVATE | {int}


class KnownSecrets:
    """`texts` may be shared with the other runs of a conversation. `redact` is the `Clerk`'s."""

    __slots__ = ("_redact", "_short", "_texts")

    def __init__(self, texts: SecretTexts | None = None, redact: Redact = None) -> None:
        self._texts = texts
        self._redact = redact
        self._short: TextIndex | None = None

    def learn(self, value: Any) -> bool:
        """Note the secrets in a JSON value. True if it holds any."""
        secrets = list(secrets_in(value))
        for secret in secrets:
            if len(secret) < SHORTEST_TRACED_SECRET:
                self._short = self._short or TextIndex(1)
                self._short.add(secret)
            else:
                self._texts = SecretTexts() if self._texts is None else self._texts
                self._texts.add(secret)
        return bool(secrets)

    def share(self, texts: SecretTexts) -> None:
        """Add what is known to `texts`, and keep it there from now on."""
        if texts is not self._texts:
            for secret in self._texts or ():
                texts.add(secret)
            self._texts = texts

    # Text

    def mask(self, text: str) -> str:
        """Text with the known secrets masked."""
        return self._texts.mask(text) if self._texts else text

    def masking(self, send: Callable[[str], None]) -> Callable[[str], None]:
        """`mask` for text that comes in fragments. The end is held back, for the whole to bring."""
        return MaskedStream(self._texts, send) if self._texts else send

    def redact_text(self, text: str) -> str:
        """Text that no function needs, with the known secrets and keys masked and `redact` applied."""
        return self._redacted(redact_text(self.mask(text)))

    def redact_error(self, message: str) -> str:
        """The same for an error, where a secret as short as a CVV is masked if it stands alone."""
        message = self.mask(message)
        if self._short:
            found = self._short.spans(message)
            message = mask_spans(message, (at for at in found if _stands_alone(message, *at)))
        return self._redacted(redact_error(message))

    def _redacted(self, text: str) -> str:
        try:
            return str.__str__(self._redact(text)) if self._redact else text
        except Exception as error:
            # This may be the result of a call that has happened, so it is sealed and not lost.
            message = "`redact` failed with %s, so all of a text is masked. It must return a str."
            logging.getLogger("clerkwork").error(message, type(error).__name__)
            return MASK

    # JSON values

    def wrap(self, value: T) -> T:
        """Wrap each text that quotes a known secret, holds a key, or is changed by `redact`."""
        if type(value) in (_NEVER_PRIVATE if self._redact or self._texts else _NEVER_A_KEY):
            return value
        if self._redact:
            return self._wrapped(value, self.redact_text)
        if _may_hold_a_key(value):
            return self._wrapped(value, lambda text: redact_text(self.mask(text)))
        return self._wrapped(value, self.mask) if self._texts else value

    def wrap_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """`wrap` for arguments, which must stay a mapping whatever their names."""
        if type(wrapped := self.wrap(values)) is dict:
            return wrapped
        return {name: self.wrap(value) for name, value in values.items()}

    def wrap_quotes(self, value: T) -> T:
        """Wrap only the texts that quote a known secret."""
        if self._texts and _may_quote(value, self._texts):
            return self._wrapped(value, self.mask)
        return value

    def with_what_is_quoted(self, value: T) -> T:
        """For a wrapped value that is sent to a run, whose worker may not know these secrets yet."""
        if not (texts := self._texts):
            return value

        def note(leaf: Any) -> Any:
            if type(leaf) is not Secret or not leaf.shown:
                return leaf
            text = leaf.value if type(leaf.value) is str else _json(leaf.value)
            quoted = {text[start:end] for start, end in texts.spans(text)}
            return Secret(leaf.value, leaf.shown, sorted({*leaf.holds, *quoted}))

        return map_leaves(value, note)  # type: ignore[no-any-return]

    def redact_value(self, value: Any) -> Any:
        """For a value that only a model will read. Keys, and what `redact` removes, are not kept."""
        if self._redact or _may_hold_a_key(value):
            return redact_value(self.wrap_quotes(value), lambda t: self._redacted(redact_text(t)))
        return self.wrap_quotes(value)

    def _wrapped(self, value: T, clean: Callable[[str], str]) -> T:
        def wrap(item: Any) -> Any:
            if type(item) is str or type(item) is int:
                shown = clean(text := str(item))
                return item if shown == text else Secret(item, shown or MASK)
            if type(item) is Secret and item.shown:
                return self._masked_further(item, item.shown)
            if type(item) is list:
                return list(map(wrap, item))
            if type(item) is not dict:
                return item
            fields = {key: wrap(field) for key, field in item.items()}
            names = [clean(key) if self._may_be_data(key) else key for key in item]
            if names == list(item):
                return fields
            # A key cannot be sealed alone, so its mapping is.
            if any(secrets_in(item)):
                return Secret(revealed(item))
            pairs = (f"{_json(n)}:{_json(f)}" for n, f in zip(names, fields.values(), strict=True))
            return Secret(revealed(item), f"{{{','.join(pairs)}}}")

        return wrap(value)  # type: ignore[no-any-return]

    def _masked_further(self, quote: Secret, shown: str) -> Secret:
        """It may have been wrapped before one of the secrets in it was known."""
        shown = self.mask(shown)
        # If `redact` has changed a part of the secret, the rest of it can no longer be found.
        if type(quote.value) is str and self.mask(quote.value).count(MASK) > shown.count(MASK):
            shown = MASK
        return Secret(quote.value, shown, quote.holds)

    def _may_be_data(self, key: str) -> bool:
        """A secret that is a plain word does not count in a key, since fields have such names."""
        if not FIELD_NAME.fullmatch(key):
            return True
        found = self._texts.spans(key) if self._texts else []
        return not all(_PLAIN_WORD.fullmatch(key, *span) for span in found)


def _json(value: Any) -> str:
    return to_json(value, fallback=repr).decode()


def _may_hold_a_key(value: Any) -> bool:
    try:
        return detector().may_find(to_json(value, fallback=repr))
    except PydanticSerializationError:
        # The journal refuses it, and says why.
        return False


def _may_quote(value: Any, texts: SecretTexts) -> bool:
    """One search of a large value's JSON is far quicker than a search of each text in it."""
    if type(value) not in (dict, list):
        return True
    wrapped: list[Secret] = []
    try:
        text = to_json(value, fallback=wrapped.append).decode()
    except PydanticSerializationError:
        return True
    return bool(wrapped) or "\\" in text or bool(texts.spans(text))


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Digits may touch letters, as in `cvv737`, and anything may follow an escape, such as `%22`."""
    joins = str.isdigit if text[start:end].isdigit() else str.isalnum
    before = "" if text[start - 3 : start - 2] == "%" else text[start - 1 : start]
    return not (joins(before) or joins(text[end : end + 1]))
