"""Values that pass the rules and still must not leave, because this process holds them secret."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self
from urllib.parse import unquote

from clerkwork.fleet.rules import Agent

_CREDENTIAL = re.compile(
    r"(?i)(KEYS?|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|_PWD|CREDENTIALS?|AUTH|COOKIE)(?![A-Z])"
)
# These variables exist to name the very things that are published.
_PUBLISHED = re.compile(r"(?i)(\A|_)(MODEL|TASK|REPO|REPOSITORY|RUN)(_NAME|_ID)?\Z")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
# Shorter values turn up inside ordinary names by chance.
SHORTEST_TRACED_CREDENTIAL, SHORTEST_TRACED_VARIABLE = 8, 20
SHORTEST_VARIABLE = 8

# The other fields hold only Clerkwork's own words.
_USERS_FIELDS = ("session_id", "run_id", "model", "task", "repository")


class Secrets(NamedTuple):
    """Lower-case texts that a value must not equal (`whole`) or contain (`traced`)."""

    whole: frozenset[str] = frozenset()
    traced: frozenset[str] = frozenset()

    def adding(self, texts: Iterable[str], traced_from: int = 1) -> Self:
        lowered = {text.strip().lower() for text in texts} - {""}
        traced = {text for text in lowered if len(text) >= traced_from}
        return type(self)(self.whole | lowered, self.traced | traced)

    def show_in(self, value: str) -> bool:
        value = value.lower()
        return value in self.whole or any(text in value for text in self.traced)

    def withheld_from(self, agent: Agent) -> Agent:
        """Even an id is only blanked, so that a blocked agent still counts."""
        return agent | {f: "" for f in _USERS_FIELDS if agent[f] and self.show_in(agent[f])}


def credentials(environment: Mapping[str, str], more: Iterable[str]) -> Secrets:
    """Keys, tokens and passwords: by their variable's name, or their place in a URL."""
    found = list(more)
    for name, value in environment.items():
        if _CREDENTIAL.search(name):
            found += [value, *value.replace(",", " ").split()]
        for password in _URL_PASSWORD.findall(value):
            found += [password, unquote(password)]
    # Base64 padding fails every rule, but the rest of a key need not.
    return Secrets().adding((text.rstrip("=") for text in found), SHORTEST_TRACED_CREDENTIAL)


def with_variables(secrets: Secrets, environment: Mapping[str, str]) -> Secrets:
    """A secret need not be named like one, so every other variable is withheld too."""
    values = (
        value
        for name, value in environment.items()
        if len(value) >= SHORTEST_VARIABLE and not _PUBLISHED.search(name)
    )
    return secrets.adding(values, SHORTEST_TRACED_VARIABLE)
