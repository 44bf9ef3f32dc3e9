"""Check a user's folder of catalogues, and add it."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from string import Formatter
from typing import Any, get_args

from clerkwork.errors import UsageError
from clerkwork.forms.languages import (
    Part,
    Template,
    by_code,
    catalogue,
    languages,
    register,
    shipped_part,
)
from clerkwork.forms.locale import checked_tag
from clerkwork.forms.parsing.grammar.vocabulary import check_entries
from clerkwork.forms.verdicts import folded
from clerkwork.suggestions import suggestion

LARGEST_FILE = 1024 * 1024
_FILES: dict[str, Part] = {f"{part}.toml": part for part in get_args(Part)}


def add_language(language: str, folder: str | os.PathLike[str]) -> None:
    """Add a language for this process, or override entries of one that is known.

    `folder` holds any of `messages.toml`, `verdicts.toml` and `values.toml`.
    """
    language = checked_tag(language)
    parts: dict[Part, dict[str, Any]] = {}
    for file in _files_in(Path(folder)):
        part = _FILES[file.name.lower()]
        try:
            parts[part] = _checked(part, _read(file))
        except UsageError as error:
            raise UsageError(f"In {file}: {error}") from None
    # The yes and the no that a question offers must be understood as replies.
    words, known = parts.get("messages", {}), catalogue(language, "verdicts")
    offered = {key: words[key] for key in ("yes", "no") if key in words and key not in known}
    parts["verdicts"] = offered | parts.get("verdicts", {})
    _check_opposites(language, parts["verdicts"])
    register(language, parts)


def _files_in(folder: Path) -> list[Path]:
    names = ", ".join(_FILES)
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. A language is a folder with {names}.")
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".toml" and f.name[0] != ".")
    if stray := [f for f in files if f.name.lower() not in _FILES]:
        raise UsageError(f"{stray[0]} is no part of a language. Its files are {names}.")
    if not files:
        raise UsageError(f"{folder} holds none of {names}.")
    return files


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise UsageError("The file is over 1 MiB, which is more than a catalogue can be.")
        return tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError("The file is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"The file is not valid TOML: {error}.") from None
    except OSError as error:
        raise UsageError(f"The file cannot be read: {error.strerror}.") from None


def _checked(part: Part, entries: dict[str, Any]) -> dict[str, Any]:
    if not entries:
        raise UsageError("The file has no entries. Fill it in, or remove it.")
    if part == "messages":
        shipped = dict(by_code(shipped_part("en", part)))
        for code, template in by_code(entries):
            _check_message(code, template, shipped)
        return entries
    known = {key: entry for tag in languages() for key, entry in catalogue(tag, part).items()}
    for key, entry in entries.items():
        if key not in known:
            raise _unknown(key, known, part)
        is_table = isinstance(known[key], dict)
        if is_table != isinstance(entry, dict):
            raise UsageError(f"`{key}` must be {'a table' if is_table else 'text'}.")
        for phrases in entry.values() if is_table else [entry]:
            if not isinstance(phrases, str) and key != "settings":
                raise UsageError(f'`{key}` takes text with commas in it, such as "ja, zeker".')
    if part == "values":
        check_entries(entries)
    return entries


def _unknown(key: str, known: Iterable[str], part: Part) -> UsageError:
    advice = suggestion(key.lower(), list(known), f"The English {part}.toml lists them.")
    return UsageError(f"There is no entry `{key}`. {advice}")


def _check_message(code: str, template: Any, shipped: dict[str, Template]) -> None:
    if (english := shipped.get(code)) is None:
        raise _unknown(code, shipped, "messages")
    needed = placeholders(english)
    is_counted = "count" in needed or isinstance(english, dict)
    if isinstance(template, dict) and not is_counted:
        raise UsageError(f"`{code}` counts nothing, so it has no plural forms. Give one text.")
    if isinstance(template, dict) and "other" not in template:
        raise UsageError(f"`{code}` needs the plural form `other`.")
    for text in template.values() if isinstance(template, dict) else [template]:
        if not isinstance(text, str) or not text.strip():
            raise UsageError(f"`{code}` must be text, and not empty.")
        try:
            found = placeholders(text)
        except ValueError:
            raise UsageError(f"`{code}` has a stray brace. Write {{{{ or }}}} for one.") from None
        takes = ", ".join(f"{{{name}}}" for name in sorted(needed)) or "none"
        if unknown := found - needed:
            raise UsageError(f"`{code}` has no placeholder {{{min(unknown)}}}. It takes {takes}.")
        # A plural form may spell its number out. Any other gap would hide what is agreed to.
        if missing := needed - found - {"count"}:
            raise UsageError(f"`{code}` lacks the placeholder {{{min(missing)}}}.")


def placeholders(template: Template) -> set[str]:
    """Their names, each with any conversion or format, so that `{n!r}` is not taken for `{n}`."""
    texts = template.values() if isinstance(template, dict) else [template]
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for text in texts
        for _, name, spec, conversion in Formatter().parse(text)
        if name is not None
    }


def _check_opposites(language: str, verdicts: dict[str, str]) -> None:
    """A reply is tried against every language, so one's yes cannot be another's no."""
    catalogues = {tag: catalogue(tag, "verdicts") for tag in languages()}
    catalogues[language] = catalogue(language, "verdicts") | verdicts
    for one, other in (("yes", "no"), ("no", "yes")):
        for tag, entries in catalogues.items():
            if both := _phrases(verdicts.get(one, "")) & _phrases(entries.get(other, "")):
                raise UsageError(
                    f'"{min(both)}" cannot be a {one} in `{language}`, as it is a {other} in '
                    f"`{tag}`. Take it out of verdicts.toml."
                )


def _phrases(entry: str) -> set[str]:
    return {folded(phrase).strip() for phrase in entry.split(",")} - {""}
