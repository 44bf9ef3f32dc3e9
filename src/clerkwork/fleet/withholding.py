"""Values that pass the rules and still must not leave, since they are secrets or paths."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from clerkwork.fleet.rules import Agent
from clerkwork.secrets.detect import environment_secrets, is_secret_name
from clerkwork.secrets.redact import redact_text

# These variables exist to name the very things that are published.
_PUBLISHED = re.compile(r"(?i)(\A|_)(MODEL|TASK|REPO|REPOSITORY|RUN)(_NAME|_ID)?\Z")
# Shorter values turn up inside ordinary names by chance.
SHORTEST_TRACED_CREDENTIAL, SHORTEST_TRACED_VARIABLE = 8, 20
SHORTEST_VARIABLE = 8

_PATH = re.compile(
    r"(?i)\.(?!v\d+\Z)(?:[a-z][a-z0-9]{0,4}|7z|parquet|sqlite3?|numbers|markdown)\Z"  # a file's name
    r"|/.*/|/\.|/\Z"  # folders in folders, a hidden file, a folder
    r"|\A(?:home|users|root|etc|var|tmp|usr|opt|srv|mnt|media|volumes|documents|desktop|downloads)/"
)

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
        if redact_text(value) != value:
            return True
        value = value.lower()
        return value in self.whole or any(text in value for text in self.traced)

    def withheld_from(self, agent: Agent) -> Agent:
        """Even an id is only blanked, so that a blocked agent still counts."""
        return agent | {f: "" for f in _USERS_FIELDS if agent[f] and self.show_in(agent[f])}


def is_shaped_like_a_path(task: str) -> bool:
    """A task may hold slashes and dots, as `billing/refund` and `release-1.2` do."""
    return _PATH.search(task) is not None


def credentials(environment: Mapping[str, str], more: Iterable[str]) -> Secrets:
    """Keys, tokens and passwords: by their variable's name, or their place in a URL."""
    found = [*more, *environment_secrets(environment)]
    found += [value for name, value in environment.items() if is_secret_name(name)]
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
