from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.schemas import FLAG, NUMBER, SECRET, TEXT, WHOLE, after, asking, finished, list_of

import clerkwork as cw

MODE = {"enum": ["air", "sea", "by_road"]}
DATE, MOMENT, SPAN = (TEXT | {"format": name} for name in ("date", "date-time", "duration"))
TITLED = {"oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]}
CASES = [
    (MODE, {" AIR ": "air", "2": "sea", 2: "sea", "By road": "by_road", "the first one": "air"}),
    ({"enum": ["a", "A"]}, {"A": "A"}),
    ({"enum": ["+1", "-1", "heart"]}, {"-1": "-1", "Heart.": "heart"}),
    ({"enum": [3, 2, 1500]}, {"3": 3, "1 500": 1500, "2.0": 2}),
    (TITLED, {"large": "l", "s": "s"}),
    (FLAG, {"y": True, " No ": False, "TRUE": True, "0": False, False: False}),
    (NUMBER, {"4 500": 4500, "4500,5": 4500.5, "1,234.50": 1234.5, "1.234,50": 1234.5}),
    (NUMBER, {"1,234,567": 1234567, "1.234.567": 1234567, "12,34,567": 1234567, "1'000": 1000}),
    (
        NUMBER,
        {"−5": -5, ".5": 0.5, "0,125": 0.125, "3.1416": 3.1416, "1e3": 1000, "4\u202f500": 4500},
    ),
    (NUMBER, {"４２": 42, "1,5": 1.5, "1234,567": 1234.567, "+7": 7}),
    (WHOLE, {"1,500": 1500, "1,000": 1000, "1.500": 1500, "007": 7, "3.0": 3}),
    (WHOLE, {"9007199254740993": 9007199254740993}),
    (TEXT, {"007": "007", " a b ": "a b", "true": "true", '""': "", "a\n b\n": "a\n b\n"}),
    (TEXT, {"skip": "skip", "back": "back", "none": "none", "[1]": "[1]", "/tmp": "/tmp"}),
    (SECRET, {" k 1 ": " k 1 ", '""': '""', "back": "back"}),
    (
        DATE,
        dict.fromkeys(
            ["5 Jan 2027", "January 5th, 2027", "2027/1/5", "5. Januar 2027"], "2027-01-05"
        ),
    ),
    (DATE, {"13/04/2027": "2027-04-13", "04/13/2027": "2027-04-13", "4.4.2027": "2027-04-04"}),
    (DATE, {"05-Jan-2027": "2027-01-05", "20270105": "2027-01-05"}),
    (MOMENT, {"5 Jan 2027 2:30pm UTC": "2027-01-05T14:30:00+00:00"}),
    (MOMENT, {"2027-01-05 14:30+01:00": "2027-01-05T14:30:00+01:00"}),
    (MOMENT, {"13/01/2027 14:30 -05:00": "2027-01-13T14:30:00-05:00"}),
    (SPAN, {"90 minutes": "PT1H30M", "2 days": "P2D", "1h 5s": "PT1H0M5S", "1d 2h": "P1DT2H"}),
    (list_of(TEXT), {"a, b, c": ["a", "b", "c"], '"a, b", c': ["a, b", "c"], "a\nb": ["a", "b"]}),
    (
        list_of(TEXT),
        {'["a,b"]': ["a,b"], "[]": [], "007,8": ["007", "8"], "a, b; c": ["a, b", "c"]},
    ),
    (list_of(NUMBER), {"1,2,3": [1, 2, 3], "1,5; 2": [1.5, 2], "none": []}),
    (list_of(DATE), {"Jan 5, 2027, 2027-01-06": ["2027-01-05", "2027-01-06"]}),
    (list_of(MODE), {"AIR, 2": ["air", "sea"]}),
    ({"type": ["number", "null"]}, {"none": None, None: None, "5": 5}),
    ({"type": ["string", "integer"]}, {"7": 7, "007": "007", "seven": "seven"}),
    ({"anyOf": [{"const": "auto"}, WHOLE]}, {"Auto": "auto", "1 000": 1000, "1": 1}),
    ({}, {"5": 5, "five": "five", "NaN": "NaN", '{"a": 1}': {"a": 1}}),
    (NUMBER | {"default": 4}, {"": 4}),
    ({"anyOf": [WHOLE, NUMBER]}, {"3.14": 3.14, "7": 7}),
    ({"anyOf": [WHOLE, TEXT | {"pattern": "^[0-9]{3}$"}]}, {"085": "085", "85": 85}),
    ({"enum": [False, True]}, {"1": True, "0": False}),
    (DATE, {"Thursday 03/04/2027": "2027-03-04", "Tue 5 Jan 2027": "2027-01-05"}),
    (list_of(TEXT), {"[a] b, [c]": ["[a] b", "[c]"], "['a', 'b']": ["a", "b"]}),
    (list_of(WHOLE), {"1,2": [1, 2], "100, 200": [100, 200]}),
    (TEXT | {"maxLength": 0}, {"": ""}),
    (TEXT | {"pattern": "^[a-z]+ $"}, {"a ": "a "}),
]


@pytest.mark.parametrize(
    ("schema", "reply", "value"), [(s, r, v) for s, cases in CASES for r, v in cases.items()]
)
def test_a_reply_means(schema, reply, value):
    assert repr(finished(asking(schema), reply)) == repr({"x": value})


@pytest.mark.parametrize(
    ("schema", "replies"),
    [
        (NUMBER, ["NaN", "inf", "-Infinity", float("nan"), float("inf"), "1e999", "", True, None]),
        (NUMBER, ["4 5", "1,2,3", "1.2.3", "5²", "½", "12 %", "0x10", "--1", "9" * 5000, [1]]),
        (WHOLE, ["2.5", 2.5, "2,5", "1.234,5"]),
        (FLAG, ["maybe", 1]),
        (MODE, ["rail", "0", "4", ["air"]]),
        (DATE, ["31/02/2027", "soon", "5", "Jan 2027", "2027-13-01", "x" * 500]),
        (SPAN, ["0.4s", "1 month"]),
        (TEXT, ["", "  ", "\ud800", {"a": 1}, "x" * 5_000_000]),
    ],
    ids=range(8),
)
def test_an_unusable_reply_is_asked_again_with_a_reason(schema, replies):
    form = asking(schema)
    for reply in replies:
        again = form.answer(reply)
        assert again.values == {}
        assert again.question.text.endswith(form.question.text), reply
        assert again.question.text != form.question.text


@pytest.mark.parametrize(
    ("schema", "reply", "readings"),
    [
        (NUMBER, "1,500", {"1500": 1500, "1.5": 1.5}),
        (NUMBER, "1,000", {"1000": 1000, "1": 1}),
        (NUMBER, "2.500", {"2.5": 2.5, "2500": 2500}),
        (DATE, "03/04/2027", {"3 April 2027": "2027-04-03", "4 March 2027": "2027-03-04"}),
        (MOMENT, "5 Jan 2027 14:30", {"5 January 2027 at 14:30 UTC": "2027-01-05T14:30:00+00:00"}),
        ({"enum": [10, 20]}, "2", {"20": 20}),
        (WHOLE, "3.142", {"3142": 3142}),
        (DATE, "Monday 5 Jan 2027", {"5 January 2027": "2027-01-05"}),
        (DATE, "Tue, 03/04/2027", {"3 April 2027": "2027-04-03", "4 March 2027": "2027-03-04"}),
        (
            MOMENT,
            "5 Jul 2027 14:30 ET",
            {"5 July 2027 at 14:30 UTC-04:00": "2027-07-05T14:30:00-04:00"},
        ),
        (list_of(NUMBER), "4500,5", {"the one number 4500.5": [4500.5], "4500 and 5": [4500, 5]}),
        (list_of(WHOLE), "100 200", {"the one number 100200": [100200], "100 and 200": [100, 200]}),
    ],
)
def test_an_ambiguous_reply_gets_a_question_that_names_each_reading(schema, reply, readings):
    form = after(asking(schema), reply)
    assert form.values == {}
    assert list(form.question.choices) == list(readings.values())
    for words, value in readings.items():
        assert words in form.question.text
        assert (
            finished(form, words)
            == finished(form, value)
            == finished(form, str(value))
            == {"x": value}
        )


def test_an_ambiguity_is_settled_by_number_or_by_a_new_answer():
    form = after(asking(DATE), "03/04/2027")
    assert finished(form, "2") == {"x": "2027-03-04"}
    assert finished(form, "9 May 2027") == {"x": "2027-05-09"}
    assert after(form, "yes").question.kind == "missing"
    form = after(asking(list_of(DATE)), "03/04/2027, 5 May 2027")
    assert "(2) 4 March 2027 for entry 1" in form.question.text
    assert finished(form, "2") == {"x": ["2027-03-04", "2027-05-05"]}


@pytest.mark.parametrize("reply", ["5 Jan 27", "tomorrow", "13/04/27"])
def test_a_date_with_a_guessed_part_is_put_to_the_person(reply):
    form = after(asking(DATE), reply)
    assert form.question.text.startswith("Do you mean")
    assert finished(form, "yes") == {"x": form.question.choices[0]}


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", " .", "'."]))
def test_money_reads_the_same_under_each_convention(amount, marks):
    typed = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert Decimal(str(finished(asking(NUMBER), typed)["x"])) == amount


@given(st.sampled_from([s for s, _ in CASES]), st.text('0123456789 ,.-/:e"[]yT\n;', max_size=12))
def test_no_text_breaks_a_form_or_gets_past_its_contract(schema, text):
    form = asking(schema).answer(text)
    assert form.question or form.contract.is_valid(form.values)


@pytest.mark.parametrize(
    ("name", "reply", "value"),
    [("amount_eur", "$50", None), ("amount_eur", "50p", None), ("amount_gbp", "50p", 0.5)],
)
def test_another_currency_is_named_as_the_trouble(name, reply, value):
    schema = {"type": "object", "properties": {name: {"type": "number"}}, "required": [name]}
    form = cw.Form(cw.Contract("pay", schema)).answer(reply)
    assert form.values.get(name) == value
    assert value or "unit or currency" in form.question.text
