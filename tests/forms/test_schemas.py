import re

import jsonschema_rs
import pytest
from support.schemas import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    after,
    asking,
    contract,
    finished,
    list_of,
    record,
)

import clerkwork as cw

MONEY = record("currency value", currency={"enum": ["EUR", "USD"]}, value=NUMBER)
CARD = record("kind number", kind={"const": "card"}, number=TEXT) | {"title": "Credit card"}
BANK = record("kind iban", kind={"const": "bank"}, iban=TEXT)
CLOSED = {"additionalProperties": False}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def form_of(schema, values=None):
    return cw.Form(cw.Contract("test", schema), values)


def test_questions_are_about_leaves_and_all_open_at_once():
    form = cw.Form(contract("amount note", amount=MONEY, note=TEXT))
    assert [q.path for q in form.questions] == [
        ("amount", "currency"),
        ("amount", "value"),
        ("note",),
    ]
    assert form.question.text == "What is the currency of the amount? It can be EUR or USD."
    form = form.answer("hi", to=form.questions[2])
    assert finished(form, "eur", "5") == {"amount": {"currency": "EUR", "value": 5}, "note": "hi"}


def test_what_needs_no_asking_is_filled_in():
    form = cw.Form(
        contract("v options none", v={"const": 2}, options=record(a=TEXT), none={"type": "null"})
    )
    assert finished(form) == {"v": 2, "options": {}, "none": None}


def test_an_alternative_is_chosen_by_discriminator_title_or_whole_value():
    form = asking({"oneOf": [CARD, BANK]})
    assert (form.question.kind, form.question.choices) == ("choose", ("card", "bank"))
    assert finished(form, "bank", "DE1") == {"x": {"kind": "bank", "iban": "DE1"}}
    assert finished(form, "credit card", "4") == {"x": {"kind": "card", "number": "4"}}
    assert finished(form, {"kind": "card"}, "4") == {"x": {"kind": "card", "number": "4"}}


def test_a_choice_holds_although_another_alternative_needs_nothing():
    form = asking({"anyOf": [record(a=TEXT) | {"title": "Plain"}, MONEY | {"title": "Priced"}]})
    assert form.question.choices == ("Plain", "Priced")
    assert finished(form, "priced", "USD", "1") == {"x": {"currency": "USD", "value": 1}}


def test_given_fields_tell_which_alternative_is_meant():
    pay = contract("x", x={"oneOf": [CARD, BANK]})
    assert finished(cw.Form(pay, {"x": {"iban": "DE1"}})) == {"x": {"iban": "DE1", "kind": "bank"}}
    assert cw.Form(pay, {"x": {"kind": "cash"}}).question.choices == ("card", "bank")


def test_an_alternative_that_nothing_satisfies_is_not_offered():
    never = record("a", a={"type": "string", "enum": [1]})
    assert finished(asking({"oneOf": [never, BANK]}), "DE1")["x"]["kind"] == "bank"


def test_values_that_fit_two_exclusive_alternatives_ask_which_to_keep():
    schema = record(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert finished(form_of(schema, {"a": "1", "b": "2"}), "b") == {"b": "2"}
    assert finished(form_of(schema), "b", "2") == {"b": "2"}


def test_a_list_of_objects_is_counted_or_given_whole():
    form = cw.Form(contract("prices", prices=list_of(MONEY, minItems=1)))
    assert form.question.text == "How many prices are there? I can take at least 1."
    both = [{"currency": "EUR", "value": 1}, {"currency": "USD", "value": 2}]
    assert "currency of price 2" in after(form, "2", "EUR", "1").question.text
    assert finished(form, "2", "EUR", "1", "USD", "2") == finished(form, both) == {"prices": both}
    assert finished(form, '[{"currency": "EUR"}]', "1") == {"prices": both[:1]}
    assert after(form, "0").question.path == ("prices",)


def test_only_the_wrong_item_of_a_list_is_asked_for():
    form = cw.Form(contract(x=list_of(WHOLE)), {"x": [1, "two", 3]})
    assert finished(form, "2") == {"x": [1, 2, 3]}
    assert finished(form, "skip") == {"x": [1, 3]}


@pytest.mark.parametrize(
    "pair", [{"prefixItems": [TEXT, WHOLE]}, DRAFT_7 | {"items": [TEXT, WHOLE]}], ids=["2020", "7"]
)
def test_a_tuple_is_asked_for_item_by_item_or_whole(pair):
    form = cw.Form(cw.Contract.of_value("test", "x", {"type": "array", "minItems": 2} | pair))
    assert finished(form, "a", "1") == finished(form, ["a", 1]) == {"x": ["a", 1]}


def test_recursion_goes_as_deep_as_the_person_takes_it():
    tree = record("name children", name=TEXT, children=list_of({"$ref": "#"}))
    grown = {"name": "a", "children": [{"name": "b", "children": []}]}
    assert finished(form_of(tree), "a", "1", "b", "0") == grown
    assert finished(cw.Form(cw.Contract.of_value("t", "x", tree)), "a", "1", "b", "0") == {
        "x": grown
    }


def test_an_object_that_may_be_null_is_asked_about_first():
    link = record("n next", n=WHOLE, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]})
    assert finished(form_of(link), "1", "y", "2", "no") == {"n": 1, "next": {"n": 2, "next": None}}


