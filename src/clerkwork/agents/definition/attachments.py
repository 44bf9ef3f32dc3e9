"""Images and PDFs in a message."""

import base64
import binascii
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from clerkwork.agents.prompt.pieces import Piece
from clerkwork.contracts.limits import InputTooLarge
from clerkwork.errors import UsageError

MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
LARGEST = 20 * 2**20
# Of one result. MCP has an image three levels down, in `content` and then `resource`.
MOST_IMAGES, _DEEPEST_IMAGE = 20, 3

SCHEMA = {
    "type": "array",
    "description": "Images and PDFs that go with the message.",
    "items": {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "media_type": {"enum": sorted(set(MEDIA_TYPES.values()))},
            "data": {"type": "string", "contentEncoding": "base64"},
        },
        "required": ["media_type", "data"],
    },
}


def message_of(parts: Sequence[Any]) -> dict[str, Any]:
    """An agent's arguments, from a list of texts and paths."""
    texts = [part for part in parts if isinstance(part, str)]
    files = [_attachment(part) for part in parts if not isinstance(part, str)]
    return {"message": "\n".join(texts)} | ({"attachments": files} if files else {})


def _attachment(part: Any) -> dict[str, str]:
    if not isinstance(part, PathLike):
        raise UsageError(f"A message is made of texts and `Path`s, not a `{type(part).__name__}`.")
    path = Path(part)
    if not (media_type := MEDIA_TYPES.get(path.suffix.lower())):
        raise UsageError(f"{path} cannot be attached. Use one of {', '.join(MEDIA_TYPES)}.")
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > LARGEST:
        raise UsageError(f"{path} is larger than {LARGEST >> 20} MB. Attach a smaller file.")
    media_type = _type_of(data) or media_type
    return {"name": path.name, "media_type": media_type, "data": base64.b64encode(data).decode()}


def uploaded(name: str, data: bytes) -> dict[str, str]:
    """An attachment from a file that a person sent. Its bytes tell its type, whatever they claim."""
    name = name[:200]
    called = repr(name) if name else "A file"
    if len(data) > LARGEST:
        raise InputTooLarge(f"{called} is larger than {LARGEST >> 20} MB. Attach a smaller file.")
    if not (media_type := _type_of(data)):
        raise UsageError(f"{called} cannot be attached. Send a PNG, JPEG, GIF, WebP or PDF file.")
    named = {"name": name} if name else {}
    return named | {"media_type": media_type, "data": base64.b64encode(data).decode()}


def without_images(result: Any, images: list[tuple[str, str]], depth: int = 0) -> Any:
    """A result with each image moved to `images`, as its type and its base64.

    An image is an object with both, as an attachment and MCP's image block are.
    """
    if depth > _DEEPEST_IMAGE or type(result) not in (dict, list):
        return result
    if type(result) is list:
        return [without_images(item, images, depth + 1) for item in result]
    media_type = result.get("media_type") or result.get("mimeType") or result.get("mime_type")
    if type(media_type) is str and media_type in _SIGNATURES and media_type.startswith("image/"):
        key = "data" if "data" in result else "blob"
        if type(data := result.get(key)) is str and data:
            if len(images) >= MOST_IMAGES:
                return result | {key: "[not shown]"}
            images.append((media_type, data))
            return result | {key: f"[shown as image {len(images)}]"}
    return {key: without_images(item, images, depth + 1) for key, item in result.items()}


def with_true_type(piece: Piece) -> Piece:
    """Providers refuse a JPEG that is said to be a PNG, as one saved from a web page often is."""
    try:
        found = _type_of(base64.b64decode(piece.data[:16]))
    except (binascii.Error, ValueError):
        return piece
    return piece if found in (None, piece.media_type) else replace(piece, media_type=found or "")


def _type_of(data: bytes) -> str | None:
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, data, re.S)), None)
