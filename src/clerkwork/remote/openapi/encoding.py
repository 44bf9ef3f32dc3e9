"""Values into a request, by OpenAPI's styles. No value can reach outside its own place."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from clerkwork.remote.errors import RemoteError
from clerkwork.remote.openapi.operations import (
    FORM,
    MULTIPART,
    Operation,
    OperationParameter,
    is_json,
)

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
_FIELD = re.compile(r"\{([^{}]+)\}")
_PATH_CHARACTERS = "/%:@!$&'()*+,;="


class Encoded(NamedTuple):
    path: str
    query: list[str]
    headers: dict[str, str]
    cookies: list[str]
    # What httpx takes for the body: `content` or `files`.
    body: dict[str, Any]


def encode(operation: Operation, values: dict[str, Any]) -> Encoded:
    request = Encoded("", [], {}, [], {})
    in_path: dict[str, str] = {}
    for key, parameter in operation.parameters.items():
        if (value := values.get(key)) is None:
            continue
        if parameter.as_json:
            value = _json(value)
        if parameter.place == "path":
            in_path[parameter.name] = _in_path(parameter, value)
        elif parameter.place == "header":
            request.headers[parameter.name] = _joined(value, parameter.explode, ",", _in_header)
        else:
            pairs = request.query if parameter.place == "query" else request.cookies
            taken = {name for place, name in operation.places if place == parameter.place}
            pairs.extend(_own_pairs(parameter, value, taken))
    _add_body(request, operation, values)
    return request._replace(path=_path(operation.path, in_path))


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return value if isinstance(value, str) else "" if value is None else _json(value)


def escaped(value: Any) -> str:
    return quote(_text(value), safe="")


def _in_header(value: Any) -> str:
    """Percent-encode what a header cannot carry: controls, non-ASCII and outer spaces."""
    return re.sub(r"[^ -~]+|\A +| +\Z", lambda match: quote(match[0]), _text(value))


def _joined(value: Any, explode: bool, separator: str, escape: Any = escaped) -> str:
    if isinstance(value, dict):
        link = "=" if explode else separator
        return separator.join(f"{escape(k)}{link}{escape(v)}" for k, v in value.items())
    return separator.join(map(escape, value if isinstance(value, list) else [value]))


def _in_path(parameter: OperationParameter, value: Any) -> str:
    if parameter.style == "matrix":
        return "".join(f";{pair}" for pair in _pairs(parameter, value))
    if parameter.style == "label":
        return "." + _joined(value, parameter.explode, "." if parameter.explode else ",")
    return _joined(value, parameter.explode, ",")


def _path(template: str, values: dict[str, str]) -> str:
    """No escape hides `..` from a server, and an empty id would address the whole collection."""
    segments = []
    # Some specs tell operations on one path apart by a fragment, which is never sent.
    for segment in template.partition("#")[0].split("/"):
        parts = _FIELD.split(segment)
        names = parts[1::2]
        parts[::2] = (quote(part, safe=_PATH_CHARACTERS + "?") for part in parts[::2])
        parts[1::2] = (values.get(name, "") for name in names)
        segments.append(text := "".join(parts))
        if names and text in ("", ".", ".."):
            raise RemoteError(
                f"`{names[0]}` is part of a path, so it cannot be empty, `.` or `..`."
            )
    return "/".join(segments)


def check_cannot_stray(path: str, template: str, templates: Iterable[str]) -> None:
    """An id of `all`, `7:cancel` or `7/refund` can reach another operation and pass by its approval:
    servers prefer the more literal path, and many decode before they route.
    """
    decoded, own = unquote(path.partition("?")[0]), _literal_length(template)
    readings = {decoded, posixpath.normpath(decoded)}
    for other in templates if "{" in template else ():
        if other == template or ("%2F" not in path and _literal_length(other) <= own):
            continue
        parts = _FIELD.split(other.rstrip("/"))[::2]
        if any(each.startswith(parts[0]) and each.endswith(parts[-1]) for each in readings):
            pattern = re.compile("[^/]+".join(map(re.escape, parts)))
            if any(map(pattern.fullmatch, readings)):
                raise RemoteError(f"That path value could lead to {other}, another operation.")


def _literal_length(template: str) -> int:
    return len(_FIELD.sub("", template.rstrip("/")))


def _own_pairs(parameter: OperationParameter, value: Any, taken: Collection[str]) -> Iterator[str]:
    """An exploded object's keys become names, and must not pose as a checked field or a credential."""
    if parameter.explode and parameter.style != "deepObject" and isinstance(value, dict):
        for key in value:
            if key != parameter.name and key in taken:
                raise RemoteError(f"`{parameter.name}` cannot hold `{key}`, which is sent apart.")
    return _pairs(parameter, value)


def _pairs(parameter: OperationParameter, value: Any) -> Iterator[str]:
    name = escaped(parameter.name)
    if parameter.style == "deepObject":
        yield from _nested_pairs(name, value)
    elif parameter.explode and isinstance(value, dict):
        yield from (f"{escaped(k)}={escaped(v)}" for k, v in value.items() if v is not None)
    elif parameter.explode and isinstance(value, list):
        yield from (f"{name}={escaped(item)}" for item in value)
    elif value not in ([], {}):
        yield f"{name}={_joined(value, False, _DELIMITERS.get(parameter.style, ','))}"


def _nested_pairs(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested_pairs(f"{name}%5B{escaped(key)}%5D", item)
    else:
        yield f"{name}={escaped(value)}"


def _add_body(request: Encoded, operation: Operation, values: dict[str, Any]) -> None:
    if (media_type := operation.media_type) is None:
        return
    if operation.body_field:
        body, given = values.get(operation.body_field), operation.body_field in values
    else:
        body = {key: value for key, value in values.items() if key not in operation.parameters}
        given = bool(body)
    if not given and not operation.body_required:
        return
    kind = media_type.partition(";")[0].strip().lower()
    if kind in (FORM, MULTIPART) and not isinstance(body, dict):
        raise RemoteError(f"`{operation.body_field}` is sent as a form, so it must be an object.")
    if kind == MULTIPART:
        request.body["files"] = list(_parts(operation, body or {}))
        return
    request.headers["Content-Type"] = media_type
    if kind == FORM:
        request.body["content"] = "&".join(_form_pairs(operation, body or {}))
    else:
        request.body["content"] = _json(body) if is_json(media_type) else _text(body)


def _form_pairs(operation: Operation, body: dict[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        if value is not None:
            encoding = operation.encodings.get(name, {})
            parameter = OperationParameter.described(name, "query", encoding)
            # Without a style of its own, an object in a form is sent as JSON.
            unstyled = isinstance(value, dict) and not {"style", "explode"} & encoding.keys()
            sent = _json(value) if parameter.as_json or unstyled else value
            yield from _own_pairs(parameter, sent, {*body, *operation.body_names})


def _parts(operation: Operation, body: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in body.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                media_type = "application/json" if isinstance(item, dict) else None
                file_name = name if name in operation.files else None
                yield name, (file_name, _text(item).encode(), media_type)
