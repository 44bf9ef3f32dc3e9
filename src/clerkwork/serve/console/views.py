"""What every page of the console does."""

import secrets
from typing import Any

from fastapi import Request, Response

from clerkwork.clerk.run import Run
from clerkwork.serve.http.pages import Pages
from clerkwork.serve.http.parameters import service_of

# How long a form waits for the run's next question before its page goes on to follow the run.
NEXT_QUESTION_WAIT = 1.0


def page(request: Request, template: str, **context: Any) -> Response:
    pages: Pages = request.app.state.pages
    return pages.render(request, template, context)


def post_id() -> str:
    """Each form gets one as it is drawn, so that sending it twice has the effect of sending it once."""
    return f"f-{secrets.token_hex(8)}"


async def until_next_question(request: Request, run: Run) -> None:
    wait = NEXT_QUESTION_WAIT
    await service_of(request).settled(run, within=wait, through_sleep=wait)
