"""The protocol's methods, and our errors as the protocol's."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE, TERMINAL_TASK_STATES
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import (
    ListTasksCursor,
    apply_history_length,
    decode_list_tasks_cursor,
    encode_list_tasks_cursor,
    validate_history_length,
    validate_page_size,
)

from clerkwork.clerk.run import Run
from clerkwork.errors import NotFound, UsageError
from clerkwork.serve.a2a.streaming import Update, updates
from clerkwork.serve.a2a.tasks import CallersTasks

# A request that waits for a task stays through a sleep of up to this many seconds.
THROUGH_SLEEP = 30.0


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    """The SDK would send the caller any other error's text, which may name files and hosts."""
    try:
        yield
    except errors.A2AError:
        raise
    except NotFound:
        raise errors.TaskNotFoundError from None
    except UsageError as error:
        raise errors.InvalidParamsError(str(error)) from None
    except Exception:
        logging.getLogger("clerkwork").exception("An A2A request failed.")
        raise errors.InternalError("The request failed. The server's log says why.") from None


class TaskHandler(RequestHandler):
    def __init__(self, tasks: CallersTasks) -> None:
        self._tasks = tasks

    async def _take(self, params: types.SendMessageRequest) -> Run:
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        return await self._tasks.take(params.message)

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_protocol_errors():
            run = await self._take(params)
            within = 0 if params.configuration.return_immediately else None
            service = self._tasks.service
            state = await service.settled(run, within=within, through_sleep=THROUGH_SLEEP)
            return apply_history_length(await self._tasks.shown(state), params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        with _as_protocol_errors():
            following = updates(self._tasks, await self._take(params), to_the_end=False)
            async with aclosing(following):
                async for update in following:
                    if isinstance(update, types.Task):
                        update = apply_history_length(update, params.configuration)
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        with _as_protocol_errors():
            run, state = await self._tasks.find(params.id)
            if state.ended:
                raise errors.UnsupportedOperationError("This task has ended. Get it instead.")
            async with aclosing(updates(self._tasks, run, to_the_end=True)) as following:
                async for update in following:
                    yield update

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_protocol_errors():
            validate_history_length(params)
            _, state = await self._tasks.find(params.id)
            return apply_history_length(await self._tasks.shown(state), params)

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_protocol_errors():
            task = await self._tasks.shown(await self._tasks.cancel(params.id))
            if task.status.state in TERMINAL_TASK_STATES - {types.TaskState.TASK_STATE_CANCELED}:
                raise errors.TaskNotCancelableError("This task has ended already.")
            return task

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with _as_protocol_errors():
            size = (
                params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            )
            validate_page_size(size)
            validate_history_length(params)
            found = await self._tasks.matching(params)
            total = len(found)
            if params.page_token:
                if (after := decode_list_tasks_cursor(params.page_token)) is None:
                    raise UsageError("`pageToken` must be the `nextPageToken` of an earlier page.")
                found = [each for each in found if each.sort_key() < after.sort_key()]
            page = [await self._listed(each, params) for each in found[:size]]
            token = encode_list_tasks_cursor(found[size - 1]) if len(found) > size else ""
            return types.ListTasksResponse(
                tasks=page, next_page_token=token, page_size=size, total_size=total
            )

    async def _listed(self, place: ListTasksCursor, params: types.ListTasksRequest) -> types.Task:
        _, state = await self._tasks.find(place.task_id)
        return apply_history_length(await self._tasks.shown(state), params)

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has no extended card.")
