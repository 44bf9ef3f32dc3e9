"""Keep a model's thinking, which some servers leave between tags in its text, out of its reply."""

import re
from collections.abc import Callable

TAGS = ("<think>", "</think>")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:)?!]")
# Families whose chat templates open the thinking, so that a server sends only its closing tag.
OPENED_BY_TEMPLATE = re.compile(r"deepseek-r1|qwq|thinking", re.IGNORECASE)


class ThinkingFilter:
    """Takes text as it arrives, and passes on what is outside the tags.

    `opened` says that the server's template may have opened the thinking, so that text is held
    back until a closing tag or the end shows what it was.
    """

    def __init__(
        self,
        on_text: Callable[[str], None] | None,
        tags: tuple[str, str] = TAGS,
        *,
        opened: bool = False,
    ) -> None:
        self._on_text = on_text
        self._open, self._close = tags
        self._inside = self._assumed = opened
        self._spoken: list[str] = []
        self._thought: list[str] = []
        self._held = ""
        # Whether the text closed thinking that it had not opened.
        self.closed_only = False

    def __call__(self, text: str) -> None:
        if not self._held and self._open[0] not in text:
            self._take(text)
            return
        rest = self._held + text
        while (tag := self._close if self._inside else self._open) in rest:
            before, _, rest = rest.partition(tag)
            self._take(before)
            self._inside, self._assumed = not self._inside, False
        partial = next((n for n in range(len(tag), 0, -1) if rest.endswith(tag[:n])), 0)
        rest, self._held = rest[: len(rest) - partial], rest[len(rest) - partial :]
        self._take(rest)

    def thinks_elsewhere(self) -> None:
        """The server sends thinking apart from the text, which then need not be held back."""
        if self._assumed and not self._thought:
            self._inside = self._assumed = False

    def _take(self, text: str) -> None:
        if self._inside:
            self._thought.append(text)
        elif text := text.lstrip() if self._thought and not self._spoken else text:
            self._spoken.append(text)
            if self._on_text:
                self._on_text(text)

    def finish(self) -> tuple[str, str]:
        """The thinking, and the reply."""
        self._take(self._held)
        thought, spoken = "".join(self._thought), "".join(self._spoken)
        if self._assumed:
            return "", thought
        before, found, after = spoken.partition(self._close)
        if found and not thought and not _is_mentioned(before, after):
            self.closed_only = True
            return before.strip(), after.lstrip()
        return thought.strip().removeprefix(self._open).lstrip(), spoken


def _is_mentioned(before: str, after: str) -> bool:
    """Whether a tag is quoted, or is a word in a sentence."""
    in_sentence = before.endswith(" ") and bool(_SENTENCE_GOES_ON.match(after))
    return in_sentence or before.endswith(("`", '"', "'"))
