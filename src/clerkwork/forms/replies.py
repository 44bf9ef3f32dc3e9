"""Read a reply as a person typed it."""

import json
import re
from typing import Any

from clerkwork.forms.question import Question

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


class Unusable(Exception):
    """The reply cannot be used. The message tells the person why, and never quotes the reply."""


def interpret(question: Question, reply: Any) -> Any:
    """The JSON value that a reply means. Text is read by the question's type."""
    if not isinstance(reply, str):
        if question.choices and reply not in question.choices:
            raise Unusable("That is not one of the choices.")
        return reply
    text, kind = reply.strip(), question.schema.get("type")
    if not text:
        raise Unusable("I didn't catch that.")
    if kind == "boolean":
        if text.lower() not in _YES_NO:
            raise Unusable("A yes or a no will do.")
        return _YES_NO[text.lower()]
    if question.choices:
        for choice in question.choices:
            if str(choice).lower() == text.lower():
                return choice
        raise Unusable("That is not one of the choices.")
    if kind in ("number", "integer"):
        if not re.fullmatch(r"-?[0-9]{1,300}(\.[0-9]+)?", text):
            raise Unusable("I need a number here.")
        return float(text) if "." in text else int(text)
    if kind == "string":
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text