def test_many_unions_are_taken_one_at_a_time():
    unions = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(25)]
    assert len(finished(form_of({"allOf": unions}), *["1"] * 25, *["x"] * 25)) == 25


def test_a_branch_that_the_required_fields_rule_out_is_not_taken():
    schema = record("c", b=TEXT, c=TEXT) | {"oneOf": [{"required": ["b"]}, {"required": ["c"]}]}
    assert finished(form_of(schema, {"b": "1"}), "2", "b") == {"c": "2"}


def test_references_by_anchor_id_and_escaped_pointer():
    schema = record(
        "a b c", a={"$ref": "#n"}, b={"$ref": "flag.json"}, c={"$ref": "#/$defs/a~1b%20c"}
    )
    definitions = {"n": WHOLE | {"$anchor": "n"}, "f": FLAG | {"$id": "flag.json"}, "a/b c": NUMBER}
    form = form_of(schema | {"$id": "https://example.com/s", "$defs": definitions})
    assert finished(form, "1", "y", "2,5") == {"a": 1, "b": True, "c": 2.5}


def test_all_of_takes_the_tightest_bounds():
    form = asking({"allOf": [WHOLE | {"maximum": 9}, {"minimum": 2, "maximum": 5}]})
    assert "from 2 to 5" in form.question.text
    assert after(form, "7").question.text.startswith("5 is the most")


def test_a_condition_waits_for_the_field_that_it_tests():
    schema = record("country", country={"enum": ["US", "NL"]}, zip=TEXT) | {
        "if": {"properties": {"country": {"const": "US"}}},
        "then": record("zip taxed", taxed={"const": True}),
        "else": record("postcode", postcode=TEXT),
    }
    assert len(form_of(schema).questions) == 1
    assert finished(form_of(schema), "NL", "1A") == {"country": "NL", "postcode": "1A"}
    assert finished(form_of(schema), "US", "007") == {"country": "US", "zip": "007", "taxed": True}


@pytest.mark.parametrize("keyword", ["dependentRequired", "dependencies"])
def test_a_dependent_field_is_a_follow_up(keyword):
    dialect = DRAFT_7 if keyword == "dependencies" else {}
    form = form_of(
        dialect | record(card=TEXT, cvc=TEXT) | {keyword: {"card": ["cvc"]}}, {"card": "4"}
    )
    assert (form.question.kind, form.question.text) == (
        "follow-up",
        "Since you gave the card, what is the cvc?",
    )


@pytest.mark.parametrize("closed", [CLOSED, {"unevaluatedProperties": False}])
def test_a_closed_object_asks_what_was_meant(closed):
    form = form_of(record("weight", weight=NUMBER) | closed, {"wieght": 5, "colour": "red"})
    assert "Did you mean weight?" in form.question.text
    assert finished(form, "yes", "yes") == {"weight": 5}
    assert finished(form, "no", "yes", "6") == {"weight": 6}


def test_a_read_only_field_is_never_asked_for():
    schema = record("id name", id=WHOLE | {"readOnly": True}, name=TEXT)
    assert finished(form_of(schema), "a") == {"name": "a"}
    assert finished(form_of(schema, {"id": "x", "name": "a"}), "yes") == {"name": "a"}


def test_a_wrong_value_never_turns_into_an_empty_object_unasked():
    form = cw.Form(contract("filter", filter=record(status=TEXT)), {"filter": "status=open"})
    assert finished(form, {"status": "open"}) == {"filter": {"status": "open"}}


def test_a_map_that_needs_an_entry_asks_for_its_name_and_value():
    form = asking({"type": "object", "minProperties": 1, "additionalProperties": WHOLE})
    assert finished(form, "apples", "3") == {"x": {"apples": 3}}


def test_a_list_gets_the_item_that_it_must_contain():
    euros = record(currency={"const": "EUR"})
    form = asking(list_of(MONEY, contains=euros))
    assert finished(form, "0", "4") == {"x": [{"currency": "EUR", "value": 4}]}


