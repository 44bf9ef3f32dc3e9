"""Signed, expiring links with which an outsider answers the questions of one run."""

from datetime import timedelta
from typing import NamedTuple

from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.run import Run
from clerkwork.errors import NotFound, SealError, UsageError
from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.journal.queries.state import RunState
from clerkwork.runs.starting import check_size
from clerkwork.serve.http.replies import Unauthenticated
from clerkwork.serve.http.signing import sign, verified

PATH = "/answer/"
DEFAULT_LIFE = timedelta(days=3)
LONGEST_LIFE = timedelta(days=90)
_PURPOSE = "answer links"


class AnswerLink(NamedTuple):
    run: Run
    state: RunState
    holder: Principal
    # The open questions that are addressed to the holder.
    questions: list[Question]


async def answer_link(
    run: Run,
    base_url: str,
    *,
    expires_in: Duration = DEFAULT_LIFE,
    role: str | None = None,
    name: str | None = None,
) -> str:
    """A link for the run's own person or, with `role`, for someone who approves in that role.

    The journal records its answers as those of the run's principal, or else of `link:NAME`.
    """
    if not 0 < seconds(expires_in) <= seconds(LONGEST_LIFE):
        raise UsageError(f"A link lasts from a moment up to {LONGEST_LIFE.days} days.")
    check_size({"role": role, "name": name})
    database = run.clerk.database
    # The time of the start tells this run from a later one that takes the same id.
    grant = [run.id, (await run.state()).created, role, name]
    note = sign(database.sealer.derive(_PURPOSE), grant, database.clock() + seconds(expires_in))
    return f"{base_url.rstrip('/')}{PATH}{note}"


async def follow(clerk: Clerk, note: str) -> AnswerLink:
    refusal = Unauthenticated("This link has expired, or was not copied whole. Ask for a new one.")
    try:
        grant = verified(clerk.database.sealer.derive(_PURPOSE), note, clerk.database.clock())
        if grant is None:
            raise refusal
        run_id, created, role, name = grant
        run = await clerk.get(run_id)
    except (SealError, NotFound):
        raise refusal from None
    state = await run.state()
    if state.created != created:
        raise refusal
    known_as = f"link:{name}" if name else "link"
    holder = Principal(known_as, [role]) if role else Principal(state.principal or known_as)
    audience = ROLE_PREFIX + role if role else PERSON
    return AnswerLink(run, state, holder, [q for q in state.questions if q.audience == audience])
