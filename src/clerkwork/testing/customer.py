"""A model that plays a customer. It sees only the chat, and writes into it as a person would."""

import re
from itertools import groupby

from clerkwork.agents.prompt.pieces import Piece
from clerkwork.errors import ModelError
from clerkwork.forms.question import PERSON
from clerkwork.journal.queries.state import RunState
from clerkwork.testing.cases import Customer
from clerkwork.testing.helper_model import HelperModel
from clerkwork.testing.playing import EvalClerk, TranscriptLine, is_for_customer

_INSTRUCTIONS = (
    "You are a customer who is chatting with a company's agent. You are not the agent, and you "
    "offer no help. Write only your next message, in one or two short sentences of your own. "
    "Answer what you are asked from what you know, make up no facts, and correct the agent where "
    "it has one wrong. Once you have what you came for, or it is clear that you will not get "
    "it, write only [DONE]."
    "\n\nWhat you want, and what you know: "
)
_GREETING = Piece("greeting", "message", "Hello. How can I help you?")
_DONE = re.compile(r"\[done\]\W*$|^\W*DONE\W*$", re.I)


async def play_customer(
    clerk: EvalClerk, model: HelperModel, customer: Customer, opening: str | None
) -> RunState:
    """Talk until the customer is done, has used their turns, or can do nothing but wait."""
    if opening is None:
        opening, _ = await _next_line(model, customer, await clerk.transcript())
        if not opening:
            raise ModelError("The customer left without a word. Give the case a `message`.")
    state, is_done = await clerk.hear(opening), False
    for _ in range(customer.turns - 1):
        may_go_on = _is_asked(state) or (state.status == "completed" and not is_done)
        if not may_go_on or await clerk.is_with_staff():
            break
        line, is_done = await _next_line(model, customer, await clerk.transcript())
        if not line:
            break
        state = await clerk.hear(line)
    return state


def _is_asked(state: RunState) -> bool:
    """While a secret is asked for, any line might be taken for it."""
    theirs = [question for question in state.questions if question.audience == PERSON]
    return bool(theirs) and all(map(is_for_customer, theirs))


async def _next_line(
    model: HelperModel, customer: Customer, transcript: list[TranscriptLine]
) -> tuple[str, bool]:
    """What they write, and whether it is their last line."""
    pieces = [Piece("customer", "instructions", _INSTRUCTIONS + customer.goal), _GREETING]
    # The model is the customer, so the person's lines are its own replies.
    for is_own, lines in groupby(transcript, key=lambda line: line.role == "person"):
        text = "\n".join(line.text for line in lines)
        pieces.append(Piece(f"line:{len(pieces)}", "reply" if is_own else "message", text))
    if pieces[-1].kind == "reply":
        pieces.append(Piece("silence", "message", "(The agent has not replied.)"))
    if not (text := await model.ask(pieces)):
        raise ModelError("The customer's model wrote nothing.")
    line, endings = _DONE.subn("", text)
    return line.strip(), bool(endings)
