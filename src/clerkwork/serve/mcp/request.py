"""One request's dealings with a run: take its answers, wait, and ask what comes next."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from clerkwork.clerk.run import Run
from clerkwork.clerk.service import RunService
from clerkwork.errors import Conflict, NotAllowed, UsageError
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.queries.state import RunState
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.elicitation_form import ElicitationForm, needs_a_person
from clerkwork.serve.mcp.progress import ProgressNotifier
from clerkwork.serve.mcp.results import result_of
from clerkwork.serve.mcp.state import RequestState

# Many clients give up on a call after a minute. One that is told of the run can come back for it.
TIMEOUT = 50.0
# Where clients stop by default. The run's id would be lost with the error that they raise.
MOST_ROUNDS = 10
# On an open call there is no such limit, but a client that answers by itself must not loop for ever.
MOST_ELICITATIONS = 100

Request = types.ElicitRequestFormParams | types.ElicitRequestURLParams


def takes_forms(context: ServerRequestContext[Any]) -> bool:
    """Whether the client can put a form to its user. One that elicits and names no mode can."""
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


class McpRequest:
    def __init__(
        self, service: RunService, context: ServerRequestContext[Any], caller: Caller, run: Run
    ) -> None:
        self._service = service
        self._context = context
        self._caller = caller
        self._run = run
        self.progress = ProgressNotifier(context, run)
        # Cleared once the person has turned away, so that this request asks no more.
        self._asking = True
        self._elicitations = 0

    async def outcome(
        self, rounds: int
    ) -> types.CallToolResult | tuple[RequestState, dict[str, Request]]:
        """The result so far or, on revision 2026-07-28, what to ask in the next round."""
        is_modern = self._context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern:
            state = await self._service.settled(self._run, within=TIMEOUT, through_sleep=TIMEOUT)
        else:
            state = await self._service.converse(
                self._run, self._ask_now, within=TIMEOUT, through_sleep=TIMEOUT
            )
        state = await self._caller.view_of(self._service, state)
        if is_modern and rounds < MOST_ROUNDS and (requests := self._requests(state)):
            return RequestState(state.id, rounds + 1, list(requests)), requests
        return result_of(state, self._caller)

    async def _ask_now(self, state: RunState) -> bool:
        """Before revision 2026-07-28, the client is asked while its call is open."""
        state = await self._caller.view_of(self._service, state)
        self._elicitations += 1
        if self._elicitations > MOST_ELICITATIONS or not (requests := self._requests(state)):
            return False
        question = next(q for q in state.questions if q.id in requests)
        await self._elicit(question, requests[question.id])
        return True

    async def _questions(self) -> list[Question]:
        return (await self._caller.view_of(self._service, await self._run.state())).questions

    def _requests(self, state: RunState) -> dict[str, Request]:
        if not (state.questions and self._asking):
            return {}
        capabilities = self._context.session.client_capabilities
        modes = capabilities and capabilities.elicitation
        requests: dict[str, Request] = {}
        for question in (q for q in state.questions if q.audience == PERSON):
            if question.secret and modes and modes.url is not None and self._caller.link:
                requests[question.id] = types.ElicitRequestURLParams(
                    message=f"{question.text} It is a secret, so please enter it on this page.",
                    url=self._caller.link(state.id),
                )
            elif not question.secret and takes_forms(self._context):
                form = ElicitationForm(question)
                requests[question.id] = types.ElicitRequestFormParams(
                    message=form.message, requested_schema=form.schema
                )
        return requests

    async def _elicit(self, question: Question, request: Request) -> None:
        session, call = self._context.session, self._context.request_id
        try:
            if request.mode == "url":
                response = await session.elicit_url(request.message, request.url, question.id, call)
            else:
                response = await session.elicit_form(
                    request.message, request.requested_schema, call
                )
        except (MCPError, ValidationError):
            self._asking = False
            return
        await self.take({question.id: response})
        if request.mode == "url" and response.action == "accept" and self._asking:
            await session.send_elicit_complete(question.id, call)

    async def take(self, responses: Mapping[str, Any]) -> None:
        """Apply what the person said in the client, by question id. Closed questions are skipped."""
        for question in await self._questions():
            response = responses.get(question.id)
            if question.audience != PERSON or not isinstance(response, types.ElicitResult):
                continue
            if response.action == "decline":
                await self.cancel("The person declined to answer.")
                return
            if response.action == "cancel":
                self._asking = False
            elif question.secret:
                self._asking &= await self._answered_elsewhere(question)
            else:
                with suppress(Conflict):
                    await self._answer(ElicitationForm(question), response.content or {})

    async def _answered_elsewhere(self, question: Question) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT), aclosing(self._run.changes()) as changes:
                async for _ in changes:
                    if all(q.id != question.id for q in (await self._run.state()).questions):
                        return True
        return False

    async def take_from_model(self, question_id: str | None, answers: Mapping[str, Any]) -> None:
        questions = [q for q in await self._questions() if question_id in (None, q.id)]
        if not questions:
            raise Conflict("That question is not open. Call with only `run` to see what is.")
        own = [question for question in questions if question.audience == PERSON]
        if not own:
            raise NotAllowed("That question is for someone else. Call with only `run` later.")
        if (question := next((q for q in own if not needs_a_person(q)), None)) is None:
            where = self._caller.where_to_answer(self._run.id, own[0].id)
            raise NotAllowed(f"Only the user can answer that, {where}. Tell them so.")
        form = ElicitationForm(question, for_model=True)
        if not answers.keys() <= form.fields.keys():
            raise UsageError(f"Nothing was used: `answers` takes only {', '.join(form.fields)}.")
        if not form.replies(answers):
            raise UsageError(f"Nothing was used: `answers` lacks {next(iter(form.fields))}.")
        await self._answer(form, answers)

    async def _answer(self, form: ElicitationForm, content: Mapping[str, Any]) -> None:
        if replies := form.replies(content):
            reply, also = replies
            await self._run.answer(form.question, reply, by=self._caller.principal, also=also)

    async def cancel(self, reason: str) -> None:
        run = await self._service.run(self._caller.user, "cancel", self._run.id)
        await run.cancel(reason)
