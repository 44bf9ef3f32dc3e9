"""The command line."""

import pkgutil
from importlib import import_module

from clerkwork.cli import commands
from clerkwork.cli.app import app

# `--help` lists these first, in the order in which people need them.
_FIRST = (
    "demo",
    "init",
    "call",
    "run",
    "chat",
    "answer",
    "cancel",
    "runs",
    "show",
    "why",
    "serve",
    "worker",
    "mcp",
)


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name)
    places = {name: place for place, name in enumerate(_FIRST)}
    app.registered_commands.sort(key=lambda command: places.get(command.name or "", len(places)))
    app(prog_name="clerkwork")
