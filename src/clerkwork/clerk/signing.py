"""Signed, expiring notes that a browser carries: sessions and answer links."""

import base64
import hashlib
import hmac
from typing import Any

from pydantic_core import from_json, to_json


def _text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _signature(key: bytes, body: str) -> bytes:
    return _text(hmac.digest(key, body.encode(errors="replace"), hashlib.sha256)).encode()


def sign(key: bytes, value: Any, expires: float) -> str:
    """A note that is safe in a URL or cookie. Its holder can read it, but not change it."""
    body = _text(to_json([value, expires]))
    return f"{body}.{_signature(key, body).decode()}"


def id_of(note: str) -> str:
    """Names a note, and cannot stand in for it."""
    return hashlib.sha256(note.encode(errors="replace")).hexdigest()[:16]


def verified(key: bytes, note: str, now: float) -> Any:
    """The value in a note, or None if the note is forged or has expired."""
    body, _, signature = note.partition(".")
    if not hmac.compare_digest(signature.encode(errors="replace"), _signature(key, body)):
        return None
    value, expires = from_json(base64.urlsafe_b64decode(body + "=="))
    return value if now < expires else None
