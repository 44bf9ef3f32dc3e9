"""Turn what a user gives as a model into a `Model`."""

from typing import Any, cast

from clerkwork.agents.models.protocol import Model


def is_library_model(model: object) -> bool:
    """Whether it is a model of pydantic-ai's. This does not import that library."""
    return hasattr(model, "request_stream") and not hasattr(model, "reply")


def resolve_model(model: Any) -> Model:
    """A `Model`, from `"provider:name"`, a pydantic-ai model, or a `Model`."""
    if not isinstance(model, str) and not is_library_model(model):
        return cast(Model, model)
    from clerkwork.agents.models.providers import ProviderModel

    return ProviderModel(model)
