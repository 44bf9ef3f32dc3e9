"""How values are shown. Whatever a model or a user wrote stays text."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from clerkwork.fleet import unsafe_text
from clerkwork.forms.question import OPERATOR, ROLE_PREFIX, Question
from clerkwork.forms.wording import names
from clerkwork.serve.http.pages import pretty
from clerkwork.views.dialogue import ClosedQuestion

LONGEST_SHOWN = 10_000


@cache
def _markdown() -> MarkdownIt:
    # No images, and no links whose words could hide where they lead.
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable("table").disable(["image", "link", "autolink", "reference"])
    # A cell's alignment would be an inline style, which the content security policy forbids.
    parser.add_render_rule("th_open", lambda *_: "<th>")
    parser.add_render_rule("td_open", lambda *_: "<td>")
    return parser


def prose(text: str) -> Markup:
    """A model's Markdown: emphasis, lists, tables and code."""
    if len(text) > LONGEST_SHOWN:
        return Markup('<p class="typed">{}</p>').format(text)
    return Markup(_markdown().render(text))  # noqa: S704 - the parser escapes all HTML


def exact(value: Any) -> str:
    """A value as JSON, with each invisible character spelled out, so that none can mislead."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    odd = {char for char in set(text) if char != "\n" and unsafe_text(char)}
    return text.translate({ord(char): json.dumps(char)[1:-1] for char in odd})


def clipped(value: Any, most: int = LONGEST_SHOWN) -> str:
    text = pretty(value)
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def words(name: str) -> str:
    """A name from the code, as a heading."""
    text = names.words(name)
    return text[:1].upper() + text[1:]


def label(key: str) -> str:
    """A key in a value. One that may be data, such as `A-17` or an address, stays as it is."""
    return key.replace("_", " ") if re.fullmatch(r"[a-z]+(_[a-z]+)+", key) else key


def person(id: str) -> str:
    """The id that the journal has for someone, as others would call them."""
    kind, _, name = id.partition(":")
    known = {"operator": name or "the operator", "link": f"{name or 'someone'}, through a link"}
    return known.get(kind, id)


def fate(closed: ClosedQuestion) -> str:
    """What became of a question, for someone who was looking at it."""
    sentences = {
        "expired": "The time for an answer ran out.",
        "escalated": "This was not decided in time, and has been passed on to another role.",
        "cancelled": "This was cancelled, so it needs no answer.",
        "withdrawn": "This question was withdrawn, so it needs no answer.",
    }
    by = f" by {person(closed.by)}" if closed.by else ""
    return sentences.get(closed.fate) or f"This was already {closed.fate}{by}."


def subject(question: Question) -> str:
    """The call that a question is for. A workflow's own question, and a decision, say it themselves."""
    if question.arguments is not None or question.function == "ask":
        return ""
    return question.about or words(question.function)


def audience(question: Question) -> str:
    if question.audience.startswith(ROLE_PREFIX):
        return f"For the role {names.words(question.audience.removeprefix(ROLE_PREFIX))}"
    return "For the operator" if question.audience == OPERATOR else ""


def urgency(question: Question) -> str:
    """That an approval has been passed on to its role, or that they have been reminded."""
    role = question.escalated_from
    passed_on = f"escalated from {names.words(role)}" if role else ""
    said = ", ".join(filter(None, [passed_on, "reminded" if question.reminders else ""]))
    return said[:1].upper() + said[1:]


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (prose, exact, clipped, words, label, person, fate, subject, audience, urgency)
}
