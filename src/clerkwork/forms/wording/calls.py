"""A call in words, as a person is asked to approve it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from string import Formatter
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.notation import in_quotes, visible
from clerkwork.forms.wording.values import describe_values
from clerkwork.secrets.wrap import masked

# A question's `arguments` hold each value in full.
LONGEST_VALUE = 4000
_VALUES_IN_A_LABEL = 3


def summary_of(contract: Contract) -> str:
    """The first sentence of its description, or else its name."""
    first = re.split(r"(?<=[.!?])\s|\n\n", contract.description.strip())[0]
    text = " ".join(first.split()).rstrip(".!?:") or re.sub(r"[_.-]+", " ", contract.name)
    return visible(text[:1].upper() + text[1:200])


def call_label(contract: Contract, values: dict[str, Any], locale: Locale) -> str:
    """Enough of a call to tell it from another."""
    named = _named_values(contract, values, locale, longest=40)
    shown = ", ".join(list(named.values())[:_VALUES_IN_A_LABEL])
    return f"{summary_of(contract)} ({shown})" if shown else summary_of(contract)


def source_in_words(kind: str, detail: str, locale: Locale) -> str:
    if kind == "person" and detail:
        return say("source.words", locale, words=in_quotes(_clipped(detail, 100)))
    return say(f"source.{kind}", locale, function=detail.replace("_", " "))


def approval_text(
    contract: Contract,
    values: dict[str, Any],
    locale: Locale,
    *,
    template: str | None = None,
    sources: Mapping[str, str] | None = None,
    principal: str | None = None,
) -> str:
    """Every argument is shown: in the template, or after it."""
    named = _named_values(contract, values, locale, LONGEST_VALUE)
    opening, used = _filled_in(template, contract, values, locale) if template else ("", set())
    rest = [
        f"{text} ({sources[name]})" if sources else text
        for name, text in named.items()
        if sources or name not in used
    ]
    listed = "; ".join(rest)
    whose = say("approval.for", locale, principal=visible(principal)) if principal else ""
    if template:
        return " ".join(filter(None, [opening, listed and f"{_sentence(listed)}.", whose]))
    call = f"{summary_of(contract)} ({listed})." if listed else f"{summary_of(contract)}."
    return " ".join(filter(None, [call, whose, say("approval.go_ahead", locale)]))


def _named_values(
    contract: Contract, values: dict[str, Any], locale: Locale, longest: int
) -> dict[str, str]:
    return {
        str(path[0]): say("value.named", locale, name=title, value=_clipped(text, longest))
        for path, title, text in describe_values(contract, values, locale)
    }


def _filled_in(
    template: str, contract: Contract, values: dict[str, Any], locale: Locale
) -> tuple[str, set[str]]:
    """The template's own text around its values. Also gives the arguments that it names."""
    in_words = {str(path[0]): text for path, _, text in describe_values(contract, values, locale)}
    shown, parts, used = masked(values), [], set[str]()
    for literal, name, spec, _ in Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            used.add(name)
            text = in_words.get(name, say("value.none", locale))
            # The sentence has a place for it, so plain text needs no quotes.
            if isinstance(value := shown.get(name), str) and text == in_quotes(value):
                text = visible(value)
            with suppress(ValueError, TypeError):
                number = float(value) if isinstance(value, str) and spec else value
                text = format(number, spec) if spec else text
            parts.append(_clipped(text, LONGEST_VALUE))
    return "".join(parts), used


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}\N{HORIZONTAL ELLIPSIS}"
