"""The secrets that a run has seen, so that it can recognise them in other text."""

from typing import Any, TypeVar

from clerkwork.paths import leaves
from clerkwork.secrets.wrap import Secret, mask_secrets, secrets_in, wrap_quotes

T = TypeVar("T")


class KnownSecrets:
    def __init__(self) -> None:
        self._texts = set[str]()

    def learn(self, value: Any) -> bool:
        """Note the secrets in a JSON value. True if any is new."""
        known = len(self._texts)
        self._texts |= secrets_in(value)
        for _, leaf in leaves(value):
            # Text from another run may quote a secret that only that run knows. All of it is one.
            if type(leaf) is Secret and leaf.shown and self.mask(leaf.value) == leaf.value:
                self._texts.add(leaf.value)
        return len(self._texts) > known

    def wrap(self, value: T) -> T:
        """Wrap any text in a JSON value that quotes one of them."""
        return wrap_quotes(value, self._texts) if self._texts else value

    def mask(self, text: str) -> str:
        return mask_secrets(text, self._texts)
