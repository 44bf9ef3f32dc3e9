"""The guided tour, and a new folder."""

from pathlib import Path
from typing import Annotated

import typer

from clerkwork.cli.app import HERE, Dir, Model, command
from clerkwork.cli.terminal import say
from clerkwork.folder.layout import create_folder


@command()
def demo(model: Model = None) -> None:
    """Take the tour: questions, a crash, a wrong answer traced. Needs no key or network."""
    # `init` needs none of this.
    from clerkwork.cli.tour import take_tour

    take_tour(model)


@command()
def init(
    path: Annotated[Path | None, typer.Argument(help="Default: the current folder.")] = None,
    folder: Dir = HERE,
) -> None:
    """Write a working agent folder."""
    folder = path or folder
    for name in create_folder(folder):
        say(f"Wrote {folder / name}")
    where = "" if folder == HERE else f" --dir {folder}"
    say(f"\nTry it:\n  clerkwork call quote_shipping{where}")
    say(f'  clerkwork run "Quote a shipment by air"{where}')
