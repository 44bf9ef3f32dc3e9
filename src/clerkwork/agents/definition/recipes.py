"""Recipes: named, versioned bundles of context and functions, and how they combine."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from clerkwork.agents.definition.facts import Computed, Fact
from clerkwork.agents.definition.recipe_ids import checked_id, checked_version, is_recipe_id
from clerkwork.agents.definition.skills import Skill, check_links
from clerkwork.agents.prompt.pieces import Origin
from clerkwork.errors import ContractError
from clerkwork.functions.function import Function
from clerkwork.runs.guards.definition import Guard
from clerkwork.runs.programs import Program, Target

Facts: TypeAlias = Mapping[str, str | Fact | Computed[str | None]]


class AgentParts:
    """What a recipe, or an agent itself, brings."""

    def __init__(
        self,
        instructions: str | Fact,
        functions: Iterable[Target],
        facts: Facts | None,
        skills: Iterable[Skill],
        recipes: Iterable["Recipe"],
        guards: Iterable[Guard] = (),
    ) -> None:
        self.instructions = _as_fact(instructions)
        self.functions = _all_of(functions, Function | Program, "functions", "@cw.function")
        self.facts = {name: _as_fact(fact) for name, fact in (facts or {}).items()}
        self.skills = _all_of(skills, Skill, "skills", "cw.Skill(...)")
        self.recipes = _all_of(recipes, Recipe, "recipes", "cw.Recipe(...)")
        self.guards = _all_of(guards, Guard, "guards", '@cw.guard("reply")')
        for skill in self.skills:
            _all_of(skill.functions, Function | Program, "functions", "@cw.function")


class Recipe(AgentParts):
    """Instructions, functions, facts, skills and other recipes, under an id and a version."""

    is_id = staticmethod(is_recipe_id)

    def __init__(
        self,
        id: str,
        version: str,
        *,
        instructions: str | Fact = "",
        functions: Iterable[Target] = (),
        facts: Facts | None = None,
        skills: Iterable[Skill] = (),
        recipes: Iterable["Recipe"] = (),
        guards: Iterable[Guard] = (),
    ) -> None:
        self.id = checked_id(id, "Recipe()")
        self.version = checked_version(version, f"Recipe({id!r})")
        super().__init__(instructions, functions, facts, skills, recipes, guards)

    def __repr__(self) -> str:
        return f"<recipe {self.id} {self.version}>"

    def _content(self) -> list[Any]:
        bases = [(base.id, base.version) for base in self.recipes]
        return [self.instructions, self.functions, self.facts, self.skills, self.guards, bases]


def _as_fact(fact: Any) -> Fact:
    return fact if isinstance(fact, Fact) else Fact(fact)


def _all_of(items: Iterable[Any], kind: Any, what: str, maker: str) -> tuple[Any, ...]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise ContractError(f"`{what}` takes a list.")
    items = tuple(items)
    for item in items:
        if not isinstance(item, kind):
            name = getattr(item, "__name__", item)
            raise ContractError(f"`{name}` cannot be among the {what}. Make it with `{maker}`.")
    return items


class ResolvedRecipes:
    """Everything that an agent has, with each name taken once. Bases come before their users."""

    def __init__(self, agent: str, own: AgentParts, built_in: Mapping[str, str]) -> None:
        self.recipes: dict[str, Recipe] = {}
        # Instructions and facts, by the ids of their pieces.
        self.instructions: dict[str, Fact] = {}
        self.facts: dict[str, Fact] = {}
        self.skills: dict[str, Skill] = {}
        self.functions: dict[str, Target] = {}
        self.guards: dict[str, Guard] = {}
        # The skill that must be loaded before a function can be called.
        self.skill_of: dict[str, str] = {}
        self._sources = {("function", name): source for name, source in built_in.items()}
        self._add(own, f"agent `{agent}`", None)
        check_links(self.skills, self.functions)

    def _add(self, source: AgentParts, path: str, recipe: str | None) -> None:
        for base in source.recipes:
            self._include(base, f"{path} > recipe `{base.id}` {base.version}")

        def origin(given: Origin) -> Origin:
            return replace(given, recipe=recipe)

        if (fact := source.instructions).text:
            id = f"instructions:{recipe}" if recipe else "instructions"
            self.instructions[id] = replace(fact, origin=origin(fact.origin))
        for name, fact in source.facts.items():
            self._claim("fact", name, path, fact.origin.file)
            self.facts[f"fact:{name}"] = replace(fact, origin=origin(fact.origin))
        for guard in source.guards:
            if self.guards.get(guard.name) != guard:
                self._claim("guard", guard.name, path)
                self.guards[guard.name] = guard
        self._add_functions(source.functions, path)
        for skill in source.skills:
            self._claim("skill", skill.name, path, skill.origin.file)
            self.skills[skill.name] = replace(skill, origin=origin(skill.origin))
            self._add_functions(skill.functions, f"{path} > skill `{skill.name}`")
            self.skill_of |= {function.name: skill.name for function in skill.functions}

    def _add_functions(self, functions: Iterable[Target], path: str) -> None:
        for function in functions:
            self._claim("function", function.name, path)
            self.functions[function.name] = function

    def _include(self, recipe: Recipe, path: str) -> None:
        known = self.recipes.get(recipe.id)
        if known is None:
            self.recipes[recipe.id], self._sources["recipe", recipe.id] = recipe, path
            self._add(recipe, path, recipe.id)
        if known is None or known is recipe:
            return
        both = f"`{recipe.id}` are included: by {self._sources['recipe', recipe.id]}, and by {path}"
        if known.version != recipe.version:
            raise ContractError(f"Two versions of the recipe {both}. Keep one version.")
        if known._content() != recipe._content():
            raise ContractError(f"Two different recipes named {both}. Share one, or rename one.")
        for base in recipe.recipes:
            self._include(base, f"{path} > recipe `{base.id}` {base.version}")

    def _claim(self, what: str, name: str, path: str, file: str | None = None) -> None:
        source = f"{path} ({file})" if file else path
        if first := self._sources.get((what, name)):
            raise ContractError(
                f"The {what} `{name}` has two sources: {first}, and {source}. "
                "Rename one, or move it into a recipe that both include."
            )
        self._sources[what, name] = source
