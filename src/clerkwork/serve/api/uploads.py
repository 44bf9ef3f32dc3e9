"""The files that come with a message, in a form or as base64."""

import base64
from collections.abc import Sequence

from clerkwork.agents.definition.attachments import uploaded
from clerkwork.contracts.limits import InputTooLarge, admitted
from clerkwork.contracts.values import NotJson
from clerkwork.errors import UsageError
from clerkwork.serve.http.replies import TooLarge

MOST_FILES = 20


def checked_attachments(
    text: str, files: Sequence[tuple[str, bytes | str]]
) -> list[dict[str, str]]:
    """Refuses an empty or oversized message. A file is a name with bytes, base64 or a `data:` URL."""
    if not (text.strip() or files):
        raise UsageError("A message needs a `text`, or a file.")
    if len(files) > MOST_FILES:
        raise UsageError(f"A message takes {MOST_FILES} files at most. Send them in several.")
    try:
        admitted(text)
        return [uploaded(name, _bytes_of(content)) for name, content in files]
    except InputTooLarge as error:
        raise TooLarge(str(error)) from None
    except NotJson as error:
        raise UsageError(str(error)) from None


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
