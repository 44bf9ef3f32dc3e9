"""Where things are in a folder. Nothing here runs the folder's code."""

import io
import os
import re
import shutil
from pathlib import Path
from typing import Any

from clerkwork.errors import JournalError, UsageError
from clerkwork.folder.problems import FolderError
from clerkwork.text_files import make_private_folder, read_text

STATE_FOLDER = ".clerkwork"
TEMPLATES = Path(__file__).parent.parent / "templates"


def default_journal(folder: Path) -> Path:
    """The folder's own journal. Its directory is made private, and hidden from git."""
    state = folder / STATE_FOLDER
    try:
        make_private_folder(state)
    except OSError as error:
        raise JournalError(
            f"The journal's folder {state} cannot be made: {error.strerror}. "
            "Name another journal with --journal."
        ) from None
    return state / "journal.db"


def read_env_file(folder: Path) -> None:
    """Add the folder's `.env` to the environment. Variables that are set already win."""
    if (path := folder / ".env").is_file():
        from dotenv import dotenv_values

        for key, value in dotenv_values(stream=io.StringIO(read_text(path))).items():
            try:
                if value is not None:
                    os.environ.setdefault(key, value)
            except ValueError as error:
                raise FolderError(path, None, f"{key!r:.80} cannot be set: {error}.") from None


def read_if_there(path: Path) -> str:
    """A file's text, or nothing if there is no such file."""
    return read_text(path) if path.exists() else ""


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    text = read_if_there(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.search(r"line (\d+)", place)
        last = text.rstrip().count("\n") + 1
        raise FolderError(path, int(line[1]) if line else last, f"Not TOML: {cause}.") from None
    except (ValueError, RecursionError):
        raise FolderError(path, None, "A value is too long or nested too deeply.") from None


def read_config(folder: Path) -> dict[str, Any]:
    """The folder's `agent.toml`, unchecked."""
    return read_toml(entry(folder, "agent.toml"))


def entry(folder: Path, name: str) -> Path:
    """The file or folder of this name, in any letter case: a folder may come from any system."""
    if (path := folder / name).exists() or not folder.is_dir():
        return path
    return next((p for p in sorted(folder.iterdir()) if p.name.lower() == name.lower()), path)


def entries(directory: Path, suffixes: tuple[str, ...] = ()) -> list[Path]:
    """The files with these suffixes or, without any, the folders. Hidden ones are passed over."""
    found = sorted(directory.glob("[!_.~]*"))
    if suffixes:
        return [path for path in found if path.suffix.lower() in suffixes and path.is_file()]
    return [path for path in found if path.is_dir()]


def create_folder(folder: Path, template: str = "desk") -> list[Path]:
    """Write a working folder, and return its files. Nothing is ever overwritten."""
    source = TEMPLATES / template
    names = [
        p.relative_to(source) for p in sorted(source.rglob("*.*")) if "__pycache__" not in p.parts
    ]
    if taken := [name for name in names if (folder / name).exists()]:
        raise UsageError(f"{folder / taken[0]} already exists. Choose an empty folder.")
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None
    return names
