"""What a form has to ask, in order: fields, then values that nobody vouched for, then rules."""

from functools import partial

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import Requires
from clerkwork.contracts.schema.shapes import Shape
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractViolation
from clerkwork.forms.locale import Locale
from clerkwork.forms.planning import repairs
from clerkwork.forms.planning.alternatives import options_of
from clerkwork.forms.planning.planned import ConfirmQuestion, PlannedQuestion, ValueQuestion
from clerkwork.forms.planning.relations import Relations
from clerkwork.forms.planning.state import FormState, is_within
from clerkwork.forms.planning.units import units_nearby
from clerkwork.forms.planning.walk import FieldWalk
from clerkwork.paths import ABSENT, Path, value_at


def agenda(
    contract: Contract, state: FormState, locale: Locale
) -> tuple[FormState, list[PlannedQuestion]]:
    """The state with all that needs no asking filled in, and the prompts for the rest."""
    state, prompts = _planned(contract, state, locale)
    for prompt in prompts:
        if isinstance(prompt, ValueQuestion):
            prompt.hints = partial(units_nearby, contract, state.values, prompt.path)
    return state, prompts


def _planned(
    contract: Contract, state: FormState, locale: Locale
) -> tuple[FormState, list[PlannedQuestion]]:
    survey = FieldWalk(contract, state, locale)
    state, prompts = survey.state, survey.prompts
    relations = Relations(contract, state, locale)
    if refused := _refused(contract, state, prompts):
        merged = [*map(relations.refusal, refused), *prompts]
        prompts = sorted(merged, key=lambda prompt: contract.position(prompt.path))
    unsettled = [prompt.path for prompt in prompts]
    for path in state.unconfirmed:
        if state.at(path) is not ABSENT and not any(is_within(p, path) for p in unsettled):
            prompts.append(ConfirmQuestion(relations.place(path), "confirm", state.at(path)))
    if prompts:
        return state, prompts
    for violation in contract.broken_rules(state.values):
        if not isinstance(rule := violation.rule, Requires):
            prompts.append(relations.prompt(rule))
            continue
        survey = FieldWalk(contract, state, locale, {violation.path: relations.reason(rule)})
        if not survey.prompts and value_at(survey.state.values, violation.path) is not None:
            return _planned(contract, survey.state, locale)
        place = relations.place(rule.paths[0])
        prompts += survey.prompts or [repairs.leave_out(place, place.say("fault.needs_impossible"))]
    return state, prompts


def _refused(
    contract: Contract, state: FormState, prompts: list[PlannedQuestion]
) -> list[Violation]:
    """What the function's own validators say, as soon as they have a value to say it of."""
    if contract.loader is None:
        return []
    try:
        contract.loader(state.values)
    except ContractViolation as error:
        if not prompts:
            return error.violations
        open_paths = [_unsettled(contract.shape, prompt.place.path) for prompt in prompts]
        return [
            violation
            for violation in error.violations
            if state.at(violation.path) is not ABSENT
            and not any(
                is_within(p, violation.path) or is_within(violation.path, p) for p in open_paths
            )
        ]
    except Exception:
        # A validator may count on other fields, which are still to come.
        if not prompts:
            raise
    return []


def _unsettled(root: Shape, path: Path) -> Path:
    """The outermost union around an open place, or else the place.

    Until one member of a union fits, the validators object in the name of every member.
    """
    outer = (path[:depth] for depth in range(1, len(path)))
    return next((each for each in outer if len(options_of(root.at(each))) > 1), path)
