"""What an agent's folder and a recipe's have in common: instructions, facts, skills, functions."""

import os
import re
from pathlib import Path
from typing import Any

from clerkwork.agents.definition.facts import Fact
from clerkwork.agents.definition.skills import Skill
from clerkwork.agents.prompt.pieces import Origin
from clerkwork.folder import contract_files, described, skill_rules
from clerkwork.folder.code import guards_in, names_in, place_of, targets_in
from clerkwork.folder.layout import entries, entry, read_if_there
from clerkwork.folder.problems import FolderError, Problems
from clerkwork.runs.guards.definition import Guard
from clerkwork.runs.programs import Target

_TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)?---[ \t]*(?:\n|\Z)", re.S)

_NO_GUARD = (
    'This file has no guard. Decorate a function, as with `@cw.guard("reply")`, or begin the '
    "file's name with `_`."
)

Place = tuple[Path, int | None]


class FolderParts:
    """Reads parts under `root`, against which their origins are given."""

    def __init__(self, root: Path, problems: Problems) -> None:
        self.root = root
        self.problems = problems
        # Where each function is defined, by the identity of its contract.
        self._places: dict[int, Place] = {}
        # Guards that were found among functions, where they do nothing unless an agent lists them.
        self.loose_guards: dict[Guard, Path] = {}

    def of(self, folder: Path) -> dict[str, Any]:
        """The arguments that `Agent` and `Recipe` both take."""
        instructions = Fact("")
        with self.problems.at(file := entry(folder, "instructions.md")):
            instructions = self._fact(file, read_if_there(file))
        return {
            "instructions": instructions,
            "functions": self.functions(folder),
            "facts": self._facts(entry(folder, "facts")),
            "skills": self._skills(entry(folder, "skills")),
            "guards": self._guards(entry(folder, "guards")),
        }

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def place(self, target: Target, otherwise: Path) -> Place:
        return self._places.get(id(target.contract), (otherwise, None))

    def _fact(self, file: Path, text: str, first_line: int = 1) -> Fact:
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        origin = Origin(file=self.relative(file), line=first_line + blank_lines)
        return Fact(text.strip(), origin=origin)

    def _facts(self, directory: Path) -> dict[str, Fact]:
        facts: dict[str, Fact] = {}
        for file in entries(directory, (*_TEXT_SUFFIXES, ".py")):
            with self.problems.at(file):
                if file.stem in facts:
                    other = facts[file.stem].origin.file
                    raise FolderError(
                        file, None, f"{other} is the fact `{file.stem}` too. Keep one."
                    )
                is_code = file.suffix.lower() == ".py"
                facts[file.stem] = (
                    self._computed(file) if is_code else self._fact(file, read_if_there(file))
                )
        for stray in directory.glob("[!_.~]*"):
            if stray.stem not in facts and stray.suffix.lower() not in (*_TEXT_SUFFIXES, ".py"):
                problem = "This is not read. A fact is a .md, .txt or .py file directly in facts/."
                self.problems.add(stray, None, problem, warning=True)
        return facts

    def _computed(self, file: Path) -> Fact:
        names = names_in(file)
        if "fact" not in names:
            problem = "Define `fact`: a text, or a function of the `CallContext` that gives one."
            raise FolderError(file, None, problem)
        return Fact(names["fact"], names.get("when"), Origin(file=self.relative(file)))

    def _guards(self, directory: Path) -> list[Guard]:
        """In the order of their files' names. Whatever looks like a guard and is none is an error."""
        guards: dict[str, Guard] = {}
        for file in entries(directory, (".py",)):
            with self.problems.at(file):
                if not (found := guards_in(file)):
                    raise FolderError(file, None, _NO_GUARD)
                for guard in found:
                    if guards.setdefault(guard.name, guard) != guard:
                        problem = f"Another guard is named `{guard.name}` too. Rename one."
                        raise FolderError(file, None, problem)
        for stray in directory.glob("[!_.~]*/**/*.py"):
            self.problems.add(stray, None, "This is not read. Put guards directly in guards/.")
        return list(guards.values())

    def _skills(self, directory: Path) -> list[Skill]:
        skills = []
        for folder in entries(directory):
            with self.problems.at(file := entry(folder, "SKILL.md"), 1):
                skills.append(self._skill(folder, file))
        for stray in entries(directory, (".md",)):
            problem = f"A skill is a folder. Move this to skills/{stray.stem}/SKILL.md."
            self.problems.add(stray, None, problem, warning=True)
        for stray in entries(directory, (".py",)):
            with self.problems.at(stray):
                if skill_rules.looks_like_a_condition(stray):
                    raise skill_rules.misplaced_condition(stray)
        return skills

    def _skill(self, folder: Path, file: Path) -> Skill:
        if not file.is_file():
            raise FolderError(folder, None, "A skill's folder needs a SKILL.md.")
        text = read_if_there(file)
        if not (match := _FRONT_MATTER.match(text)):
            problem = "Begin with `---`, a `name:` and a `description:`, and `---` again."
            raise FolderError(file, 1, problem)
        head = _front_matter(file, match[1] or "", text[: max(match.start(1), 0)].count("\n"))
        if (name := head.get("name", folder.name)) != folder.name:
            problem = (
                f"The skill is named `{name}`, and its folder `{folder.name}`. Make them agree."
            )
            raise FolderError(file, text[: text.find("name")].count("\n") + 1, problem)
        body = self._fact(file, text[match.end() :], match[0].count("\n") + 1)
        description = " ".join(head.get("description", "").split())
        functions, rules = self.functions(folder), skill_rules.rules_in(file, head, match)
        when = skill_rules.condition_in(folder)
        return Skill(name, description, str(body.text), functions, body.origin, when=when, **rules)

    def functions(self, folder: Path) -> list[Target]:
        directory = entry(folder, "functions")
        found: dict[str, Target] = {}
        for file in entries(directory, (".py",)):
            with self.problems.at(file):
                self.loose_guards |= dict.fromkeys(guards_in(file), file)
                for target in targets_in(file):
                    self._add(found, target, place_of(target, file))
        with self.problems.at(directory):
            for target in described.functions_in(directory):
                self._add(found, target, (directory, None))
        with self.problems.at(directory):
            # A contract file with no code of the same name is a form.
            forms = contract_files.functions_in(directory)
            found |= {form.name: form for form in forms if form.name not in found}
        return list(found.values())

    def _add(self, found: dict[str, Target], target: Target, place: Place) -> None:
        first = found.setdefault(target.name, target)
        self._places.setdefault(id(target.contract), place)
        if first.contract is not target.contract:
            file, line = self._places[id(first.contract)]
            where = self.relative(file) + (f", line {line}" if line else "")
            self.problems.add(*place, f"`{target.name}` is also defined in {where}. Rename one.")


def _front_matter(file: Path, text: str, lines_above: int) -> dict[str, Any]:
    import yaml

    try:
        head = yaml.load(text, yaml.BaseLoader)  # noqa: S506 - it builds only texts, lists and maps
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or "it has a character that YAML forbids"
        problem = f"The front matter is not YAML: {cause}. Put text with a colon in quotes."
        raise FolderError(file, lines_above + (mark.line if mark else 0) + 1, problem) from None
    texts = {key.lower(): value for key, value in head.items()} if isinstance(head, dict) else {}
    for key in ("name", "description"):
        if not isinstance(texts.get(key, ""), str):
            raise FolderError(file, lines_above + 1, f"`{key}` is a text. Put it in quotes.")
    return texts
