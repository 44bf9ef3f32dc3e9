"""Make a signed, expiring link with which an outsider answers the questions of one run."""

import secrets
from datetime import timedelta

from clerkwork.clerk.run import Run
from clerkwork.clerk.signing import id_of, sign
from clerkwork.errors import UsageError
from clerkwork.functions.calling import Duration, seconds
from clerkwork.journal.queries import grants
from clerkwork.journal.queries.grants import Grant
from clerkwork.runs.starting import check_size

PATH = "/answer/"
DEFAULT_LIFE = timedelta(days=3)
LONGEST_LIFE = timedelta(days=90)
PURPOSE = "answer links"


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
    note = sign(database.sealer.derive(PURPOSE), terms, expires)
    await database.write(grants.add, Grant(link_id(note), "link", now, expires, name, run.id, role))
    return f"{base_url.rstrip('/')}{PATH}{note}"


def link_id(note: str) -> str:
    return f"l-{id_of(note)}"
