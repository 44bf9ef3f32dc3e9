"""The public conformance cases, which come from the Java Function Agent and its GREL library."""

import functools
import json
import math
import operator
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import corpus

import clerkwork as cw
from clerkwork import fno
from clerkwork.fno.datatypes import untagged
from clerkwork.fno.model import Constant
from clerkwork.fno.rdf.documents import Graph
from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES

INTERNAL = "be.ugent.idlab.knows.functions.internalfunctions.InternalTestFunctions"

# What we give where the upstream expectation is disputed.
OUR_VALUES = {
    "date_datePart": "Wednesday",
    "math_atan": 0.5218342798144103,
    "other_hasField": False,
    "string_partition": ["p", "a", "rallel"],
}
ERRORS = {
    "function-not-found": fno.FunctionNotFound,
    "cyclic-composition": fno.Cycle,
    "composition-reference": fno.BadReference,
    "function-resource-not-found": fno.UnknownTarget,
    "parameter-not-found": fno.UnknownParameter,
    "document-not-found": fno.DocumentNotFound,
    "not-static": cw.ClerkworkError,
}
VIOLATIONS = {
    "missing-seq-index": "sequence",
    "multiple-values": "maxItems",
    "missing-argument": "required",
    "conversion": "type",
}


def add(a: int, b: int) -> int:
    return a + b


def power(a: int, b: int) -> int:
    return a**b


def write(value, path):
    Path(path).write_text(str(value))


def positive(a: int) -> int:
    """Check a number.

    Raises:
        ValueError: if it is not positive.
    """


def failing() -> None:
    """Fail.

    :raises OSError: always.
    :raises KeyError: never.
    """


def count(*items: int) -> int: ...
def nothing(n: int) -> None: ...
def one() -> int: ...


class Counter:
    def next(self) -> int: ...


def longitude(geohash):
    bits = "".join(f"{'0123456789bcdefghjkmnpqrstuvwxyz'.index(c):05b}" for c in geohash)[::2]
    return (int(bits, 2) + 0.5) / 2 ** len(bits) * 360 - 180


METHODS = {
    "sum": add,
    "multiply": operator.mul,
    "pow": power,
    "rawListLen": len,
    "writeToFile": lambda value, path: write(value, path) or 0,
    "writeToFileNoReturn": write,
    "makeListFromSeq": lambda items: items,
    "concatSequence": lambda items, delimiter: (delimiter or "").join(items),
    "substringOptional": lambda text, start, end=None: text[start:end],
    "testExceptionFunction": positive,
    "testMultipleExceptions": failing,
    "testVarargsFunction": count,
    "testVoidReturnFunction": nothing,
    "testNoParameters": one,
}
BIND = {f"{INTERNAL}#{name}": method for name, method in METHODS.items()} | {
    "io.fno.aaabim.GeoFunctions#geoHashToLongitude": longitude,
    "io.fno.aaabim.TimeFunctions#instantFromMilliseconds": lambda ms: (
        datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)
    ),
}


@functools.cache
def cases():
    return json.loads((corpus("fno") / "cases.json").read_text())


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        try:
            found = [pytest.param(case, id=case["id"]) for case in cases()]
        except pytest.skip.Exception as absent:
            found = [pytest.param(None, marks=pytest.mark.skip(reason=str(absent)))]
        metafunc.parametrize("case", found)


def load(case, **options):
    paths = [corpus("fno") / name for name in case["documents"]]
    sources = [path.read_text() if case.get("load_as") == "text" else path for path in paths]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fno.FnoWarning)
        return fno.load(*sources, **{"bind": BIND, "locations": case.get("location_map")} | options)


def execute(case, catalog):
    if "first_call" in case:
        catalog.execute(case["function"], case["first_call"])
    return catalog.execute(case["function"], case["arguments"], debug=case.get("debug", False))


def positional(case, catalog):
    (iri,) = catalog
    predicates = [parameter.predicate for parameter in catalog.description(iri).parameters]
    return catalog.execute(iri, dict(zip(predicates, case["positional"], strict=True)))


