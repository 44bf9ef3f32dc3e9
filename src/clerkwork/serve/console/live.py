"""Tell an open page when its runs change, and what a model is writing."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sse_starlette import EventSourceResponse

from clerkwork.clerk.run import Run
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.replies import event

# Seconds between two updates of a page, however busy its runs are.
PACE = 0.08
_STATUSES = ("slow", "delayed", "progress")

router = APIRouter()


@router.get("/live")
async def live(
    request: Request, run: Annotated[list[str], Query(max_length=32)], drafts: bool = False
) -> Response:
    service = service_of(request)
    runs = [await service.run(request.user, "read", id) for id in run]
    return EventSourceResponse(_PageUpdates().events(runs, drafts))


class _PageUpdates:
    """Holds only the latest of everything, so a slow page costs no more than a quick one."""

    def __init__(self) -> None:
        self._unsent: dict[str, tuple[str, object]] = {}
        self._any = asyncio.Event()

    def _post(self, topic: str, name: str, data: object = None) -> None:
        self._unsent[topic] = name, data
        self._any.set()

    def _changed(self) -> None:
        self._post("", "changed")

    async def _follow_drafts(self, run: Run) -> None:
        """A reply that broke off stays, and is marked, until another takes its place."""
        text, is_broken, words = "", False, ""
        async with aclosing(run.stream()) as stream:
            async for told in stream:
                if told.type == "text":
                    text, is_broken = ("" if is_broken else text) + (told.text or ""), False
                elif told.type == "restart":
                    is_broken = True
                elif told.type in ("reply", "completed"):
                    # The page itself now holds the reply.
                    text, is_broken = "", False
                status = told.text if told.type in _STATUSES else ""
                if told.type == "words":
                    status = words = (words if told.offset else "") + (told.text or "")
                draft = {"run": run.id, "text": text, "broken": is_broken, "status": status}
                self._post(run.id, "draft", draft)

    async def events(self, runs: list[Run], drafts: bool) -> AsyncGenerator[bytes, None]:
        with ExitStack() as stack:
            for root, run in {run.root: run for run in runs}.items():
                stack.enter_context(run.clerk.database.watching(root, self._changed))
                if drafts:
                    stack.callback(asyncio.create_task(self._follow_drafts(run)).cancel)
            self._changed()
            while await self._any.wait():
                self._any.clear()
                news, self._unsent = self._unsent, {}
                yield b"".join(event(*each).encode() for each in news.values())
                await asyncio.sleep(PACE)
