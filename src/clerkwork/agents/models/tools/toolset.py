"""An agent's functions as one provider is shown them, and its calls mapped back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from clerkwork.agents.models.dialects import FUNCTION_NAME, Dialect, acceptable
from clerkwork.agents.models.tools.arguments import UNAMBIGUOUS_JSON, json_in, with_keys
from clerkwork.agents.models.tools.tool_schemas import rewritten
from clerkwork.agents.prompt.pieces import Call, Tool
from clerkwork.contracts.schema.shapes import Shape
from clerkwork.journal.encoding import dumps

# The functions beyond a provider's limit are called through this one.
OVERFLOW = "call_another_function"
# The last tools are Clerkwork's own, such as `final_answer`, and stay in view.
_KEPT_AT_THE_END = 8


class Toolset:
    def __init__(self, tools: Sequence[Tool], dialect: Dialect) -> None:
        self.given = list(tools)
        self.dialect = dialect
        self._names: dict[str, str] = {}
        # By a function's own name: its schema, and its fields' new names.
        self._renamed: dict[str, tuple[Shape, dict[str, str]]] = {}
        taken, shown = {OVERFLOW, *(tool.name for tool in tools)}, []
        for tool in tools:
            taken.add(name := acceptable(tool.name, FUNCTION_NAME, taken))
            self._names[tool.name] = name
            schema, keys = rewritten(tool.schema, dialect)
            if keys:
                self._renamed[tool.name] = Shape.of(tool.schema), keys
            shown.append(Tool(name, tool.description, schema))
        self._own_names = {name: own for own, name in self._names.items()}
        self._folded: set[str] = set()
        if (most := dialect.most_tools) and len(shown) > most:
            beyond = slice(most - _KEPT_AT_THE_END - 1, -_KEPT_AT_THE_END)
            self._folded = {tool.name for tool in shown[beyond]}
            shown[beyond] = [_overflow_tool(shown[beyond])]
        self.shown = shown

    def name_for(self, name: str) -> str:
        """A name that a model made up goes back to it too, and must be as acceptable as any."""
        return self._names.get(name) or acceptable(name, FUNCTION_NAME, self._own_names)

    def sent(self, call: Call, id: str) -> Call:
        """An earlier call, as the model would have made it."""
        name = self.name_for(call.name)
        # Servers parse these again, and refuse the whole request if they cannot.
        arguments: Any = call.arguments
        arguments = {"INVALID_JSON": arguments} if isinstance(arguments, str) else arguments
        if renamed := self._renamed.get(call.name):
            arguments = with_keys(renamed[0], arguments, renamed[1])
        if name in self._folded:
            name, arguments = OVERFLOW, {name: arguments}
        same = arguments is call.arguments and name == call.name and id == call.id
        return call if same else Call(name, arguments, id)

    def received(self, call: Call) -> list[Call]:
        arguments = call.arguments
        if call.name == OVERFLOW and self._folded and isinstance(arguments, dict) and arguments:
            inner = [Call(name, as_object(given), call.id) for name, given in arguments.items()]
            return [self._under_own_names(each) for each in inner]
        return [self._under_own_names(each) for each in self._taken_apart(call)]

    def _taken_apart(self, call: Call) -> list[Call]:
        """pydantic-ai joins the names and the arguments of calls that share a stream's index."""
        if not isinstance(call.arguments, str) or len(objects := _objects_in(call.arguments)) < 2:
            return [call]
        known = "|".join(sorted((tool.name for tool in self.shown), key=len, reverse=True))
        names = re.findall(known, call.name)
        if len(names) != len(objects) or "".join(names) != call.name:
            return [call]
        return [Call(name, given, call.id) for name, given in zip(names, objects, strict=True)]

    def _under_own_names(self, call: Call) -> Call:
        call = replace(call, name=self._own_names.get(call.name, call.name))
        if not (renamed := self._renamed.get(call.name)):
            return call
        back = {new: own for own, new in renamed[1].items()}
        return replace(call, arguments=with_keys(renamed[0], call.arguments, back))


def as_object(given: Any) -> dict[str, Any] | str:
    """Arguments as a JSON object, which some models encode twice, or else as text."""
    value = given
    for _ in range(2):
        value = json_in(value.strip() or "{}") if isinstance(value, str) else value
    if value is None or isinstance(value, dict):
        return value or {}
    return given if isinstance(given, str) else dumps(given)


def _objects_in(text: str) -> list[dict[str, Any]]:
    """The JSON objects that a text is made of, or none if it holds anything else."""
    objects, rest = [], text.strip()
    while rest.startswith("{"):
        try:
            found, end = UNAMBIGUOUS_JSON.raw_decode(rest)
        except (ValueError, RecursionError):
            return []
        objects.append(found)
        rest = rest[end:].lstrip()
    return [] if rest else objects


def _overflow_tool(tools: Sequence[Tool]) -> Tool:
    fields = {
        tool.name: {
            "type": "object",
            "description": f"{tool.description} Its arguments: {dumps(tool.schema)}".strip(),
        }
        for tool in tools
    }
    purpose = "Call a further function. Give its name as the key, and its arguments as the value."
    return Tool(OVERFLOW, purpose, {"type": "object", "properties": fields})
