"""The command line."""

import pkgutil
from importlib import import_module

from clerkwork.cli import commands
from clerkwork.cli.app import app


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name)
    app(prog_name="clerkwork")
