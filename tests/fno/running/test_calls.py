from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fno import ADD, ARITHMETIC, EX, document, function, java

import clerkwork as cw
from clerkwork import fno
from clerkwork.fno.datatypes import constant_of, tagged, untagged, value_of
from clerkwork.fno.rdf.vocabulary import RDF


def one(inputs, target, outputs="out", more="", key=f"{EX}f"):
    catalog = fno.load(document(function("f", inputs, outputs), more), bind={key: target})
    return lambda **arguments: catalog.execute(f"{EX}f", arguments)


def mapped(*placements):
    return java("f", "C")[:-1] + "; fno:parameterMapping " + ", ".join(placements) + " ."


def placed(port, how):
    return f"[ fnom:functionParameter :f_{port} ; fnom:{how} ]"


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        ("integer", " +007 ", 7),
        ("integer", 5.0, 5),
        ("integer", ["5"], 5),
        pytest.param("integer", "1" + "0" * 5000, 10**5000, id="huge"),
        ("decimal", "0.10", Decimal("0.10")),
        ("decimal", 0.5, 0.5),
        ("double", "-INF", float("-inf")),
        ("double", 1, 1.0),
        ("boolean", "0", False),
        ("boolean", "TRUE", True),
        ("string", True, "true"),
        ("string", Decimal("1E+3"), "1000"),
        ("date", "2030-01-31+01:00", date(2030, 1, 31)),
        ("dateTime", "2030-01-31T24:00:00Z", datetime(2030, 2, 1, tzinfo=UTC)),
        ("dateTime", "2030-01-31 09:00", datetime(2030, 1, 31, 9)),
        ("time", "09:30:00", time(9, 30)),
        ("dayTimeDuration", "P1DT2H", timedelta(hours=26)),
        ("hexBinary", "0FB7", b"\x0f\xb7"),
        ("List", "x", ["x"]),
        ("List", (1, 2), [1, 2]),
        ("any", {"@type": "xsd:date", "@value": "2030-01-31"}, date(2030, 1, 31)),
        ("any", None, None),
    ],
)
def test_a_value_is_converted_to_its_type(type, given, expected):
    got = one(f"x:{type}", lambda x: x)(x=given)
    assert got == expected and got.__class__ is expected.__class__


@pytest.mark.parametrize(
    ("type", "given"),
    [
        *[
            ("integer", bad)
            for bad in ("1_000", "1,000", "1.000", "1.5", 1.5, True, "", float("nan"), "٣")
        ],
        ("int", 2**31),
        ("decimal", "NaN"),
        ("decimal", "1,5"),
        ("boolean", "yes"),
        ("date", "01/02/2030"),
        ("date", "2030-02-30"),
        ("date", datetime(2030, 1, 1, 9)),
        ("string", {"a": 1}),
    ],
)
def test_a_value_that_does_not_fit_is_a_violation(type, given):
    with pytest.raises(cw.ContractViolation, match=f"`x` <{EX}x> must be"):
        one(f"x:{type}", lambda x: x)(x=given)


@given(
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.decimals(allow_nan=False, allow_infinity=False, places=4)
    | st.text()
    | st.dates()
    | st.datetimes(timezones=st.sampled_from([None, UTC]))
    | st.times()
    | st.timedeltas(timedelta(days=-9999), timedelta(days=9999))
    | st.binary()
)
def test_a_scalar_survives_being_written(value):
    for back in (value_of(constant_of(value)), untagged(tagged([value]))[0]):
        assert back == value and type(back) is type(value)


def test_every_missing_argument_is_named():
    with pytest.raises(cw.ContractViolation) as caught:
        one("a:integer b:integer c:integer?", print)(a=None)
    assert [(v.path, v.keyword) for v in caught.value.violations] == [
        (("a",), "required"),
        (("b",), "required"),
    ]


def test_an_omitted_optional_shortens_the_call_or_takes_a_default():
    assert one("a b:string? c:string?", lambda *got: got)(a=1) == (1,)
    assert one("a b:string? c:string?", lambda *got: got)(a=1, c="c") == (1, None, "c")
    assert one("a b:string? c:string?", lambda a, b="B", c="C": (a, b, c))(a=1, c="c") == (
        1,
        "B",
        "c",
    )
    assert one("a b:string?", lambda a, b: (a, b))(a=1) == (1, None)


