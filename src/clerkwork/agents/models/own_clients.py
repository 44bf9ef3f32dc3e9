"""Models that are given by name. Their clients are ours, so a request can skip repeated work."""

from typing import Any

import httpx2
from pydantic_ai import exceptions, models
from pydantic_ai.providers import infer_provider, infer_provider_class

from clerkwork.agents.models.http.server_events import join_fragments
from clerkwork.agents.models.http.transport import StreamingTransport
from clerkwork.errors import ModelError

# The providers whose HTTP client we make, which is several times cheaper to read a stream with.
_STREAMLINED = ("openai", "openai-chat", "openai-responses", "anthropic", "ollama", "vllm")
_EXTRAS = ("google", "bedrock", "groq", "mistral")
_KEPT_PARAMETERS = 16


def named_model(name: str) -> tuple[models.Model, httpx2.AsyncClient | None]:
    """The model, and its HTTP client if that is ours."""
    http = _streaming_client() if name.partition(":")[0] in _STREAMLINED else None

    def provider(name: str) -> Any:
        make: Any = infer_provider_class(name)
        return make(http_client=http)

    try:
        model: Any = models.infer_model(name, provider if http else infer_provider)
    except (exceptions.UserError, ImportError, ValueError) as error:
        cause = str(error).split(" or pass it via")[0].rstrip(".")
        extra = next((each for each in _EXTRAS if name.startswith(each)), None)
        if extra and isinstance(error, ImportError):
            cause = f"Install its provider with `pip install 'clerkwork[{extra}]'`"
        cause += "" if cause.endswith("?") else "."
        raise ModelError(f"The model {name!r} cannot be used. {cause}") from None
    _adapt_schemas_once(model)
    if http:
        # The run retries, so that the journal sees each attempt.
        model.client.max_retries = 0
        if type(model).__name__ == "OpenAIResponsesModel":
            _send_as_given(model.client.responses)
    return model, http


def _streaming_client() -> httpx2.AsyncClient:
    client = models.create_async_httpx2_client(transport=StreamingTransport())
    client.event_hooks["response"].append(join_fragments)
    return client


def _adapt_schemas_once(model: Any) -> None:
    """pydantic-ai adapts every function's schema to the model again for each request."""
    adapt = model.customize_request_parameters
    kept: list[tuple[models.ModelRequestParameters, models.ModelRequestParameters]] = []

    def adapted(given: models.ModelRequestParameters) -> models.ModelRequestParameters:
        for earlier, result in kept:
            if earlier == given:
                return result
        kept[:] = [(given, adapt(given)), *kept[: _KEPT_PARAMETERS - 1]]
        return kept[0][1]

    model.customize_request_parameters = adapted


def _send_as_given(responses: Any) -> None:
    """The SDK walks each argument beside its type, except in `extra_body`. These are plain JSON."""
    create = responses.create

    def created(*, extra_body: Any = None, **arguments: Any) -> Any:
        bulky = [name for name in ("input", "tools") if type(arguments.get(name)) is list]
        body = {name: arguments.pop(name) for name in bulky} | dict(extra_body or {})
        return create(**arguments, extra_body=body)

    responses.create = created
