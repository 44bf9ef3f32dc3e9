"""What a form has to ask, in order: fields, then values that nobody vouched for, then rules."""

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import Requires
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractViolation
from clerkwork.forms.planning import repairs
from clerkwork.forms.planning.planned import ConfirmQuestion, PlannedQuestion
from clerkwork.forms.planning.relations import Relations
from clerkwork.forms.planning.state import FormState, is_within
from clerkwork.forms.planning.walk import FieldWalk
from clerkwork.paths import ABSENT, value_at


def agenda(contract: Contract, state: FormState) -> tuple[FormState, list[PlannedQuestion]]:
    """The state with all that needs no asking filled in, and the prompts for the rest."""
    survey = FieldWalk(contract, state)
    state, prompts = survey.state, survey.prompts
    relations = Relations(contract, state)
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
        survey = FieldWalk(contract, state, {violation.path: relations.reason(rule)})
        if not survey.prompts and value_at(survey.state.values, violation.path) is not None:
            return agenda(contract, survey.state)
        why = f"`{rule.fields[0]}` needs a value that I cannot take."
        prompts += survey.prompts or [repairs.leave_out(relations.place(rule.paths[0]), why)]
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
        open_paths = [prompt.place.path for prompt in prompts]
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
