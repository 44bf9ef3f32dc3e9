"""A skill's rules in a folder.

A rule that is not read would leave its skill open, so whatever looks like one and is none is an
error. Skills that were written for other programs have other keys and files, which are left alone.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clerkwork.folder.code import names_in
from clerkwork.folder.layout import entry
from clerkwork.folder.problems import FolderError
from clerkwork.suggestions import nearest

_LISTS = ("after", "then")
_RULES = (*_LISTS, "when")
# One wrong letter in four: `than` and `afer`, but not `theme` or `filter`.
_CLOSE = 0.75
_WHEN_IN_A_FILE = "To load the skill by a condition, define `when` in a when.py beside SKILL.md."
# A rule's key with names or code after it, where prose would have a sentence.
_RULE = (
    r"""(?:(after|then):[ \t]*(?:\[.*|["']?[\w.-]*(?:[,;] *[\w.-]+)*["']?[ \t]*(?:[#}].*)?)$"""
    r"|(when):.*\b(?:call\.\w|lambda\b))"
)
_NESTED_RULE = re.compile(rf"(?:^[ \t-]+|\{{ *){_RULE}", re.M)
_RULE_BELOW = re.compile(rf"\s*(?:---\s+)?{_RULE}", re.M)
_DEFINES_WHEN = re.compile(
    rb"^(?:(?:async +)?def +when\b|when\b.*= *(?:lambda\b|[a-z_]\w*\s*$))", re.M
)
_TAKES_THE_CALL = re.compile(rb"^(?:async +)?def +when\(\s*(?:call\b|\w+: [\w.]*CallContext)", re.M)


def rules_in(file: Path, head: dict[str, Any], front: re.Match[str]) -> dict[str, list[str]]:
    """`after` and `then`. `front` is where SKILL.md has its front matter, and `head` its keys."""
    for key in head:
        if problem := _mistaken_key(key):
            raise FolderError(file, _lines_of(key, front)[0], problem)
    text = front.string
    if stray := _NESTED_RULE.search(front[0]) or _RULE_BELOW.match(text, front.end()):
        key, line = stray[1] or stray[2], text.count("\n", 0, stray.end()) + 1
        advice = _WHEN_IN_A_FILE if stray[2] else "Put it in the front matter, with no indent."
        raise FolderError(file, line, f"`{key}` is not read here. {advice}")
    return {key: _names(file, key, head[key], front) for key in _LISTS if key in head}


def _mistaken_key(key: str) -> str:
    words = re.findall(r"[a-z]+", key)
    # `when_to_use` and `use_when` are descriptions.
    if key in _LISTS or "use" in words:
        return ""
    meant = nearest("".join(words), _RULES, _CLOSE) or next((w for w in words if w in _RULES), "")
    if not meant:
        return ""
    advice = _WHEN_IN_A_FILE if meant == "when" else f"Did you mean `{meant}`?"
    return f"`{key}` is not read. {advice} If it is no rule, rename it."


def _lines_of(key: str, front: re.Match[str]) -> list[int]:
    found = re.finditer(rf"""^["']?{re.escape(key)}["']?[ \t]*:""", front[0], re.M | re.I)
    return [front[0].count("\n", 0, each.start()) + 1 for each in found] or [1]


def _names(file: Path, key: str, given: Any, front: re.Match[str]) -> list[str]:
    """A list in YAML's way, or names with commas or spaces between them."""
    line, *again = _lines_of(key, front)
    if again:
        raise FolderError(file, again[0], f"`{key}` is given twice. Write `{key}: [one, two]`.")
    given = given if isinstance(given, list) else [given]
    if not all(isinstance(item, str) for item in given):
        raise FolderError(file, line, f"`{key}` is a name or a list of names, as in [one, two].")
    if not (names := re.findall(r"[^\s,;]+", " ".join(given))):
        raise FolderError(file, line, f"`{key}` is empty. Give it a name, or delete the line.")
    return names


def condition_in(folder: Path) -> Any:
    """The `when` of a skill's folder, if it has one."""
    if not (file := entry(folder, "when.py")).is_file():
        for stray in _visible_files(folder):
            if looks_like_a_condition(stray, is_beside=stray.parent == folder):
                raise misplaced_condition(stray)
        return None
    names = names_in(file)
    if not callable(names.get("when")):
        raise FolderError(file, None, "Define `when`, a function of the `CallContext`.")
    for key in _LISTS:
        if isinstance(names.get(key), str | list | tuple):
            problem = f"`{key}` is not read here. Put it in the front matter of SKILL.md."
            raise FolderError(file, None, problem)
    return names["when"]


def _visible_files(folder: Path) -> Iterator[Path]:
    yield from (path for path in sorted(folder.glob("[!_.~]*")) if not path.is_dir())
    yield from sorted(folder.glob("[!_.~]*/[!_.~]*.py"))


def looks_like_a_condition(file: Path, *, is_beside: bool = True) -> bool:
    """It is judged unimported, since a skill's scripts act when they are run."""
    name = file.name.lower()
    if name in ("when", "when.py") or name.startswith("when.py."):
        return True
    if not (name.endswith(".py") and file.is_file()):
        return False
    # Further down, a script may have a `when` of its own.
    return bool((_DEFINES_WHEN if is_beside else _TAKES_THE_CALL).search(file.read_bytes()))


def misplaced_condition(file: Path) -> FolderError:
    return FolderError(file, None, f"This is not read as a condition. {_WHEN_IN_A_FILE}")
