"""What a run may store of the values that it is given."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from clerkwork.forms.question import Question
from clerkwork.functions.function import Function
from clerkwork.paths import leaves, map_leaves
from clerkwork.runs.programs import Target
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import Secret

if TYPE_CHECKING:
    from clerkwork.forms.form import Form

V = TypeVar("V", str, str | None)


def wrapped_arguments(
    target: Target, values: dict[str, Any], secrets: KnownSecrets
) -> dict[str, Any]:
    """Arguments with whatever is private in them wrapped."""
    if isinstance(target, Function):
        return secrets.wrap_fields(values)
    return target.wrap_arguments(values, secrets)


def masked_attributes(changes: dict[str, V], secrets: KnownSecrets) -> dict[str, V]:
    """Attributes cannot be sealed, so a secret in one is masked for good. Keys with `$` are ours."""
    ours = {key: text for key, text in changes.items() if key.startswith("$")}
    theirs = ((key, text) for key, text in changes.items() if key not in ours)
    return {secrets.mask(key): text and secrets.mask(text) for key, text in theirs} | ours


def redacted_question(
    question: Question, form: "Form", stored: Any, secrets: KnownSecrets
) -> Question:
    """A question may quote its form's values, so it is redacted if the `stored` form had to be.

    Otherwise it is left alone, since a mask in our own words would give away a secret such as "the".
    """
    from clerkwork.forms.wording.calls import call_label

    if not any(type(leaf) is Secret and leaf.shown for _, leaf in leaves(stored)):
        return question
    # A long value is quoted in part, and half a secret is not recognised. So mask first, then word.
    shown = form.resume(form.contract, map_leaves(stored, _shown_if_text)).under(form.locale)
    wording = {(each.kind, each.path): each.text for each in shown.questions}
    about = question.about and call_label(form.contract, shown.values, form.locale)

    def clean(text: str) -> str:
        for each in form.questions:
            text = text.replace(each.text, wording.get((each.kind, each.path), each.text))
        return secrets.redact_text(text)

    first, *upcoming = (
        replace(each, text=clean(each.text), own_text=clean(each.own_text))
        for each in (question, *question.upcoming)
    )
    return replace(first, about=about, upcoming=tuple(upcoming))


def _shown_if_text(leaf: Any) -> Any:
    return leaf.shown if type(leaf) is Secret and leaf.shown and type(leaf.value) is str else leaf
