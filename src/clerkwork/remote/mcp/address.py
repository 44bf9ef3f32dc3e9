"""Where a server is, with its variables filled in."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import Key
from clerkwork.remote.settings import ServerSettings


class Process(NamedTuple):
    command: str
    args: list[str]
    env: dict[str, str]
    cwd: Path


class Endpoint(NamedTuple):
    url: str
    headers: dict[str, str]
    sse: bool


def address_of(
    settings: ServerSettings, key: Key, folder: Path, credentials: Credentials
) -> Process | Endpoint:
    if settings.url:
        url = credentials.url(settings.url, (*key, "url"))
        headers = credentials.headers(settings.headers, (*key, "headers"))
        return Endpoint(url, headers, settings.transport == "sse")

    def filled(value: str | float, *place: str) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return credentials.filled(text.replace("${workspaceFolder}", str(folder)), (*key, *place))

    args = [filled(word, "args") for word in settings.args]
    for flag, value in pairwise(args):
        if re.fullmatch(r"--(?!no-)[\w-]+", flag) and not value.startswith("-"):
            credentials.add_if_named_so(flag, value)
    return Process(
        filled(settings.command or "", "command"),
        args,
        {name: filled(value, "env", name) for name, value in settings.env.items()},
        folder / filled(settings.cwd, "cwd"),
    )