def facts(case, catalog):
    found = {"function_count": len(catalog), "min_function_count": min(len(catalog), 1)}
    locations = {code.location for d in catalog.descriptions.values() for code in d.code}
    if len(locations) == 1:
        found["every_location"] = locations.pop()
    if function := catalog.descriptions.get(case["function"] or next(iter(catalog))):
        keys = ("name", "predicate", "type", "required")
        found |= {
            "name": function.name,
            "description": function.description,
            "parameters": [{k: getattr(p, k) for k in keys} for p in function.parameters],
            "outputs": [{k: getattr(p, k) for k in keys} for p in function.outputs],
            "parameter_types": [p.type for p in function.parameters],
            "parameter_count": len(function.parameters),
            "output_count": len(function.outputs),
        }
        for code in function.code:
            written = Graph([catalog.to_rdf()])
            method = next(
                n for n in written.nodes if written.text(n, "fnom:method-name") == code.method
            )
            found |= {
                "method": code.method,
                "class_name": code.container,
                "location": code.location,
            }
            found["method_mapping_type"] = written.text(method, "rdf:type")
    return {key: found[key] for key in case["expect"]}


def outcome(case):
    method = BIND.get(case.get("method"), Counter.next)
    match case["action"]:
        case "execute":
            return execute(case, load(case))
        case "load":
            return load(case, strict=True, bind=BIND | {f"{INTERNAL}#tee": write})
        case "inspect":
            return facts(case, load(case))
        case "write-model-reload-execute":
            return execute(case, fno.load(load(case).to_rdf(), bind=BIND))
        case "write-execution":
            execution = load(case).record(case["function"], case["arguments"])
            written = Graph([execution.to_rdf()]).one(execution.iri, "http://example.org/o_int")
            assert written == Constant("6", "http://www.w3.org/2001/XMLSchema#integer")
            return execution.result
        case "execute-then-close":
            closed = []
            with load(
                case, bind=BIND | {f"{INTERNAL}#close": lambda: closed.append(INTERNAL)}
            ) as catalog:
                execute(case, catalog)
                assert not closed
            return {"closed": closed}
        case "describe":
            return facts(case, fno.load(fno.describe(method)))
        case "describe-reload-execute":
            return positional(case, fno.load(fno.describe(method), allow=__name__))
        case "register-execute":
            return positional(case, fno.load(method))
    raise AssertionError(case["action"])


def test_case(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if error := case.get("error"):
        with pytest.raises(ERRORS.get(error, cw.ContractViolation)) as caught:
            outcome(case)
        if error in VIOLATIONS:
            assert [violation.keyword for violation in caught.value.violations] == [
                VIOLATIONS[error]
            ]
        return
    got, expected = outcome(case), untagged(case["expect"])
    if case.get("disputed"):
        expected = OUR_VALUES[case["function"].partition("#")[2]]
    if "rel_tol" in case:
        assert math.isclose(got, expected, rel_tol=case["rel_tol"])
    else:
        assert got == expected
        assert isinstance(got, bool) == isinstance(expected, bool)
    for name, content in case.get("files", {}).items():
        assert (Path(name).read_text() if Path(name).exists() else None) == content


@pytest.mark.parametrize("namespace", GREL_NAMESPACES)
def test_grel_runs_in_every_namespace_with_or_without_its_documents(namespace):
    current = GREL_NAMESPACES[0]
    names = ("functions_grel.ttl", "grel_java_mapping.ttl")
    texts = [(corpus("fno") / name).read_text().replace(current, namespace) for name in names]
    documented, bare = fno.load(*texts), fno.load()
    assert documented.check() == []
    for case in (c for c in cases() if c["kind"] == "grel" and not c.get("disputed")):
        moved = json.loads(json.dumps(case).replace(current, namespace))
        expected = untagged(case["expect"])
        for catalog in (documented, bare):
            got = execute(moved, catalog)
            assert math.isclose(got, expected) if "rel_tol" in case else got == expected, case["id"]


@pytest.mark.parametrize("format", ["turtle", "json-ld", "n-triples", "rdf-xml"])
def test_the_grel_model_reloads_whole(format):
    catalog = fno.load(
        corpus("fno") / "functions_grel.ttl", corpus("fno") / "grel_java_mapping.ttl"
    )
    assert fno.load(catalog.to_rdf(format=format)).descriptions == catalog.descriptions
