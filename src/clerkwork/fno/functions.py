"""A described function as an ordinary `Function`. In a run, each step of a composition is a call."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.values import jsonable
from clerkwork.fno.datatypes import DATATYPES, tagged, untagged
from clerkwork.fno.model import Description, Parameter
from clerkwork.fno.rdf.vocabulary import end_of
from clerkwork.fno.running import callers, plans
from clerkwork.fno.running.arguments import constant_for
from clerkwork.fno.running.native import Native
from clerkwork.fno.running.plans import Plan, Routine
from clerkwork.functions.calling import CallContext
from clerkwork.functions.function import Caller, Expansion, Function
from clerkwork.paths import ABSENT


def _field_schema(parameter: Parameter, *, is_typed: bool) -> dict[str, Any]:
    schema: dict[str, Any] = {"writeOnly": True} if parameter.secret else {}
    if not is_typed:
        return schema
    if parameter.is_list:
        schema |= {"type": "array", "items": {}}
    elif datatype := DATATYPES.get(parameter.type):
        schema |= datatype.schema
    if parameter.default and not parameter.secret:
        default = jsonable(constant_for(parameter, parameter.default))
        schema["default"] = [default] if parameter.is_list else default
    words = {"title": parameter.name, "description": parameter.description}
    return schema | {key: text for key, text in words.items() if text}


class DescribedFunction(Function):
    """`iri` names it, `described` is its description, and `stated` all that its documents say."""

    def __init__(
        self,
        adapter: "Adapter",
        described: Description,
        routine: Routine,
        given: frozenset[str] | None,
    ) -> None:
        """For a step, `given` has the fields whose values come from the composition.

        Those have been converted already, and travel tagged with their datatypes, like a step's
        result. So a date or a decimal is the same after the journal as it is in `execute`.
        """
        self.iri, self.described, self.stated = described.iri, described, adapter.stated
        self._adapter, self._routine, self._is_step = adapter, routine, given is not None
        fields = routine.binder.fields
        schema = {
            "type": "object",
            "properties": {
                field: _field_schema(parameter, is_typed=field not in (given or ()))
                for field, parameter in zip(fields, described.parameters, strict=True)
            },
            "required": [fields[index] for index in routine.binder.required],
            "additionalProperties": False,
        }
        name = adapter.name_of(described.iri)
        label = "" if described.name == end_of(described.iri) else described.name
        expansion: Expansion | None = None
        if isinstance(routine, Plan):
            expansion = partial(self._take_steps, routine)
        elif routine.function_name:
            expansion = partial(self._delegate, routine)
        super().__init__(
            Contract(name, schema, description=described.description or label).with_loader(
                self._typed
            ),
            self._body,
            expansion=expansion,
            idempotent=described.idempotent or not routine.has_effects,
        )

    @property
    def is_restatement(self) -> bool:
        """Whether it only describes an imported `cw.Function` of the same name."""
        return isinstance(self._routine, Native) and self._routine.function_name == self.name

    def constituents(self, seen: set[Routine]) -> dict[str, Description]:
        """The functions that it may call, by their names in a journal, less those `seen` before."""
        seen.update(found := callers.reachable(self._routine, seen))
        return {self._adapter.name_of(r.description.iri): r.description for r in found}

    def _typed(self, named: dict[str, Any]) -> dict[str, Any]:
        """As part of the contract, so that a value which does not convert is asked for again."""
        binder = self._routine.binder
        values = binder.convert([named.get(field, ABSENT) for field in binder.fields])
        return {
            f: value for f, value in zip(binder.fields, values, strict=True) if value is not ABSENT
        }

    def _values(self, named: dict[str, Any]) -> list[Any]:
        binder = self._routine.binder
        return binder.fit([named.get(field, ABSENT) for field in binder.fields])

    def _body(self, named: dict[str, Any], call: CallContext) -> Any:
        routine, values = self._routine, self._values(named)
        if isinstance(routine, Plan):
            return plans.execute(routine, values, False, self._adapter.max_depth)
        return routine.start(values, self._packed)

    def _packed(self, result: Any) -> Any:
        return tagged(result) if self._is_step else result

    async def _delegate(self, native: Native, call: Caller, named: dict[str, Any]) -> Any:
        """A `cw.Function` is called as itself, and so keeps its rules, approval and context."""
        target: Any = native.target
        return self._packed(native.shaped(await call(target, native.named(self._values(named)))))

    async def _take_steps(self, plan: Plan, call: Caller, named: dict[str, Any]) -> Any:
        steps = plans.walk(plan, self._values(named), False, self._adapter.max_depth)
        result = None
        while True:
            try:
                routine, values = steps.send(result)
            except StopIteration as done:
                return self._packed(done.value)
            pairs = zip(routine.binder.fields, routine.binder.convert(values), strict=True)
            arguments = {field: tagged(value) for field, value in pairs if value is not ABSENT}
            step = self._adapter.function(routine.description, routine, frozenset(arguments))
            result = untagged(await call(step, arguments))


class Adapter:
    """Makes each `Function` of a catalog once."""

    def __init__(
        self, stated: Mapping[str, Description], name_of: Callable[[str], str], max_depth: int
    ) -> None:
        self.stated = stated
        self.name_of = name_of
        self.max_depth = max_depth
        self._made: dict[tuple[str, frozenset[str] | None], Function] = {}

    def function(
        self, described: Description, routine: Routine, given: frozenset[str] | None = None
    ) -> Function:
        key = (described.iri, given)
        if key not in self._made:
            self._made.setdefault(key, DescribedFunction(self, described, routine, given))
        return self._made[key]
