"""Templates, and the few static files that they use."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from clerkwork.errors import NotFound

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_UNITS = [(86400, "d"), (3600, "h"), (60, "min")]


class Tab(NamedTuple):
    """A link in the top bar. `icon` is the id of a symbol in `icons.html`."""

    label: str
    path: str
    icon: str


class Pages:
    """Renders templates from `serve/templates`, and from those of each of `packages`."""

    def __init__(self, name: str, tabs: Iterable[Tab], packages: Iterable[str] = ()) -> None:
        loaders = [jinja2.PackageLoader(package) for package in [*packages, "clerkwork.serve"]]
        self.environment = jinja2.Environment(
            loader=jinja2.ChoiceLoader(loaders),
            autoescape=True,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        self.environment.globals |= {
            "site": name,
            "tabs": list(tabs),
            "static": static_path,
            "sign_in_help": "Enter your token.",
        }
        self.environment.filters |= {
            "ago": ago,
            "duration": duration,
            "pretty": pretty,
            "plain": plain,
        }

    def compile_all(self) -> None:
        """Spare each page's first visitor the wait."""
        for name in self.environment.list_templates():
            self.environment.get_template(name)

    def render(
        self, request: Request, template: str, context: Mapping[str, Any], status: int = 200
    ) -> Response:
        """Templates also get `base`, the prefix of every link, and `here`, the path after it."""
        base = request.scope.get("root_path", "")
        common = {"base": base, "here": here(request), "user": request.scope.get("user")}
        page = self.environment.get_template(template).render({**common, **context})
        return Response(page.encode(errors="replace"), status, media_type="text/html")


def here(request: Request) -> str:
    path: str = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    return path


def base_url(request: Request) -> str:
    """Where the sender reached this app, which may be mounted inside another."""
    return f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}"


def redirect(request: Request, path: str) -> Response:
    return Response(None, 303, {"location": request.scope.get("root_path", "") + path})


@cache
def _static_files() -> dict[str, tuple[bytes, str]]:
    contents = {f.name: f.read_bytes() for f in (files("clerkwork.serve") / "static").iterdir()}
    return {name: (raw, hashlib.sha256(raw).hexdigest()[:10]) for name, raw in contents.items()}


def static_path(name: str) -> str:
    return f"/static/{name}?v={_static_files()[name][1]}"


async def static_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _static_files():
        raise NotFound("There is no such file.")
    headers = {"cache-control": "public, max-age=31536000, immutable"}
    return Response(_static_files()[name][0], 200, headers, _MEDIA_TYPES[name.rpartition(".")[2]])


def duration(seconds: float) -> str:
    for size, unit in _UNITS:
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def ago(moment: float) -> Markup:
    """A Unix time as `5 min ago` or `in 2 h`."""
    gap = time.time() - moment
    if abs(gap) < 60:
        text = "just now" if gap > -1 else "in under a minute"
    else:
        text = f"{duration(gap)} ago" if gap > 0 else f"in {duration(-gap)}"
    # Past the year 9999 there is no date to give.
    exact = datetime.fromtimestamp(min(max(moment, 0), 2.5e11), UTC)
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        exact.isoformat(timespec="seconds"), f"{exact:%Y-%m-%d %H:%M:%S} UTC", text
    )


def plain(message: str) -> str:
    """One of the library's messages for a page, with the names that it quotes as plain words."""
    return re.sub(
        r"`([^`\n]*)`", lambda m: m[1].replace("_", " ") if m[1].islower() else m[1], message
    )


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
