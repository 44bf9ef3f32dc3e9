"""OpenTelemetry spans, by the conventions for generative AI.

Nothing is imported or recorded until the program sets a tracer provider. Replay makes no spans.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from clerkwork.agents.models.protocol import Model, ModelFailure, Reply
from clerkwork.agents.prompt.pieces import Call, Piece, Prompt
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import StepCompleted, StepEnded, StepFailed
from clerkwork.journal.queries.tables import RunRow
from clerkwork.secrets.wrap import masked

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "seed")
# Where the conventions' name for a provider is not pydantic-ai's.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "azure-responses": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "google": "gcp.gemini",
    "google-gla": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "moonshotai": "moonshot_ai",
    "xai": "x_ai",
}
_UNTRACED: AbstractContextManager[Callable[[Any], None]] = nullcontext(lambda _: None)

# The open spans of the agents in this process, by run, so that a sub-agent finds its caller's.
_open: dict[str, list[tuple[str | None, Any]]] = {}


def _tracer() -> Any:
    if (api := sys.modules.get("opentelemetry.trace")) is None or not hasattr(api, "get_tracer"):
        return None
    unset = isinstance(api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider)
    return None if unset else api.get_tracer("clerkwork")


class Trace:
    """One `invoke_agent` span for each stretch in which a worker holds the run."""

    def __init__(self, agent: str, run: RunRow, *, dry_run: bool) -> None:
        self._tracer: Any = None if dry_run else _tracer()
        self._spans: list[tuple[str | None, Any]] = []
        self._agent = agent
        self._run = run
        self._span: Any = None

    def __enter__(self) -> None:
        """The span begins with the first work that is not replay."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _open.get(self._run.id) is self._spans:
            del _open[self._run.id]
        if self._span:
            _end(self._span, error)

    def _start(self, operation: str, subject: str, parent: Any, attributes: dict[str, Any]) -> Any:
        from opentelemetry import trace

        run = self._run
        attributes |= {"gen_ai.operation.name": operation, "clerkwork.run.id": run.id}
        attributes |= {"gen_ai.agent.name": self._agent, "gen_ai.conversation.id": run.conversation}
        return self._tracer.start_span(
            f"{operation} {subject}",
            trace.set_span_in_context(parent) if parent else None,
            trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            {key: value for key, value in attributes.items() if value is not None},
        )

    def _agent_span(self) -> Any:
        if self._span is None:
            above = [pair for run in self._run.ancestors for pair in _open.get(run, ())]
            callers = [span for name, span in above if name in (None, self._agent)]
            self._span = self._start("invoke_agent", self._agent, (callers or [None])[-1], {})
            self._spans.append((None, self._span))
            _open[self._run.id] = self._spans
        return self._span

    def model_call(
        self, model: Model, prompt: Prompt
    ) -> AbstractContextManager[Callable[[Any], None]]:
        return self._model_call(model, prompt) if self._tracer else _UNTRACED

    @contextmanager
    def _model_call(self, model: Model, prompt: Prompt) -> Iterator[Callable[[Reply], None]]:
        provider, _, name = model.name.partition(":")
        provider, name = getattr(model, "served_as", (provider, name or model.name))
        attributes = {f"gen_ai.request.{key}": prompt.settings.get(key) for key in _SETTINGS}
        attributes["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
        attributes["gen_ai.request.model"] = name
        span = self._start("chat", name, self._agent_span(), attributes)
        with _ending(span):
            try:
                yield lambda reply: span.set_attributes(_exchange(prompt, reply))
            except ModelFailure as error:
                span.set_attributes(_usage(error.spent) if error.spent else {})
                raise

    def function_call(self, call: Call) -> AbstractContextManager[Callable[[Any], None]]:
        return self._function_call(call) if self._tracer else _UNTRACED

    @contextmanager
    def _function_call(self, call: Call) -> Iterator[Callable[[StepEnded | None], None]]:
        attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
        attributes["gen_ai.tool.type"] = "function"
        span = self._start("execute_tool", call.name, self._agent_span(), attributes)

        def ended(outcome: StepEnded | None) -> None:
            result = outcome.result if isinstance(outcome, StepCompleted) else None
            if isinstance(outcome, StepFailed):
                _mark_failed(span, outcome.error.type)
            if _content_wanted():
                span.set_attribute("gen_ai.tool.call.arguments", dumps(call.arguments))
                span.set_attribute("gen_ai.tool.call.result", dumps(masked(result)))

        self._spans.append((call.name, span))
        try:
            with _ending(span):
                yield ended
        finally:
            self._spans.remove((call.name, span))


@contextmanager
def _ending(span: Any) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        _end(span, error)
        raise
    _end(span, None)


def _end(span: Any, error: BaseException | None) -> None:
    """Only an error's class is recorded, since its message may quote content. Parking is none."""
    if isinstance(error, Exception):
        _mark_failed(span, getattr(error, "type", type(error).__name__))
    span.end()


def _mark_failed(span: Any, kind: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _content_wanted() -> bool:
    return os.environ.get(CONTENT_VARIABLE, "").lower() in ("true", "span_only", "span_and_event")


def _usage(reply: Reply) -> dict[str, Any]:
    attributes = {
        "gen_ai.response.model": reply.model or None,
        "gen_ai.usage.input_tokens": reply.input_tokens,
        "gen_ai.usage.output_tokens": reply.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": reply.cache_write_tokens or None,
        # The conventions name no cost. This is the attribute that tracing services read.
        "gen_ai.usage.cost": reply.cost,
    }
    return {key: value for key, value in attributes.items() if value is not None}


def _exchange(prompt: Prompt, reply: Reply) -> dict[str, Any]:
    finish = "length" if reply.cut else "tool_call" if reply.calls else "stop"
    attributes = _usage(reply) | {"gen_ai.response.finish_reasons": [finish]}
    if not _content_wanted():
        return attributes
    system = [{"type": "text", "content": p.shown} for p in prompt.pieces if p.is_system]
    said = [_message(piece) for piece in prompt.pieces if not piece.is_system]
    answer = _message(Piece("", "reply", reply.text, calls=reply.calls)) | {"finish_reason": finish}
    return attributes | {
        "gen_ai.system_instructions": dumps(system),
        "gen_ai.input.messages": dumps(said),
        "gen_ai.output.messages": dumps([answer]),
    }


def _message(piece: Piece) -> dict[str, Any]:
    if piece.kind == "result":
        part = {"type": "tool_call_response", "id": piece.origin.call, "response": piece.text}
        return {"role": "tool", "parts": [part]}
    parts: list[Any] = [{"type": "text", "content": piece.text}] if piece.text else []
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in piece.calls
    ]
    return {"role": "assistant" if piece.kind == "reply" else "user", "parts": parts}
