"""Follow, list and revoke answer links."""

import re
from contextlib import suppress
from typing import NamedTuple

from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.links import LONGEST_LIFE, PATH, PURPOSE, link_id
from clerkwork.clerk.run import Run
from clerkwork.clerk.signing import verified
from clerkwork.errors import NotFound, SealError
from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Principal, seconds
from clerkwork.journal.queries import grants
from clerkwork.journal.queries.grants import Grant
from clerkwork.journal.queries.state import RunState
from clerkwork.serve.http.replies import Unauthenticated


class AnswerLink(NamedTuple):
    run: Run
    state: RunState
    holder: Principal
    # The open questions that are addressed to the holder.
    questions: list[Question]
    audience: str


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
    if (terms := verified(database.sealer.derive(PURPOSE), note := match[1], 0)) is None:
        raise NotFound("That is no answer link of this journal. Copy all of it, or give its id.")
    with suppress(NotFound):
        return await database.read(grants.find, link_id(note))
    # The link itself says all but its times.
    run_id, created, role, name, *_ = terms
    expires = database.clock() + seconds(LONGEST_LIFE)
    return Grant(link_id(note), "link", created, expires, name, run_id, role)


async def follow(clerk: Clerk, note: str) -> AnswerLink:
    refusal = Unauthenticated(
        "This link has expired, was withdrawn or was not copied whole. Ask for a new one."
    )
    try:
        grant = verified(clerk.database.sealer.derive(PURPOSE), note, clerk.database.clock())
        if grant is None or await clerk.database.read(grants.is_revoked, link_id(note)):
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