def test_several_parameter_lists_are_overloads():
    call = one("a b", lambda *got: got, more=":f fno:expects ( :c :f_a ) . :c fno:predicate :c .")
    assert call(a=1, b=2) == (1, 2)
    assert call(a=1, c=3) == (3, 1)
    with pytest.raises(cw.ContractViolation, match=r"\(a, b\) or \(c, a\)"):
        call(a=1)


@pytest.mark.parametrize("first", [0, 1])
def test_positions_count_from_one_unless_one_is_zero(first):
    at = "implementationParameterPosition"
    more = mapped(placed("a", f"{at} {first + 2}"), placed("c", f"{at} {first}"))
    assert one("a b c", lambda *got: got, more=more, key="C#f")(a=1, b=2, c=3) == (3, 2, 1)
    assert one("a b c", lambda *got: got, more=more)(a=1, b=2, c=3) == (1, 2, 3)


def test_property_and_default_mappings():
    more = mapped(placed("a", 'implementationProperty "key"'), placed("c", 'defaultValue "7"'))
    call = one("a b c:integer", lambda b, c, *, key: (key, b, c), more=more, key="C#f")
    assert (call(a=1, b=2), call(a=1, b=2, c=3)) == ((1, 2, 7), (1, 2, 3))


def test_positions_that_clash_are_refused():
    more = mapped(*(placed(port, "implementationParameterPosition 1") for port in "ab"))
    with pytest.raises(fno.MalformedPart, match="1 to 2"):
        one("a b", print, more=more, key="C#f")(a=1, b=2)


def test_list_items_take_the_annotated_type():
    def total(items: list[int]):
        return sum(items)

    assert one("x:List", total)(x=["1", 2]) == 3
    with pytest.raises(cw.ContractViolation):
        one("x:List", total)(x=["one"])


def test_a_sequence_is_in_numeric_order():
    text = document(":f fno:expects ( [ fno:predicate rdf:_nnn ] ) .")
    catalog = fno.load(text, bind={f"{EX}f": lambda items: items})
    members = {f"{RDF}_{n}": n for n in range(12, 0, -1)}
    assert catalog.execute(f"{EX}f", members) == list(range(1, 13))
    assert catalog[f"{EX}f"](items=[1, 2]) == [1, 2]


def test_several_outputs_come_by_predicate_and_are_not_checked_for_type():
    assert one("a b", divmod, "q:date r:date")(a=7, b=2) == {f"{EX}q": 3, f"{EX}r": 1}
    assert one("a", lambda a: [a, a], "q r?")(a=7) == {f"{EX}q": [7, 7], f"{EX}r": None}
    with pytest.raises(fno.ImplementationFailed, match="tuple"):
        one("a", abs, "q r")(a=7)


def test_an_exception_is_wrapped_with_its_cause():
    with pytest.raises(fno.ImplementationFailed, match=f"<{EX}f>") as caught:
        one("a b", divmod)(a=1, b=0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_an_async_implementation_is_awaited():
    async def later(a):
        return a + 1

    assert one("a", later)(a=1) == 2


def test_a_described_function_is_an_ordinary_function():
    add = fno.load(document(ADD), bind=ARITHMETIC)[f"{EX}add"]
    assert isinstance(add, cw.Function) and add.name == "add"
    assert add(10**30, b=1) == 10**30 + 1
    form = cw.Form(add.contract, {"a": 1})
    assert form.question.path == ("b",)
    assert add(**form.answer("2").values) == 3


def test_a_form_asks_again_for_a_value_that_does_not_convert():
    contract = fno.load(document(function("f", "price:decimal key:hexBinary")))[f"{EX}f"].contract
    form = cw.Form(contract, {"price": "cheap", "key": "xyz"})
    assert form.question.path == ("price",)
    assert (form := form.answer("1.50")).question.path == ("key",)
    assert form.answer("0F").question is None


def test_functions_that_end_alike_get_names_of_their_own():
    other = document(ADD).replace(EX, "http://example.com/")
    catalog = fno.load(document(ADD), other)
    assert len({catalog[iri].name for iri in catalog}) == 2
    with pytest.raises(fno.FunctionNotFound, match="whole IRI"):
        catalog.find("add")
