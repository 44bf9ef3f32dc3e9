"""Contract files, in YAML, JSON and TOML. This is the layer's only I/O."""

import json
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clerkwork.contracts.limits import MAX_BYTES, admitted
from clerkwork.contracts.values import MAX_DEPTH, NotJson
from clerkwork.errors import ContractError, UsageError
from clerkwork.paths import map_leaves

SUFFIXES = (".yaml", ".yml", ".json", ".toml")

# TOML has no null.
_TOML_NULL = {"$null": True}


def read(path: str | os.PathLike[str]) -> Any:
    path = Path(path)
    parse = {".json": _from_json, ".toml": _from_toml}.get(_suffix(path), _from_yaml)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ContractError("The file is over 4 MiB.")
        return admitted(parse(path.read_text(encoding="utf-8-sig")), 2 * MAX_DEPTH + 4)
    except OSError as error:
        raise ContractError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ContractError(f"{path} is not UTF-8 text. Save it as that.") from None
    except RecursionError:
        raise ContractError(f"{path} is nested too deeply. Flatten it.") from None
    except (ValueError, UsageError, NotJson) as error:
        raise ContractError(f"{path}: {error}") from None


def write(path: str | os.PathLike[str], data: dict[str, Any]) -> None:
    path = Path(path)
    text = {".json": _to_json, ".toml": _to_toml}.get(_suffix(path), _to_yaml)(data)
    try:
        path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise ContractError(f"{path} is not a contract file, which ends in {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"`{key}` is there twice. Keep one.")
        mapping[key] = value
    return mapping


def _from_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def _to_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _from_toml(text: str) -> Any:
    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return None if value == _TOML_NULL else {k: restored(v) for k, v in value.items()}
        return [restored(item) for item in value] if isinstance(value, list) else value

    return restored(tomllib.loads(text))


def _to_toml(data: dict[str, Any]) -> str:
    import tomli_w

    def value(item: Any) -> str:
        if isinstance(item, dict):
            return "{" + ",".join(f" {key(k)} = {value(v)}" for k, v in item.items()) + " }"
        if isinstance(item, list):
            return f"[{', '.join(map(value, item))}]"
        return tomli_w.dumps({"v": item}).removeprefix("v = ").removesuffix("\n")

    def key(name: str) -> str:
        return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")

    def table(fields: dict[str, Any], path: tuple[str, ...]) -> str:
        # Only the tables at the end get headers, so that fields keep their declared order.
        items = list(fields.items())
        plain = [n for n, (_, v) in enumerate(items, 1) if type(v) is not dict or v == _TOML_NULL]
        cut = max(plain, default=0)
        text = "".join(f"{key(k)} = {value(v)}\n" for k, v in items[:cut])
        text = f"\n[{'.'.join(path)}]\n{text}" if path and (text or not items) else text
        return text + "".join(table(v, (*path, key(k))) for k, v in items[cut:])

    flat_first = dict(sorted(data.items(), key=lambda item: type(item[1]) is dict))
    return table(map_leaves(flat_first, lambda leaf: _TOML_NULL if leaf is None else leaf), ())


def _from_yaml(text: str) -> Any:
    from clerkwork.contracts.yaml_data import parsed

    return parsed(text, build=_unique, texts=("version",))


def _to_yaml(data: dict[str, Any]) -> str:
    from clerkwork.contracts.yaml_data import written

    return written(data)
