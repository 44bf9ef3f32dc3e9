from datetime import date, datetime
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import SecretStr
from support.fno import ADD, ARITHMETIC, DOUBLED, EX, FACTORIAL, TIMES, document, java, python

import clerkwork as cw
from clerkwork import fno
from clerkwork.fno.rdf.vocabulary import end_of


@cw.function(idempotent=True)
def quote(
    mode: Literal["air", "sea"],
    price: Decimal,
    on: date | None = None,
    at: datetime | None = None,
    stops: list[str] = [],  # noqa: B006
    *,
    key: SecretStr | None = None,
    express: bool = False,
) -> Decimal:
    """Quote a shipment."""
    return price * (2 if express else 1)


def joined(first: str, *more: str, separator: str = " ") -> str:
    return separator.join((first, *more))


@pytest.mark.parametrize("format", ["turtle", "json-ld", "n-triples", "rdf-xml"])
def test_a_model_reloads_whole(format):
    placements = (
        "fno:parameterMapping [ fnom:functionParameter :times_a ; fnom:defaultValue 3 ], "
        "[ fnom:functionParameter :times_b ; fnom:implementationParameterPosition 0 ]"
    )
    parts = [
        *(ADD, TIMES, DOUBLED, FACTORIAL),
        *(java("add", "C", location="c.jar"), python("times", "m", more=placements)),
        ":add fno:expects ( :add_a ) ; cw:idempotent true . :add_a cw:secret true .",
        ":inc fnoc:partiallyApplies :doubled ; :b 1 ; dcterms:description 'é \"<&>\"' .",
        ":two fnoc:partiallyApplies :inc ; "
        "fnoc:parameterBinding [ fnoc:boundParameter :doubled_a ; fnoc:boundToTerm 0 ] .",
    ]
    catalog = fno.load(document(*parts))
    again = fno.load(catalog.to_rdf(format=format), bind=ARITHMETIC)
    assert again.descriptions == catalog.descriptions
    assert (again.execute(f"{EX}two"), again.execute(f"{EX}factorial", {"n": 5})) == (2, 120)


def test_one_function_is_written_with_its_parts():
    catalog = fno.load(document(ADD, TIMES, DOUBLED, FACTORIAL))
    for text in (catalog.to_rdf(f"{EX}doubled"), fno.describe(catalog[f"{EX}doubled"])):
        assert sorted(map(end_of, fno.load(text))) == ["add", "doubled", "times"]


def test_a_function_is_described_with_its_types_and_runs_again():
    catalog = fno.load(fno.describe(quote, base=EX), allow=__name__)
    function = catalog.description(f"{EX}quote")
    assert [(p.name, end_of(p.type), p.required) for p in function.parameters] == [
        ("mode", "string", True),
        ("price", "decimal", True),
        ("on", "date", False),
        ("at", "dateTime", False),
        ("stops", "List", False),
        ("key", "string", False),
        ("express", "boolean", False),
    ]
    assert (
        function.description == "Quote a shipment."
        and end_of(function.outputs[0].type) == "decimal"
    )
    again = catalog[f"{EX}quote"]
    assert again.idempotent and again.contract.secret_fields == {"key"}
    assert again(mode="air", price="1.10", express=True) == Decimal("2.20")
    with pytest.raises(cw.ContractViolation):
        again(mode="rail", price=1)


def test_variable_and_keyword_arguments_survive():
    for catalog in (fno.load(joined), fno.load(fno.describe(joined), allow=__name__)):
        (iri,) = catalog
        assert catalog.execute(iri, {"first": "a", "more": ["b", "c"], "separator": "-"}) == "a-b-c"
        assert catalog.execute(iri, {"first": "a"}) == "a"


def test_a_function_without_python_code_is_described_without_a_mapping():
    schema = {"properties": {"first name": {"type": ["string", "null"]}, "any": True}}
    function = cw.Function(cw.Contract("greet", schema), lambda values, call: values)
    (description,) = fno.load(fno.describe(function)).descriptions.values()
    assert [end_of(p.type) for p in description.parameters] == ["string", "any"]
    assert description.code == []
    assert fno.load(function).execute(description.iri, {"any": 1}) == {"any": 1}


def test_parameters_of_different_functions_never_share_an_iri():
    def other(first: int): ...

    catalog = fno.load(fno.describe(joined, other))
    assert [end_of(d.parameters[0].type) for d in catalog.descriptions.values()] == [
        "string",
        "integer",
    ]
