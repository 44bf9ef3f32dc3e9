"""The text of each outgoing message, and how a question is answered in a channel. All of it is pure."""

import json

from clerkwork.channels.protocol import Button, Channel
from clerkwork.forms.locale import Locale
from clerkwork.forms.question import PERSON, Question
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.notation import visible
from clerkwork.views.dialogue import DOUBT_ANSWERS, ClosedQuestion

# A longer text is cut off, and a longer question is answered on a page that shows all of it.
MOST_PARTS = 10
_OWN_WORDS = ("approved", "refused", "answered", "expired", "escalated")


def phrase(code: str, language: str = "en", **values: str) -> str:
    return say(f"channel.{code}", Locale(language), **values)


def parts_of(channel: Channel, text: str) -> list[str]:
    parts = channel.split(text)
    if len(parts) > MOST_PARTS:
        return [*parts[: MOST_PARTS - 1], "\N{HORIZONTAL ELLIPSIS}"]
    return parts


def takes_typed_reply(channel: Channel, question: Question) -> bool:
    """For a question that is put to the run's own person, in their thread."""
    return not question.secret and (question.kind != "approve" or channel.has_buttons)


def question_text(question: Question, reminders: int, *, is_typed: bool) -> str:
    language = question.language
    lines = [phrase("reminder", language)] if reminders else []
    if question.escalated_from:
        lines.append(phrase("passed_on", language, role=question.escalated_from))
    lines.append(question.text if is_typed else question.bare_text)
    is_clipped = "\N{HORIZONTAL ELLIPSIS}" in question.text
    if question.arguments and (question.audience != PERSON or is_clipped):
        lines.append("")
        for name, value in question.arguments.items():
            lines.append(visible(f"{name}: {json.dumps(value, ensure_ascii=False)}"))
    return "\n".join(lines)


def buttons_for(question: Question) -> list[Button]:
    if question.kind == "approve":
        replies = {"yes": phrase("approve", question.language)}
        replies["no"] = phrase("refuse", question.language)
    else:
        replies = DOUBT_ANSWERS if question.kind == "in-doubt" else {}
    return [
        Button(label, f"{question.run} {question.id} {reply}") for reply, label in replies.items()
    ]


def outcome_text(closed: ClosedQuestion) -> str:
    language = closed.question.language
    outcome = phrase(closed.fate if closed.fate in _OWN_WORDS else "closed", language)
    if closed.by and closed.question.audience != PERSON:
        return phrase("by", language, outcome=outcome, who=visible(closed.by))
    return f"{outcome}."
