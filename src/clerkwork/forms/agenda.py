"""What a form has to ask, in order: fields, then values that nobody vouched for, then rules."""

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import Requires
from clerkwork.contracts.values import ABSENT, value_at
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractViolation
from clerkwork.forms import repairs
from clerkwork.forms.prompts import ConfirmPrompt, Prompt
from clerkwork.forms.relations import Relations
from clerkwork.forms.state import State, is_within
from clerkwork.forms.survey import Survey


def agenda(contract: Contract, state: State) -> tuple[State, list[Prompt]]:
    """The state with all that needs no asking filled in, and the prompts for the rest."""
    survey = Survey(contract, state)
    state, prompts = survey.state, survey.prompts
    relations = Relations(contract, state)
    if refused := _refused(contract, state, prompts):
        merged = [*map(relations.refusal, refused), *prompts]
        prompts = sorted(merged, key=lambda prompt: contract.position(prompt.path))
    unsettled = [prompt.path for prompt in prompts]
    for path in state.unconfirmed:
        if state.at(path) is not ABSENT and not any(is_within(p, path) for p in unsettled):
            prompts.append(ConfirmPrompt(relations.place(path), "confirm", state.at(path)))
    if prompts:
        return state, prompts
    for violation in contract.broken_rules(state.values):
        if not isinstance(rule := violation.rule, Requires):
            prompts.append(relations.prompt(rule))
            continue
        survey = Survey(contract, state, {violation.path: relations.reason(rule)})
        if not survey.prompts and value_at(survey.state.values, violation.path) is not None:
            return agenda(contract, survey.state)
        why = f"`{rule.fields[0]}` needs a value that I cannot take."
        prompts += survey.prompts or [repairs.leave_out(relations.place(rule.paths[0]), why)]
    return state, prompts


def _refused(contract: Contract, state: State, prompts: list[Prompt]) -> list[Violation]:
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
