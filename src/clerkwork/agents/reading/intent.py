"""Tell an answer from a change of subject, without a model call.

A mistake one way costs one model call, since the model gets the text and can call the function
again with it. A mistake the other way would act on words that were no answer, so in a chat doubt
declines. A reply that was aimed at the question declines only if it plainly gives up.
"""

import re
from contextlib import suppress

from clerkwork.forms.parsing.replies import Ambiguous, Unusable, agreement, interpret
from clerkwork.forms.question import Question

_FILLER = r"(?:(?:actually|oh|no|nah|wait|sorry|ok|okay|hm+|well|please|just|let'?s|and|but)\W+)*"
_GIVING_UP = (
    r"(?:forget (?:about )?(?:it|that|this)|never ?mind(?: that| it)?|nvm|scratch that"
    r"|(?:cancel|stop) (?:it|that|this)|don'?t bother"
    r"|(?:cancel|stop|forget(?: about)?) (?:the|my|this|that) (?:refund|request|quote|booking))"
)
_END_OF_CLAUSE = r"(?: please| then)?(?=\s*(?:$|[,.;:!\u2013\u2014]|- ))"
# Patterns are compiled on first use, since every command that answers imports this module.
_PLAIN_WITHDRAWAL = (
    rf"(?i)\s*{_FILLER}(?:on second thoughts?\W+)?{_GIVING_UP}"
    rf"(?:{_END_OF_CLAUSE}|(?= (?:and|where|what|when|how|can|i)\b))"
)
_WITHDRAWAL = (
    rf"{_FILLER}(?:{_GIVING_UP}\b|forget the\b"
    rf"|(?:cancel|stop|quit|abort|skip|drop|leave)(?: (?:it|that|this))?{_END_OF_CLAUSE}"
    r"|on second thoughts?\b|no thanks?(?: you)?\b|start (?:over|again)\b"
    r"|i(?:'d| would) rather not\b|i (?:don'?t|do not) want to\b|i'?ll keep (?:it|them)\b"
    r"|(?:i want to |let me )?(?:talk|speak) (?:to|with)\b)"
)
_LATER_WITHDRAWAL = r"[,.;!-]\s*(?:actually\W+)?(?:forget (?:it|that)|never ?mind)\b"
_ENQUIRY = (
    rf"{_FILLER}(?:(?:where|what|when|why|who|how)(?:'s| is| are| do| does| did| can| will)"
    r"|(?:can|could|would|will|do) you|(?:can|could|may) i)\b"
)
_QUESTION_MARK = r"[?\uff1f\u061f](?:\s|$)"
# Fewer words than this, that fit no answer, are a slip of the finger. The form asks again.
_SHORTEST_REMARK = 3
_LONGEST_OPENING = 200


def _words(text: str) -> str:
    return " ".join(text.replace("\u2019", "'").split())


def withdrawal_in(text: str) -> str:
    """The words with which a text begins by plainly giving up, such as "never mind", if any."""
    match = re.match(_PLAIN_WITHDRAWAL, _words(text[:_LONGEST_OPENING]))
    return match[0] if match else ""


def gives_up(question: Question, text: str) -> bool:
    """Whether a reply that was aimed at this question is plainly no answer to it."""
    if not (opening := withdrawal_in(text)) or _is_a_choice(question, text):
        return False
    if not question.secret:
        return True
    # A password may begin with any words, and must not reach the model.
    rest = _words(text)[len(opening) :].lstrip(" ,.;:!-").casefold()
    return not rest or bool(re.match(_ENQUIRY, rest))


def changes_the_subject(question: Question, text: str) -> bool:
    """Whether a line of a chat is about something other than the open question."""
    words = _words(text).casefold()
    if question.secret:
        return gives_up(question, text) or bool(re.fullmatch(rf"{_WITHDRAWAL}[.!]?", words))
    try:
        interpret(question, text)
    except Ambiguous:
        pass
    except Unusable:
        if agreement(text) is not None:
            return False
        return bool(re.match(_WITHDRAWAL, words)) or len(words.split()) >= _SHORTEST_REMARK
    if _is_a_choice(question, text):
        return False
    if re.match(_WITHDRAWAL, words) or re.search(_LATER_WITHDRAWAL, words):
        return True
    return bool(re.match(_ENQUIRY, words) or (re.search(_QUESTION_MARK, words) and " " in words))


def _is_a_choice(question: Question, text: str) -> bool:
    with suppress(Unusable):
        return bool(question.choices) and interpret(question, text) in question.choices
    return False