def test_a_question_uses_title_description_and_examples():
    field = TEXT | {"title": "HS code", "description": "On the [invoice](https://example.com)."}
    field |= {"pattern": "^(HS|hs)-\\d+$", "examples": ["HS-42", "not valid"]}
    assert asking(field).question.text == "What is the HS code? On the invoice. For example: HS-42."
    assert "(HS|hs)" not in after(asking(field), "?").question.text


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("^AC[0-9a-fA-F]{32}$", '"AC", then 32 hexadecimal digits'),
        ("^[A-Z]{2}-\\d{3,4}$", '2 capital letters, then "-", then 3 to 4 digits'),
        ("^[a-zA-Z0-9_]+$", "letters, digits or underscores"),
        ("^(a|b)+$", 'the pattern "^(a|b)+$"'),
    ],
)
def test_a_pattern_is_put_in_words_where_it_can_be(pattern, words):
    assert words in after(asking(TEXT | {"pattern": pattern}), "?").question.text


def test_only_a_valid_default_is_offered():
    assert "default, 3" in asking(WHOLE | {"default": 3}).question.text
    invalid = asking(WHOLE | {"default": "three"})
    assert "three" not in str(invalid.question)
    assert invalid.answer("").values == {}


@pytest.mark.parametrize(
    "schema", [False, {"type": "array", "enum": ["a"]}, record("a", a={"$ref": "#"})]
)
def test_a_field_that_no_value_satisfies_is_an_error_and_not_a_question(schema):
    with pytest.raises(cw.ClerkworkError, match=r"No value can satisfy `x(\.a)?`"):
        _ = asking(schema).question


def test_nan_among_the_first_values_is_asked_for_again():
    form = cw.Form(contract(x=NUMBER), {"x": float("nan")})
    assert finished(form, "1") == {"x": 1}
    assert finished(form, "skip") == {}


def test_there_is_no_cap_on_rounds():
    form = cw.Form(contract(x=list_of(WHOLE)), {"x": ["?"] * 250})
    while form.question:
        form = form.answer("1", to=form.question)
    assert form.values == {"x": [1] * 250}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (WHOLE | {"not": {"const": 1}}, 2, 1),
        ({"allOf": [WHOLE | {"multipleOf": 4}, {"multipleOf": 6}]}, 12, 8),
        (WHOLE | {"if": {"minimum": 10}, "then": {"multipleOf": 10}}, 20, 15),
        ({"oneOf": [WHOLE | {"multipleOf": 3}, WHOLE | {"multipleOf": 5}]}, 5, 15),
        (list_of(WHOLE, contains={"minimum": 500}), [1, 500], [1]),
        (TEXT | {"minLength": 0}, "a", ""),
    ],
)
def test_a_questions_schema_takes_only_what_the_form_takes(schema, good, bad):
    form = asking(schema)
    fits = jsonschema_rs.validator_for(form.question.schema).is_valid
    assert fits(good)
    assert finished(form, good) == {"x": good}
    assert not fits(bad)
    assert form.answer(bad).question


def test_a_field_with_one_valid_value_offers_it():
    assert finished(form_of(record(x={"type": "null"}), {"x": 5}), "yes") == {"x": None}
    assert form_of(record(x={"const": False}), {"x": True}).answer("yes").question


def test_a_name_that_is_taken_is_not_offered_again():
    schema = {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "minProperties": 2}
    assert form_of(schema, {"a": 1}).question.choices == ("b",)


def test_a_tuple_needs_no_draft_to_be_named():
    pair = {"type": "array", "items": [WHOLE, TEXT], "minItems": 2}
    assert finished(asking(pair), "1", "2") == {"x": [1, "2"]}


def test_a_description_does_not_lead_up_to_a_list_that_was_cut():
    schema = TEXT | {"description": "The sum due, which might be:<ul><li>An integer</li></ul>"}
    assert asking(schema).question.text == "What is the x? The sum due."


def test_no_alternative_of_a_secret_is_given_away():
    schema = {"anyOf": [{"const": "hunter2"}, WHOLE], "not": {"const": 4321}, "writeOnly": True}
    assert not re.search("hunter2|4321", repr(asking(schema).question))


def test_an_order_is_asked_of_the_field_that_can_meet_it():
    fields = {"a": {"enum": [1, 5, 9]}, "b": {"enum": [2, 6]}}
    ordered = cw.Contract("test", record("a b", **fields), [cw.ordered("a", "b")])
    question = cw.Form(ordered, {"a": 9, "b": 6}).question
    assert (question.path, question.choices) == (("a",), (1, 5))
