"""What became of a question that asked for a secret."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from clerkwork.errors import SealError
from clerkwork.forms.talk import is_code, is_doubtful, is_small_talk
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import decode
from clerkwork.journal.events import (
    QuestionAnswered,
    QuestionAsked,
    QuestionDeclined,
    QuestionEvent,
)
from clerkwork.journal.queries import conversations
from clerkwork.journal.queries.secret_events import SecretEvent
from clerkwork.journal.queries.tables import (
    get_run,
    read_entries,
    read_question_events,
    read_start,
    select_runs,
)
from clerkwork.secrets.wrap import revealed


class Missed(NamedTuple):
    # The message that led to the question, if it is still there.
    request: str


def just_missed(
    tx: Transaction, conversation: str, asked: SecretEvent, within: float
) -> Missed | None:
    """Set if the question closed with no reply in the last `within` seconds, and little was said since."""
    (run,) = select_runs(tx, "WHERE number = ?", [asked.run])
    events = read_question_events(tx, run.number)
    own = [e for e in events if isinstance(e, QuestionEvent) and e.id == asked.question]
    if not own or isinstance(last := own[-1], QuestionAnswered | QuestionDeclined):
        return None
    closed: float | None = last.at
    if isinstance(last, QuestionAsked):
        # Its run was ended from outside, or no worker has seen to its deadline yet.
        closed = run.updated if run.ending else last.question.deadline
    if closed is None or not closed <= tx.now <= closed + within:
        return None
    if any(at > closed for at in _latest_lines(tx, conversation)):
        return None
    root = get_run(tx, run.root)
    request = None if root.erased else read_start(tx, root).arguments.get("message")
    return Missed(request if isinstance(request, str) else "")


def _latest_lines(tx: Transaction, conversation: str) -> Iterator[float]:
    """When the latest lines started runs, and when one last answered a question."""
    latest = "WHERE conversation = ? ORDER BY number DESC LIMIT 5"
    for turn in select_runs(tx, latest, [conversation]):
        message = None if turn.erased else read_start(tx, turn).arguments.get("message")
        # People say `sorry` first, and then type what they were asked for. A line that was sealed
        # may have been such talk too, and its mask passes for that here.
        if not (isinstance(message, str) and is_small_talk(message)):
            yield turn.created
    if line := conversations.taken_line(tx, conversation):
        asker = get_run(tx, line.asker).number
        yield from (entry.at for _, entry in read_entries(tx, asker, line.seq - 1, line.seq))


def just_took_words(tx: Transaction, conversation: str, asked: SecretEvent, within: float) -> bool:
    """Whether the conversation's last line was taken for this secret, though it could be talk."""
    line = conversations.taken_line(tx, conversation)
    if line is None or (asker := get_run(tx, line.asker)).erased or asker.number != asked.run:
        return False
    for seq, entry in read_entries(tx, asked.run, line.seq - 1, line.seq):
        if tx.now > entry.at + within or max(_latest_lines(tx, conversation)) > entry.at:
            return False
        with suppress(SealError):
            answer = decode(seq, entry, tx.sealer)
            if isinstance(answer, QuestionAnswered) and answer.id == asked.question:
                text = revealed(answer.reply)
                return isinstance(text, str) and (is_doubtful(text) or not is_code(text))
    return False
