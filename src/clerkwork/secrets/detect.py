"""What counts as a secret though nobody marked it: by its name, its shape or its place in a URL."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from pydantic_core import SchemaValidator, core_schema

from clerkwork.paths import leaves
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.wrap import MASK

# Shorter values are switches, such as `USE_AUTH=false`.
SHORTEST_NAMED_SECRET = 6
# Outside errors, a shorter value such as `postgres` is more likely meant as the word.
SHORTEST_WATCHED_VARIABLE = 16

_UNMISTAKABLE_NAME = (
    r"pass?w(or?|ro?)?[dt]|passphrase|passcode|kennwort|contrase[nñ]a|mot.?de.?passe"
)
_TELLTALE_NAME = (
    rf"{_UNMISTAKABLE_NAME}|secret|geheimzahl|api_?key|webhook_url"
    r"|(keys?|tokens?|(?<!by)(?<!com)pass|auth(orization)?|credentials?|creds|cookies?)(?![a-z])"
    r"|(?<=.)(?<!^old)pwd|(?<![a-z])(pw|mdp|clave|pat|pin|cv[vc]|psk|otp|salt|sig|signature)(?![a-z])"
)
# Names of something about a secret, and of keys that are meant to be seen.
_HARMLESS_NAME = (
    r"_(file|path|dir|sock|mode|type|method|provider|limit|name|enabled)$"
    r"|(auth|token)_(ur[li]|host|domain)$|(^|_)(max|public|publishable)_"
    r"|(primary|foreign|sort|partition|cache|idempotency)_key|(put|prompt|completion|total)_tokens"
)

# How each starts, and the rest of it.
_KEY_SHAPES = (
    (r"sk-", r"(?=[\w-]{0,200}(?:[0-9A-Z]|[a-z]{20}))[\w-]{20,}"),  # OpenAI, Anthropic and others
    (r"[sr]k_(?:live|test)_", r"\w{16,}"),  # Stripe
    (r"whsec_", r"\w{24,}"),
    # AWS. A presigned URL names the key that signed it, and is meant to be handed on.
    (r"A[KS]IA", r"(?<!Credential=....)(?<!AWSAccessKeyId=....)[0-9A-Z]{16}\b"),
    (r"(?:gh[pousr]|github_pat)_", r"\w{30,}"),  # GitHub
    (r"glpat-", r"[\w-]{20,}"),  # GitLab
    (r"AIza", r"[\w-]{35}"),  # Google
    (r"(?:xox[abeprs]|xapp)-", r"[\w-]{10,}"),  # Slack
    (r"(?:hf|gsk|npm)_", r"[A-Za-z0-9]{30,}"),  # Hugging Face, Groq, npm
    (r"pypi-", r"[\w-]{50,}"),
    (r"SG\.", r"[\w-]{16,}\.[\w-]{16,}"),  # SendGrid
    (r"eyJ", r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),  # JSON Web Tokens
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
_KEYS = rf"(?a)(?<![\w-])(?:{'|'.join(map(''.join, _KEY_SHAPES))})|{_PRIVATE_KEY}"
# A port before a path or a query is no password.
_LOGIN = r"://([^\s/:@\"\[]{0,100}):(?!\d*[/?#\"])([^\s/\"]{1,200}|[^\s@\"]{1,200})@"
# An unescaped password may hold both `@` and `/`, and so seem to end at a host with a bare name.
_REST_OF_LOGIN = rf"(?<=:{re.escape(MASK)})@[^\s/.:@\"',]*/[^\s\"',]{{0,200}}(?<!/)@"
# Looking for `xox` takes a hundred times as long in a run of `x`, which is a common filler.
_STARTS = (start.replace("xox", "ox") for start, _ in _KEY_SHAPES)
# Words such as `task-list` hold a start too, but eight more such characters follow that of any key.
_HINTS = (f"(?:{'|'.join(_STARTS)})[0-9A-Za-z_.-]{{8}}", "PRIVATE KEY-", '://[^ /:"]*:[^ "]+@')


@lru_cache(1024)
def is_secret_name(name: str) -> bool:
    """Whether a variable, header, option or parameter with this name holds a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()
    return bool(re.search(_TELLTALE_NAME, words)) and not re.search(_HARMLESS_NAME, words)


