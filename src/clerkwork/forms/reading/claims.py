"""The values of a call whose sources matter, and what is known of them."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.shapes import same
from clerkwork.forms.reading.evidence import FROM_MODEL, Claim, Source, parts_of
from clerkwork.forms.reading.fields import field_schema, with_units
from clerkwork.paths import ABSENT, Path, dotted, value_at

# The sources of values that are not `Stated` are only shown, so a huge call is not traced in full.
MOST_TRACED = 200


class Provenance(NamedTuple):
    """Where the values of a call came from, if a model had a hand in them."""

    # The `Stated` values that nobody gave.
    confirm: tuple[Path, ...] = ()
    # By dotted path. A value that is missing here is the model's alone.
    sources: dict[str, list[str]] | None = None
    # Whether a model made the call itself.
    is_models_call: bool = False

    def source_of(self, name: str, value: Any) -> Source:
        """Of one argument. It is the model's if any part of it is."""
        if self.sources is None:
            return Source("code")
        stored = (
            self.sources.get(dotted(path), FROM_MODEL) for path, _ in parts_of(value, (name,))
        )
        found: list[Any] = list(stored)
        sources = [Source(*each) for each in found]
        return FROM_MODEL if FROM_MODEL in sources else sources[0]

    def with_given(self, values: dict[str, Any], places: Iterable[Path]) -> "Provenance":
        """After the person has given or confirmed the values at these places."""
        paths = (path for place in places for path, _ in parts_of(value_at(values, place), place))
        given = {dotted(path): list(Source("person")) for path in paths}
        return self._replace(confirm=(), sources=(self.sources or {}) | given)


BY_CODE = Provenance()


def stated_claims(contract: Contract, values: Mapping[str, Any]) -> dict[Path, list[Claim]]:
    """For each `Stated` place, its values. One that holds its field's default claims nothing."""
    found = {}
    for place in contract.stated_paths(values):
        value, default = value_at(dict(values), place), contract.shape.at(place).default
        if default is ABSENT or not same(value, default):
            found[place] = [_claim(contract, values, *part) for part in parts_of(value, place)]
    return found


def all_claims(contract: Contract, values: Mapping[str, Any]) -> list[Claim]:
    parts = parts_of(dict(values)) if values else ()
    return [_claim(contract, values, *part) for part in islice(parts, MOST_TRACED)]


def _claim(contract: Contract, values: Mapping[str, Any], path: Path, value: Any) -> Claim:
    schema = with_units(field_schema(contract, path) or {}, contract, values, path)
    return Claim(path, value, schema, contract.stated_by(path))


def provenance_of(
    stated: Mapping[Path, list[Claim]], sources: Mapping[Path, Source], *, is_models_call: bool
) -> Provenance:
    confirm = (
        place for place, claims in stated.items() if any(c.path not in sources for c in claims)
    )
    stored = {dotted(path): list(source) for path, source in sources.items()}
    return Provenance(tuple(confirm), stored, is_models_call)
