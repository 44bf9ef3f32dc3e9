"""Clean text before it is stored or sent to a model."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

from clerkwork.errors import UsageError
from clerkwork.paths import map_leaves
from clerkwork.secrets.detect import detector, environment_secrets, is_secret_name
from clerkwork.secrets.matching import SecretTexts, Span, mask_spans
from clerkwork.secrets.wrap import MASK, Secret

Redact: TypeAlias = Callable[[str], str] | None

_TRACEBACK = r"Traceback \(most recent call last\):\n(?:[ \t].*\n?)*"
# What stands in one of these places is a credential, whatever it looks like.
_PLACES = (
    r"(?i)\b(?:bearer |authorization\W{1,6}(?:basic|token) )([\w.~+/=-]{12,})",
    # After any scheme comes a token or a list of parameters. Plain words there are prose.
    r"""\b(?i:authorization)['"]?[:=,] ?b?['"]?[\w-]{1,30} (?![A-Z]?[a-z]+\b(?![=-]))"""
    r"""((?:[\w-]{1,60}=(?:"[^"]{0,500}"|[^\s,'"]+)(?:, ?(?=[\w-]+=))?)+|[\w.~+/=:-]{4,})""",
    r"""(?i)\bcookie['"]?[:=,] ?b?['"]?((?:[\w.-]{1,99}=(?:"[^"\s]*"|[^\s;'"]*)(?:; ?)?)+)""",
    # The password of a URL that is itself escaped, and a token in place of a user's name.
    r"(?i)%3A%2F%2F[\w.-]{0,100}%3A((?:[\w.~-]|%(?!2F)[0-9a-f]{2}){1,200})%40",
    r"https?://((?=[\w-]{0,200}\d)[\w-]{8,200})(?::[\w-]{0,20})?@",
    # A webhook's or a bot's address ends in its token.
    r"https?://[^\s'\"]{0,100}?(?:hook[^\s'\"]{0,100}?/|/bot)((?=[\w:-]*[A-Z\d])[\w:-]{20,})",
)
# A name and its value: in a query or a connection string, and as a header or a field is printed.
_SETTINGS = (
    r"(?<![\w-])([\w-]{1,60})=([^\s&;,'\"]+)",
    r"""(?<![\w-])([\w-]{1,60})(?:['"]: ?|=)b?['"]((?<=')[^']{1,2000}|[^"]{1,2000})""",
    # An option of a command, as a line or as a list of arguments.
    r"""(?<![\w-])--?([\w-]{1,60})(?:['"],)? b?['"]((?<=')[^']{1,2000}|[^"]{1,2000})""",
    r"""(?<![\w-])--([\w-]{1,60}) (?!(?:is|must|or|and|was|to)\b)([^\s'"-]\S*?)(?=['"]?(?:\s|$))""",
    # After a bare colon, a word such as `expired` is prose. A value has a digit, or is long.
    r"(?<![\w-])([\w-]{1,60}): ?((?=\S*\d)[^\s,;'\"]{6,}|[^\s,;'\"]{16,})",
)
_texts_of = lru_cache(1)(SecretTexts)


def redact_text(text: str, redact: Redact = None) -> str:
    """Text with well-known shapes of key masked, and then `redact` applied."""
    text = detector().mask(text)
    try:
        return str.__str__(redact(text)) if redact else text
    except Exception as error:
        # Its message may quote the text, so it is not even kept as the context.
        failure = type(error).__name__
    raise UsageError(
        f"`redact` failed with {failure}, so the text was not taken. It must return a str."
    )


def wrap_sensitive(reply: Any, redact: Redact = None) -> Any:
    """A JSON reply to a question, with any text that needs cleaning made a secret.

    The function that asked still gets the real value. Nobody else sees it.
    """

    def seal(leaf: Any) -> Any:
        return (
            Secret(leaf.strip())
            if type(leaf) is str and redact_text(leaf, redact) != leaf
            else leaf
        )

    return map_leaves(reply, seal)


def redact_value(value: Any, redact: Callable[[str], str]) -> Any:
    """A JSON value with `redact` applied to each text in it, keys included."""
    if type(value) is list:
        return [redact_value(item, redact) for item in value]
    if type(value) is dict:
        kept: dict[str, Any] = {}
        for key, item in value.items():
            # Two keys that are cleaned alike must not become one.
            if (name := redact(key)) in kept:
                name += f" ({len(kept) + 1})"
            kept[name] = redact_value(item, redact)
        return kept
    if type(value) is Secret and value.shown:
        return Secret(value.value, redact(value.shown), value.holds)
    if type(value) is int and (text := redact(str(value))) != str(value):
        return text
    return redact(value) if type(value) is str else value


def redact_error(message: str, redact: Redact = None) -> str:
    """An exception's message, less tracebacks and whatever looks like a credential.

    Libraries quote requests and settings in their errors, so more is masked here than elsewhere.
    """
    message = _texts_of(environment_secrets()).mask(re.sub(_TRACEBACK, "", message))
    return redact_text(mask_spans(message, credentials_in(message)), redact)


def credentials_in(text: str) -> list[Span]:
    """Where a header, an address or a setting holds one."""
    spans = [m.span(1) for each in _PLACES for m in re.finditer(each, text)]
    for pattern in _SETTINGS:
        spans += [m.span(2) for m in re.finditer(pattern, text) if _is_credential(m, text)]
    return spans


def _is_credential(setting: re.Match[str], message: str) -> bool:
    name, value = setting.groups()
    if name.lower() in ("key", "keys"):
        # Outside a URL, this is a key of a table or a cache far more often than of an API.
        return message.endswith(("?", "&"), 0, setting.start())
    return MASK not in value and is_secret_name(f"_{name}")
