import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest
from typer.main import get_group

from clerkwork.cli import commands
from clerkwork.cli.app import app


def test_the_list_gives_every_commands_module_and_summary():
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name)
    names = {each.name for each in [*app.registered_commands, *app.registered_groups]}
    assert names == set(commands.COMMANDS)
    for name, command in get_group(app).commands.items():
        module, summary = commands.COMMANDS[name]
        assert command.short_help == summary
        while parts := getattr(command, "commands", None):
            command = next(iter(parts.values()))
        assert command.callback.__module__ == f"{commands.__name__}.{module}"


@pytest.mark.parametrize(
    ("word", "unwanted"),
    [
        ("--help", ["asyncio", "clerkwork.clerk", "clerkwork.cli.commands.runs"]),
        ("runs", ["clerkwork.agents.definition", "clerkwork.cli.commands.work"]),
        ("runs", ["clerkwork.runs.worker.worker", "clerkwork.forms.parsing.charting"]),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, word, unwanted):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from clerkwork.cli import main; main()"
    )
    command = [sys.executable, "-c", program, word]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = set(done.stdout.split())
    assert "clerkwork.cli.app" in imported
    assert imported.isdisjoint(unwanted)
