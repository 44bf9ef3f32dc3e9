"""Clean text before it is stored or sent to a model."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from clerkwork.paths import map_leaves
from clerkwork.secrets.wrap import MASK, Secret, mask_secrets

Redact: TypeAlias = Callable[[str], str] | None

_KEY_SHAPES = (
    r"sk-(?=[\w-]{0,200}(?:[0-9A-Z]|[a-z]{20}))[\w-]{20,}",  # OpenAI, Anthropic and their imitators
    r"[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}",  # Stripe
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",  # AWS
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}",  # GitHub
    r"glpat-[\w-]{20,}",  # GitLab
    r"AIza[\w-]{35}",  # Google
    r"xox[abeprs]-[\w-]{10,}|xapp-[\w-]{10,}",  # Slack
    r"(?:hf|gsk|npm)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}",  # Hugging Face, Groq, npm, PyPI
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # JSON Web Tokens
)
_TELLTALE_NAMES = "key|token|secret|password"
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
_KEYS = rf"(?a)(?<![\w-])(?:{'|'.join(_KEY_SHAPES)})|{_PRIVATE_KEY}"


def redact_text(text: str, redact: Redact = None) -> str:
    """What a person typed, with well-known shapes of key masked and then `redact` applied."""
    text = re.sub(_KEYS, MASK, text)
    return redact(text) if redact else text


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


def redact_value(value: Any, redact: Redact) -> Any:
    """A JSON value with `redact` applied to each text in it, keys included."""
    if redact is None:
        return value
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
        return Secret(value.value, redact(value.shown))
    if type(value) is int and (text := redact(str(value))) != str(value):
        return text
    return redact(value) if type(value) is str else value


def redact_error(message: str, redact: Redact = None) -> str:
    """An exception's message, less tracebacks, passwords in URLs and secrets of the environment."""
    message = re.sub(r"Traceback \(most recent call last\):\n(?:[ \t].*\n?)*", "", message)
    message = re.sub(r"(?<=://)([^\s/:@]{0,100}):[^\s/]{1,200}@", rf"\1:{MASK}@", message)
    message = re.sub(
        rf"(?i)([?&][\w-]{{0,40}}(?:{_TELLTALE_NAMES})=)[^\s&'\"]+", rf"\1{MASK}", message
    )
    message = re.sub(r"(?i)(\bbearer )[\w.~+/=-]{12,}", rf"\1{MASK}", message)
    named = [
        value for name, value in os.environ.items() if re.search(f"(?i){_TELLTALE_NAMES}", name)
    ]
    return redact_text(mask_secrets(message, [value for value in named if len(value) >= 8]), redact)
