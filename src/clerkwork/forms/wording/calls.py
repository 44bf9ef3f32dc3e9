"""A call in words, as a person is asked to approve it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from string import Formatter
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.names import label
from clerkwork.forms.wording.notation import in_quotes, visible
from clerkwork.forms.wording.values import describe_values, has_groups, in_words, indented, outline
from clerkwork.paths import leaves
from clerkwork.secrets.wrap import masked

# A question's `arguments` hold each value in full.
LONGEST_VALUE = 4000
_VALUES_IN_A_LABEL = 3
_MORE = "\N{HORIZONTAL ELLIPSIS}"


def summary_of(contract: Contract) -> str:
    """The first sentence of its description, or else its name."""
    first = re.split(r"(?<=[.!?])\s|\n\n", contract.description.strip())[0]
    text = " ".join(first.split()).rstrip(".!?:") or re.sub(r"[_.-]+", " ", contract.name)
    return visible(text[:1].upper() + text[1:200])


def call_label(contract: Contract, values: dict[str, Any], locale: Locale) -> str:
    """Enough of a call to tell it from another."""
    wrapped, named = contract.wrap_secrets(values), []
    for (key,), title, text in describe_values(contract, values, locale)[:_VALUES_IN_A_LABEL]:
        if has_groups(value := wrapped[str(key)]):
            plain = islice(leaves(value), _VALUES_IN_A_LABEL + 1)
            words = [in_words(contract.shape.at((key, *at)), leaf, locale) for at, leaf in plain]
            words[_VALUES_IN_A_LABEL:] = [_MORE for _ in words[_VALUES_IN_A_LABEL:]]
            text = ", ".join(words)
        named.append(say("value.named", locale, name=title, value=_clipped(text, 40)))
    shown = ", ".join(named)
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
    """Every argument is shown: in the template, or after it. Groups get lines of their own."""
    wrapped = contract.wrap_secrets(values)
    groups = {name for name, value in wrapped.items() if has_groups(value)}
    opening, used = (
        _filled_in(template, contract, values, locale, groups) if template else ("", set())
    )
    rest = []
    for path, title, text in describe_values(contract, values, locale):
        name = str(path[0])
        source = f" ({sources[name]})" if sources else ""
        if name in groups:
            heading = say("value.named", locale, name=title + source, value="")
            lines = outline(contract.shape.at(path), wrapped[name], locale)
            rest.append(_clipped("\n".join(indented(heading, lines)), LONGEST_VALUE))
        elif sources or name not in used:
            text = _clipped(text, LONGEST_VALUE)
            rest.append(say("value.named", locale, name=title, value=text) + source)
    whose = say("approval.for", locale, principal=visible(principal)) if principal else ""
    closing = whose if template else f"{whose} {say('approval.go_ahead', locale)}".lstrip()
    listed = "; ".join(rest)
    if groups:
        parts = [opening or f"{summary_of(contract)}.", *map(_sentence, rest), closing]
    elif template:
        parts = [opening, listed and f"{_sentence(listed)}.", closing]
    else:
        parts = [summary_of(contract) + (f" ({listed})." if listed else "."), closing]
    return ("\n" if groups else " ").join(filter(None, parts))


def _filled_in(
    template: str, contract: Contract, values: dict[str, Any], locale: Locale, groups: set[str]
) -> tuple[str, set[str]]:
    """The template's own text around its values. Also gives the arguments that it names."""
    worded = {str(path[0]): text for path, _, text in describe_values(contract, values, locale)}
    for group in groups:
        worded[group] = say("approval.below", locale, what=label(contract.shape, (group,), locale))
    shown, parts, used = masked(values), [], set[str]()
    for literal, name, spec, _ in Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            used.add(name)
            text = worded.get(name, say("value.none", locale))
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
    return text if len(text) <= longest else text[:longest] + _MORE
