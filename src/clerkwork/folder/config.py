"""`agent.toml` and `recipe.toml`, checked key by key."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from clerkwork.agents.definition.limits import Limits
from clerkwork.folder.layout import read_if_there, read_toml
from clerkwork.folder.problems import Problems
from clerkwork.runs.starting import MAX_PRIORITY
from clerkwork.suggestions import suggestion

_TEXTS = list[str]
_ON_QUESTION = ("ask", "fail")
_MODEL_OR_FALSE = Literal[False] | str
_PRIORITY = range(-MAX_PRIORITY, MAX_PRIORITY + 1)
AGENT_KEYS: dict[str, Any] = {
    "channels": dict,
    "public_url": str,
    **dict.fromkeys(("name", "description", "model", "documents", "output"), str),
    **dict.fromkeys(("language", "timezone", "embeddings"), str),
    "reader": _MODEL_OR_FALSE,
    **dict.fromkeys(("fallbacks", "recipes"), _TEXTS),
    "memory": bool,
    "stream": bool,
    "handoffs": list,
    "code": bool,
    **dict.fromkeys(("settings", "limits", "schedules", "mcp", "openapi", "a2a", "fleet"), dict),
}
RECIPE_KEYS: dict[str, Any] = {"id": str, "version": str, "recipes": _TEXTS}
_SCHEDULE_KEYS: dict[str, Any] = {
    **dict.fromkeys(("cron", "target", "message", "timezone"), str),
    "arguments": dict,
    "on_question": _ON_QUESTION,
    "priority": _PRIORITY,
}
# The settings that most providers share. Each also has its own, which start with its name.
_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"), float),
    **dict.fromkeys(("timeout", "request_timeout", "first_event_timeout"), float),
    "next_event_timeout": float,
    **dict.fromkeys(("max_tokens", "seed", "top_k"), int),
    **dict.fromkeys(("extra_headers", "extra_body", "logit_bias"), dict),
    **dict.fromkeys(("thinking", "thinking_summary", "tool_choice", "service_tier"), object),
    **dict.fromkeys(("cache", "citations", "framing_announcement"), object),
    "parallel_tool_calls": bool,
    "stop_sequences": _TEXTS,
}
_PROVIDERS_OWN = (
    "(anthropic|bedrock|cerebras|claude|decision|google|groq|huggingface|mcp|mistral|openai"
    "|openrouter|snowflake|typesafe|xai|zai)_"
)
_LIMITS: dict[str, Any] = dict.fromkeys((limit.name for limit in fields(Limits)), float)
_NAMES = {
    str: "text in quotes",
    _TEXTS: 'a list of texts, such as ["one", "two"]',
    bool: "true or false",
    dict: "a table",
    list: "a list in square brackets",
    int: "a whole number",
    float: "a number",
    _MODEL_OR_FALSE: "a model's name in quotes, or false",
    _ON_QUESTION: '"ask" or "fail"',
    _PRIORITY: f"a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}",
}
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""


class Config:
    """A file's settings. Those that are wrong are reported, and left out of `values`."""

    def __init__(self, file: Path, keys: Mapping[str, Any], problems: Problems) -> None:
        self.file = file
        self._problems = problems
        self.raw: dict[str, Any] = {}
        self._text = ""
        with problems.at(file):
            self._text, self.raw = read_if_there(file), read_toml(file)
        self.values = self._table(self.raw, (), keys)

    def complain(self, key: tuple[str, ...], problem: str, *, warning: bool = False) -> None:
        self._problems.add(self.file, self.line(*key), problem, warning=warning)

    def line(self, *key: str) -> int | None:
        """The line of a key, or of the nearest table around it."""
        starts = (key[:length] for length in range(len(key), 0, -1))
        return next((self._lines[start] for start in starts if start in self._lines), None)

    @cached_property
    def _lines(self) -> dict[tuple[str, ...], int]:
        lines: dict[tuple[str, ...], int] = {}
        table: tuple[str, ...] = ()
        for number, line in enumerate(self._text.split("\n"), 1):
            if match := re.match(rf"\s*(\[*)\s*({_KEY}(?:\s*\.\s*{_KEY})*)\s*[\]=]", line):
                key = tuple(part.strip("\"'") for part in re.findall(_KEY, match[2]))
                table, key = (key, key) if match[1] else (table, (*table, *key))
                for length in range(1, len(key) + 1):
                    lines.setdefault(key[:length], number)
        return lines

    def _table(
        self, table: dict[str, Any], path: tuple[str, ...], keys: Mapping[str, Any]
    ) -> dict[str, Any]:
        kept = {}
        for key, value in table.items():
            name = ".".join((*path, key))
            if key not in keys:
                self.complain(
                    (*path, key), f"`{name}` is not a known key. {_hint(key, path, keys)}"
                )
            elif not _fits(value, keys[key]):
                self.complain((*path, key), f"`{name}` must be {_NAMES[keys[key]]}.")
            else:
                kept[key] = value
        return kept

    def expanded(self, *key: str, value: Any) -> Any:
        """A value with each `${NAME}` or `${NAME:-default}` taken from the environment."""

        def lookup(match: re.Match[str]) -> str:
            if (found := os.environ.get(match[1]) or match[2]) is None:
                self.complain(
                    key, f"The variable {match[1]} is not set. Set it, or add it to .env."
                )
            return match[0] if found is None else found

        if isinstance(value, dict):
            return {name: self.expanded(*key, name, value=item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(*key, value=item) for item in value]
        return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value

    def settings(self) -> dict[str, Any]:
        given = self.values.get("settings", {})
        theirs = {key: object for key in given if re.match(_PROVIDERS_OWN, key)}
        settings = self._table(given, ("settings",), theirs | _SETTINGS)
        if "extra_headers" in settings:
            key = "settings", "extra_headers"
            settings[key[1]] = self.expanded(*key, value=settings[key[1]])
        return settings

    def limits(self) -> Limits:
        kept = {}
        for key, value in self._table(self.values.get("limits", {}), ("limits",), _LIMITS).items():
            with self._problems.at(self.file, self.line("limits", key)):
                Limits(**{key: value})
                kept[key] = value
        return Limits(**kept)

    def schedules(self) -> dict[str, dict[str, Any]]:
        given = self.values.get("schedules", {})
        tables = self._table(given, ("schedules",), dict.fromkeys(given, dict))
        return {
            name: self._table(table, ("schedules", name), _SCHEDULE_KEYS)
            for name, table in tables.items()
        }


def _fits(value: Any, kind: Any) -> bool:
    if kind == _TEXTS:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    if kind == _MODEL_OR_FALSE:
        return value is False or (isinstance(value, str) and bool(value))
    if isinstance(kind, tuple | range):
        return type(value) is type(kind[0]) and value in kind
    return kind is object or type(value) is kind or (kind is float and type(value) is int)


def _hint(key: str, path: tuple[str, ...], keys: Mapping[str, Any]) -> str:
    if not path and keys is AGENT_KEYS:
        for table, known in (("settings", _SETTINGS), ("limits", _LIMITS)):
            if key in known:
                return f"Put it under [{table}]."
        if key == "instructions":
            return "Put them in instructions.md."
    if path and key in AGENT_KEYS:
        return "Move it above the first [table]."
    if path == ("settings",):
        theirs = "A provider's own start with its name, as in `openai_reasoning_effort`."
        return f"{suggestion(key.lower(), _SETTINGS)} {theirs}"
    return suggestion(key.lower(), keys)
