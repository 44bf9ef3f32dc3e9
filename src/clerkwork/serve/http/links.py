"""Signed, expiring links with which an outsider answers the questions of one run."""

import re
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.run import Run
from clerkwork.errors import NotFound, SealError, UsageError
from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.journal.queries import grants
from clerkwork.journal.queries.grants import Grant
from clerkwork.journal.queries.state import RunState
from clerkwork.runs.starting import check_size
from clerkwork.serve.http.replies import Unauthenticated
from clerkwork.serve.http.signing import id_of, sign, verified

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
    audience: str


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
    # Chance tells this link from another that is made at the same instant.
    terms = [run.id, (await run.state()).created, role, name, secrets.token_hex(4)]
    expires = (now := database.clock()) + seconds(expires_in)
    note = sign(database.sealer.derive(_PURPOSE), terms, expires)
    await database.write(grants.add, Grant(_id(note), "link", now, expires, name, run.id, role))
    return f"{base_url.rstrip('/')}{PATH}{note}"


async def list_grants(clerk: Clerk, run: Run | str | None = None) -> list[Grant]:
    """A run's answer links that are in force or, without a run, the sign-ins."""
    return await clerk.database.read(grants.in_force, run.id if isinstance(run, Run) else run)


async def revoke(clerk: Clerk, link_or_id: str) -> Grant:
    """End one answer link, or the link or sign-in with this id. Doing so again changes nothing."""
    grant = await grant_for(clerk, link_or_id)
    await clerk.database.write(grants.revoke, grant)
    return grant


async def grant_for(clerk: Clerk, link_or_id: str) -> Grant:
    database, text = clerk.database, link_or_id.strip()
    if not (match := re.search(r"([\w-]+\.[\w-]+)", text.rpartition(PATH)[2])):
        return await database.read(grants.find, text)
    if (terms := verified(database.sealer.derive(_PURPOSE), note := match[1], 0)) is None:
        raise NotFound("That is no answer link of this journal. Copy all of it, or give its id.")
    with suppress(NotFound):
        return await database.read(grants.find, _id(note))
    # The link itself says all but its times.
    run_id, created, role, name, *_ = terms
    expires = database.clock() + seconds(LONGEST_LIFE)
    return Grant(_id(note), "link", created, expires, name, run_id, role)


def _id(note: str) -> str:
    return f"l-{id_of(note)}"


async def follow(clerk: Clerk, note: str) -> AnswerLink:
    refusal = Unauthenticated(
        "This link has expired, was withdrawn or was not copied whole. Ask for a new one."
    )
    try:
        grant = verified(clerk.database.sealer.derive(_PURPOSE), note, clerk.database.clock())
        if grant is None or await clerk.database.read(grants.is_revoked, _id(note)):
            raise refusal
        run_id, created, role, name, *_ = grant
        run = await clerk.get(run_id)
    except (SealError, NotFound):
        raise refusal from None
    state = await run.state()
    if state.created != created:
        raise refusal
    known_as = f"link:{name}" if name else "link"
    holder = Principal(known_as, [role]) if role else Principal(state.principal or known_as)
    audience = ROLE_PREFIX + role if role else PERSON
    theirs = [question for question in state.questions if question.audience == audience]
    return AnswerLink(run, state, holder, theirs, audience)
