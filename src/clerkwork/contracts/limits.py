"""The limits that every input is held to."""

from typing import Any

from clerkwork.contracts.values import MAX_DEPTH, Copier, NotJson
from clerkwork.errors import UsageError
from clerkwork.secrets.wrap import Secret

MAX_BYTES = 4 * 1024 * 1024
# The attachments of a message count apart. In base64 this is two files of the largest size.
MAX_ATTACHED_BYTES = 54 * 1024 * 1024
_TOO_MANY_FILES = "The attachments are over 40 MB together. Send them in several messages."


class InputTooLarge(UsageError):
    """An input is over the limit of size or of nesting."""


def admitted(value: Any, most_depth: int = MAX_DEPTH) -> Any:
    """A Python value as plain JSON with its secrets in the clear, if it is within the limits.

    A flat mapping that is JSON already comes back as it is, not as a copy.
    """
    if type(value) is dict:
        size, flat = 0, value
        for key, item in value.items():
            kind = type(item)
            if type(key) is not str or not key.isascii():
                break
            if kind is str and item.isascii():
                size += len(item)
            elif kind is int or kind is float:
                # NaN, infinity and huge numbers take the long way.
                if not -1e18 < item < 1e18:
                    break
            elif kind is not bool and item is not None:
                text = item.get_secret_value() if hasattr(item, "get_secret_value") else None
                if type(text) is not str or not text.isascii():
                    break
                size, flat = size + len(text), flat | {key: text}
            size += len(key) + 6
        else:
            if size <= MAX_BYTES:
                return flat
    return _InputCopier(value, most_depth).copy(value, 0)


class _InputCopier(Copier):
    counts_digits = True
    over_limit = InputTooLarge
    too_large = "The input is over 4 MiB. Pass large data by a path or a URL."

    def __init__(self, whole: Any, most_depth: int) -> None:
        super().__init__(whole)
        self.most_bytes = MAX_BYTES + _attached_bytes(whole)
        self.most_depth = most_depth

    def text_size(self, text: str) -> int:
        try:
            return len(text.encode())
        except UnicodeEncodeError:
            raise NotJson("The text is not valid Unicode.") from None

    def secret(self, secret: Any, depth: int) -> Any:
        return self.copy(
            secret.value if type(secret) is Secret else secret.get_secret_value(), depth
        )


def _attached_bytes(whole: Any) -> int:
    if type(whole) is not dict or type(files := whole.get("attachments")) is not list:
        return 0
    contents = (file.get("data") for file in files if type(file) is dict and "media_type" in file)
    if (size := sum(len(data) for data in contents if type(data) is str)) > MAX_ATTACHED_BYTES:
        raise InputTooLarge(_TOO_MANY_FILES)
    return size