def may_name_a_secret(text: str) -> bool:
    """True for any text in which a word is a secret's name, and quick."""
    return _name_finder()(text.encode(errors="replace"))


@lru_cache(1)
def _name_finder() -> Callable[[bytes], bool]:
    # Pydantic's engine cannot look around a match, and finds only more without that.
    pattern = re.sub(r"\(\?<?[!=][^()]*\)", "", _TELLTALE_NAME)
    return SchemaValidator(core_schema.str_schema(pattern=f"(?i){pattern}")).isinstance_python


def names_a_password(name: str) -> bool:
    """Whether a secret's name has no everyday meaning, as `key` and `pass` have."""
    return bool(re.search(rf"(?i)(?:{_UNMISTAKABLE_NAME}|_(?:pwd?|mdp))$", name))


def secrets_named(name: str, value: str) -> Iterator[str]:
    """The secrets in a setting: all of it if its name says so, and any that it names or embeds."""
    if len(value := value.strip()) >= SHORTEST_NAMED_SECRET and is_secret_name(name):
        yield value
        yield from _parts_of(value)
    for inner, given in re.findall(r"(?<![\w-])([\w-]+)=([^&;\s]+)", value) if "=" in value else ():
        if len(given) >= SHORTEST_NAMED_SECRET and is_secret_name(f"_{inner}"):
            yield from (given, unquote(given))
    for user, password in re.findall(_LOGIN, value) if "@" in value else ():
        # A default such as postgres:postgres is no secret, and masking it would spoil results.
        if password != user:
            yield from (password, unquote(password))


def _parts_of(value: str) -> Iterator[str]:
    """An error may quote one key of a list, or one field of a service account."""
    try:
        fields = json.loads(value)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        yield from re.findall(r"(?<![^\s,])(?=[^\s,]*[^\sa-zA-Z,])[^\s,]{8,}", value)
        return
    for path, text in leaves(fields):
        if path and isinstance(text, str):
            yield from secrets_named(str(path[-1]), text)


def environment_secrets(environment: Mapping[str, str] = os.environ) -> frozenset[str]:
    return _secrets_among(tuple(environment.items()))


@lru_cache(1)
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset(secret for pair in variables for secret in secrets_named(*pair))


class Detector(NamedTuple):
    """Finds well-known shapes of key, passwords in URLs and long secrets of the environment."""

    variables: SecretTexts
    # True for any text or JSON that holds one, and for little else. Every value passes through it.
    may_find: Callable[[str | bytes], bool]

    def mask(self, text: str) -> str:
        if not self.may_find(text.encode(errors="replace")):
            return text
        text = re.sub(_KEYS, MASK, self.variables.mask(text))
        return re.sub(_REST_OF_LOGIN, "@", re.sub(_LOGIN, rf"://\1:{MASK}@", text))


_current: list[Detector] = []


def detector() -> Detector:
    return _current[0] if _current else read_environment()


def read_environment() -> Detector:
    """Reading it for every value would cost more than a step does, so a `Clerk` does as it opens."""
    watched = (s for s in environment_secrets() if len(s) >= SHORTEST_WATCHED_VARIABLE)
    _current[:] = [_detector_for(frozenset(watched))]
    return _current[0]


@lru_cache(1)
def _detector_for(secrets: frozenset[str]) -> Detector:
    hints = [*_HINTS, *(hint for secret in secrets for hint in _hints_of(secret))]
    # Pydantic's engine looks for all of them in one pass, many times faster than `re`.
    validator = SchemaValidator(core_schema.str_schema(pattern="|".join(hints)))
    return Detector(SecretTexts(secrets), validator.isinstance_python)


def _hints_of(secret: str) -> Iterator[str]:
    """Letters and digits survive every escape. Base64 has a spelling for each of three offsets."""
    raw = secret.encode(errors="replace")
    encoded = (base64.b64encode(raw[start : start + 12]).decode() for start in range(3))
    for spelling in (secret, *encoded):
        yield max(re.findall(r"[A-Za-z0-9]{1,16}", spelling), key=len, default="")
