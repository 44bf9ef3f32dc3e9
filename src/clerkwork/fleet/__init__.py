"""One view of every machine's agents, with nothing private leaving any of them."""

from clerkwork.fleet.errors import HubError
from clerkwork.fleet.publisher import preview, publish, publishing
from clerkwork.fleet.rules import clean, is_free_text, is_task_name, unsafe_rune, unsafe_text

__all__ = [
    "HubError",
    "clean",
    "is_free_text",
    "is_task_name",
    "preview",
    "publish",
    "publishing",
    "unsafe_rune",
    "unsafe_text",
]
