"""The files that come with a message, in a form or as base64."""

import base64
from collections.abc import Sequence

from clerkwork.agents.definition.attachments import uploaded
from clerkwork.errors import UsageError

MOST_FILES = 20


def attachments_from(files: Sequence[tuple[str, bytes | str]]) -> list[dict[str, str]]:
    """Each file is a name with its bytes, its base64 or a `data:` URL."""
    if len(files) > MOST_FILES:
        raise UsageError(f"A message takes {MOST_FILES} files at most. Send them in several.")
    return [uploaded(name, _bytes_of(content)) for name, content in files]


def _bytes_of(content: bytes | str) -> bytes:
    if isinstance(content, bytes):
        return content
    if content.startswith("data:"):
        content = content.partition(";base64,")[2] or content
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise UsageError(
            "A file must be sent in base64, or as a `data:` URL. The server fetches no address."
        ) from None
