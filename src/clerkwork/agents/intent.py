"""Tell an answer from a change of subject, without a model call.

A mistake one way costs one model call, since the model gets the text and can call the function
again with it. A mistake the other way would act on words that were no answer, so doubt declines.
"""

import re

from clerkwork.forms.question import Question
from clerkwork.forms.replies import Ambiguous, Unusable, agreement, interpret

_FILLER = r"(?:(?:actually|oh|no|nah|wait|sorry|ok|okay|hm+|well|please|just|let'?s|and|but)\W+)*"
_WITHDRAWAL = re.compile(
    rf"{_FILLER}(?:forget (?:about )?(?:it|that|this|the)\b|never ?mind\b|nvm\b|scratch that\b"
    r"|(?:cancel|stop|quit|abort|skip|drop|leave)(?: (?:it|that|this))?(?: please)?\s*(?:$|[,.;!])"
    r"|(?:cancel|stop) (?:the|my|this|that) (?:refund|request|quote|booking)\b"
    r"|on second thoughts?\b|don'?t bother\b|no thanks?(?: you)?\b|start (?:over|again)\b"
    r"|i(?:'d| would) rather not\b|i (?:don'?t|do not) want to\b|i'?ll keep (?:it|them)\b"
    r"|(?:i want to |let me )?(?:talk|speak) (?:to|with)\b)"
)
_LATER_WITHDRAWAL = re.compile(r"[,.;!-]\s*(?:actually\W+)?(?:forget (?:it|that)|never ?mind)\b")
_ENQUIRY = re.compile(
    rf"{_FILLER}(?:(?:where|what|when|why|who|how)(?:'s| is| are| do| does| did| can| will)"
    r"|(?:can|could|would|will|do) you|(?:can|could|may) i)\b"
)
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f](?:\s|$)")
# Fewer words than this, that fit no answer, are a slip of the finger. The form asks again.
_SHORTEST_REMARK = 3


def changes_the_subject(question: Question, text: str) -> bool:
    words = " ".join(text.replace("\u2019", "'").casefold().split())
    if question.secret:
        # Anything else may be the secret itself, which must not reach the model.
        return bool(_WITHDRAWAL.match(words))
    try:
        value = interpret(question, text)
    except Ambiguous:
        value = None
    except Unusable:
        if agreement(text) is not None:
            return False
        return bool(_WITHDRAWAL.match(words)) or len(words.split()) >= _SHORTEST_REMARK
    if question.choices and value in question.choices:
        return False
    if _WITHDRAWAL.match(words) or _LATER_WITHDRAWAL.search(words):
        return True
    return bool(_ENQUIRY.match(words) or (_QUESTION_MARK.search(words) and " " in words))
