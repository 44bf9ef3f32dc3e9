"""What every page of the console does."""

from typing import Any

from fastapi import Request, Response

from clerkwork.serve.http.pages import Pages

# How long a form waits for the run's next question before its page goes on to follow the run.
NEXT_QUESTION_WAIT = 1.0


def page(request: Request, template: str, **context: Any) -> Response:
    pages: Pages = request.app.state.pages
    return pages.render(request, template, context)
