"""Encrypt secrets with a key that is kept outside the journal."""

import base64
import hashlib
import hmac
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from clerkwork.errors import SealError

KEY_VARIABLE = "CLERKWORK_KEY"
_KEY_BYTES, _ID_BYTES, _NONCE_BYTES = 32, 4, 12
# Stands in place of what was masked in an event and, for lack of a key, is stored nowhere.
NOT_KEPT = bytes(_ID_BYTES)
_HOW_TO_MAKE_ONE = "Make one with `clerkwork key new`."


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(_KEY_BYTES)).decode()


def parse_keys(text: str, source: str) -> list[bytes]:
    """Read one key, or several separated by commas or lines. The first seals; all of them open."""
    keys = []
    for word in text.replace(",", " ").split() or [""]:
        try:
            key = base64.b64decode(word.rstrip("=") + "=", altchars=b"-_", validate=True)
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            raise SealError(f"{source} must be 32 bytes in URL-safe base64. {_HOW_TO_MAKE_ONE}")
        keys.append(key)
    return keys


def key_id(key: bytes) -> bytes:
    return hmac.digest(key, b"id", hashlib.sha256)[:_ID_BYTES]


class Sealer:
    """AES-256-GCM under `CLERKWORK_KEY` or, without that, a key file that is made on first use."""

    def __init__(self, key_file: Path | None) -> None:
        self.key_file = key_file
        self.can_make_key = key_file is not None
        self._variable = os.environ.get(KEY_VARIABLE)
        self._known_ids: set[bytes] = set()
        self._matched = False

    @property
    def uses_file(self) -> bool:
        return not self._variable and self.key_file is not None

    @property
    def is_set_up(self) -> bool:
        """Whether this process has been given a key, or the journal has one."""
        return bool(self._variable or self._known_ids)

    @property
    def is_keyless(self) -> bool:
        """Whether the journal has no key, and none can be made for it."""
        return not (self.can_make_key or self.is_set_up)

    def expect(self, ids: set[bytes]) -> None:
        """Note the ids of the keys that the journal is sealed with."""
        self._known_ids |= ids
        self._matched = False
        if self._known_ids:
            # A key file that fits now is followed through later rotations.
            with suppress(SealError):
                self.check()

    @property
    def keys(self) -> list[bytes]:
        """The file is read each time, since another process may have rotated it."""
        if not self._variable:
            keys = parse_keys(self._key_file_text(), f"The key in {self.key_file}")
        else:
            keys = parse_keys(self._variable, KEY_VARIABLE)
        if not self._matched:
            ids = set(map(key_id, keys))
            if self._known_ids and self._known_ids.isdisjoint(ids):
                raise self._wrong_key()
            self._known_ids, self._matched = self._known_ids | ids, True
        return keys

    def check(self) -> None:
        """Raise `SealError` unless a secret could be sealed now."""
        _ = self.keys

    def add_key_to_file(self) -> None:
        """The key that was first stays behind the new one, for writes that are under way."""
        if self.key_file:
            previous = base64.urlsafe_b64encode(self.keys[0]).decode()
            write_key_file(self.key_file, f"{new_key()}\n{previous}", replace=True)

    def _key_file_text(self) -> str:
        if self.key_file is None:
            raise SealError(
                f"A secret must be sealed, and {KEY_VARIABLE} is not set. Give every process the "
                f"same key. {_HOW_TO_MAKE_ONE}"
            )
        try:
            if not self.key_file.exists():
                if self._known_ids:
                    raise self._wrong_key()
                write_key_file(self.key_file, new_key(), replace=False)
            return self.key_file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise SealError(
                f"The key file {self.key_file} cannot be used: {error.strerror}. "
                f"Fix its permissions, or set {KEY_VARIABLE}."
            ) from None

    def _wrong_key(self) -> SealError:
        or_file = f", or put back {self.key_file}" if self.key_file else ""
        return SealError(
            "This journal's secrets were sealed with a key that this process does not have. "
            f"Set {KEY_VARIABLE} to that key{or_file}."
        )

    def seal(self, plain: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key, nonce = self.keys[0], os.urandom(_NONCE_BYTES)
        return key_id(key) + nonce + AESGCM(key).encrypt(nonce, plain, None)

    def open(self, sealed: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if sealed == NOT_KEPT:
            raise SealError(
                f"A value of this run held something private and was not stored, since {KEY_VARIABLE} "
                "was not set. Set it in every process, and fork the run from the step that gave it."
            )
        if not self._known_ids:
            self.expect({sealed_with(sealed)})
        key = next((key for key in self.keys if key_id(key) == sealed_with(sealed)), None)
        if key is None:
            raise self._wrong_key()
        body = sealed[_ID_BYTES:]
        try:
            return AESGCM(key).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise SealError("A sealed secret was changed. Restore the journal.") from None

    def derive(self, purpose: str) -> bytes:
        """A key for another purpose, such as signing links, that outlives restarts."""
        return hmac.digest(self.keys[0], f"derive:{purpose}".encode(), hashlib.sha256)


class Discarder(Sealer):
    """Takes the place of a sealer that has no key."""

    def seal(self, plain: bytes) -> bytes:
        return NOT_KEPT


def sealed_with(sealed: bytes) -> bytes:
    return bytes(sealed[:_ID_BYTES])


def write_key_file(path: Path, text: str, *, replace: bool) -> None:
    """Write a 0600 file whole or not at all. Of two processes that race to make it, one wins."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".key-")
    try:
        with os.fdopen(descriptor, "w", encoding="ascii") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(descriptor)
        with suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
