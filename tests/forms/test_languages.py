import json
import random
import re
from datetime import date
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator
from support import corpus
from support.person import fill_in, spoiled
from support.schemas import NUMBER, TEXT, WHOLE, after, contract, finished, list_of, record
from support.shipping import DIALOGUE, FINAL, INPUT, quote_shipping

import clerkwork as cw
from clerkwork.errors import UsageError
from clerkwork.forms import languages
from clerkwork.forms.languages.adding import placeholders
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import say

OTHERS = ["de", "es", "fr"]
ENGLISH = languages.messages("en")
DAY = TEXT | {"format": "date"}


@pytest.mark.parametrize("language", OTHERS)
def test_each_catalogue_has_the_codes_and_placeholders_of_the_english_one(language):
    found = {code: placeholders(text) for code, text in languages.messages(language).items()}
    assert found == {code: placeholders(text) for code, text in ENGLISH.items()}
    file = Path(languages.__file__).with_name(language) / "messages.toml"
    assert "Model-translated" in file.read_text("utf-8").splitlines()[0]


def test_every_code_in_the_source_is_in_the_catalogue():
    sections = "|".join({code.partition(".")[0] for code in ENGLISH if "." in code})
    source = "".join(f.read_text("utf-8") for f in Path(cw.__file__).parent.glob("forms/**/*.py"))
    used = set(re.findall(rf'"((?:{sections})\.[\w-]+)"', source))
    assert len(used) > 100
    assert used - ENGLISH.keys() == set()


def without_prose(schema):
    """Descriptions are the author's words, and are not translated."""
    if isinstance(schema, list):
        return list(map(without_prose, schema))
    if not isinstance(schema, dict):
        return schema
    is_prose = lambda key, value: key in ("description", "title") and isinstance(value, str)  # noqa: E731
    return {k: without_prose(v) for k, v in schema.items() if not is_prose(k, v)}


def words_in(text):
    return set(re.findall(r"[^\W\d_]{2,}", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def words_of(language):
    return words_in(re.sub(r"\{\w+\}", "", str(list(languages.messages(language).values()))))


@pytest.mark.parametrize("language", OTHERS)
def test_no_english_is_left_in_the_questions_about_the_corpus(language):
    only_english, asked = words_of("en") - words_of(language), 0
    for line in (corpus("tool-schemas") / "tool-schemas.jsonl").read_text("utf-8").splitlines():
        schema, chance = without_prose(json.loads(line)["schema"]), random.Random(language)
        values = spoiled(schema, chance)
        _, dialogue = fill_in(cw.Contract("test", schema), values, chance, language=language)
        foreign = only_english - words_in(json.dumps([schema, values]))
        for question, _ in dialogue:
            assert question.language == language
            assert not words_in(question.text) & foreign, question.text
        asked += len(dialogue)
    assert asked > 300


@pytest.mark.parametrize("language", ["en", *OTHERS])
def test_the_six_questions_take_the_same_replies_and_show_no_code(language):
    form = cw.Form(quote_shipping.contract, INPUT, language=language)
    for kind, _, reply in DIALOGUE:
        assert form.question.kind == kind
        assert not re.search(r"[_`]|\d\.0\b", form.question.text)
        form = after(form, reply)
    assert form.values == FINAL


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en-GB", "What is the weight? It should be a number from 0.5 to 1500."),
        ("de", "Was soll ich für „weight“ eintragen? Ich erwarte eine Zahl von 0,5 bis 1500."),
        ("es", "¿Qué pongo en «weight»? Debe ser un número entre 0,5 y 1500."),
        ("fr_ca", "Que dois-je indiquer pour « weight » ? J'attends un nombre de 0,5 à 1500."),
        ("ja", "What is the weight? It should be a number from 0.5 to 1500."),
    ],
)
def test_a_question_is_in_the_language_or_else_in_english(language, text):
    weight = contract("weight", weight=NUMBER | {"minimum": 0.5, "maximum": 1500.0})
    assert cw.Form(weight, language=language).question.text == text


def test_dates_and_decimals_are_written_as_the_language_writes_them():
    def pay(day: date, amount: Decimal): ...

    values = {"day": "2027-03-04", "amount": "20.50"}
    form = cw.Form(
        cw.function(pay).contract, values, confirm=[("day",), ("amount",)], language="de"
    )
    assert "Donnerstag, 4. März 2027" in form.questions[0].text
    assert "20,50" in form.questions[1].text
    assert finished(form, "ja", "stimmt") == values


FORMATS = ["date", "date-time", "date-time-local", "time", "time-local", "duration", "email", "uri"]


@pytest.mark.parametrize("language", ["en", *OTHERS])
@pytest.mark.parametrize("name", FORMATS)
def test_the_example_in_a_question_is_a_reply_that_it_takes(language, name):
    form = cw.Form(contract("x", x=TEXT | {"format": name}), language=language)
    example = re.search(r", (?:such as|etwa|como|comme) (.*)\.$", form.question.text)[1]
    assert finished(form, example)


@pytest.mark.parametrize("language", OTHERS)
def test_no_english_is_left_in_a_complaint_or_a_reading(language):
    schemas = [WHOLE, NUMBER, TEXT, {"type": "boolean"}, {"enum": ["2 kg", "5 kg", "a", "A"]}]
    schemas += [TEXT | {"format": name} for name in FORMATS]
    schemas += [list_of(each) for each in schemas]
    replies = ["", "??", "1,500", "4,5", "03/04/2027", "5", "keine", "x, y und z", "1; 1.500"]
    replies += ["14:30", "morgen", "/skip", "/back", 2.5, True, None, {}, float("nan")]
    foreign, seen = words_of("en") - words_of(language) - {"april"}, set()
    for schema, reply in product(schemas, replies):
        form = cw.Form(contract("x", x=schema)).under(Locale(guessed=language)).answer(reply)
        for asking in (form, form.answer("no")) if form.question else ():
            seen.add(text := asking.question.text if asking.question else "")
            assert not words_in(text.replace("/back", "")) & foreign, text
    assert len(seen) > 100


def test_plural_forms_follow_the_language():
    said = [say("fault.too_long", Locale("fr"), what="x", count=n) for n in (0, 1, 2)]
    assert [text.split()[-3] for text in said] == ["caractère", "caractère", "caractères"]


def test_a_way_on_is_taken_by_its_words_or_by_its_choice():
    rows = contract("x", x=list_of(record("a", a=WHOLE), maxItems=2))
    form = cw.Form(rows, {"x": [{"a": 1}] * 3}, language="de")
    assert form.question.choices == ("keep the first 2", "start again")
    titles = [option["title"] for option in form.question.schema["oneOf"]]
    assert titles == ["die ersten 2 behalten", "neu beginnen"]
    assert finished(form, titles[0]) == finished(form, "keep the first 2") == {"x": [{"a": 1}] * 2}


def test_fields_that_share_a_name_are_not_taken_for_each_other():
    place = record(zip=TEXT)
    rule = cw.mutually_exclusive("home.zip", "work.zip")
    form = cw.Form(
        contract("", rule, home=place, work=place), {"home": {"zip": "1"}, "work": {"zip": "2"}}
    )
    assert form.answer("zip").question
    assert finished(form, "zip of the home") == {"home": {"zip": "1"}, "work": {}}


def test_a_validators_own_words_are_kept():
    def even(n):
        if n % 2:
            raise ValueError("nur gerade Zahlen")
        return n

    def order(pairs: Annotated[int, AfterValidator(even)]): ...

    question = cw.Form(cw.function(order).contract, {"pairs": 3}, language="de").question
    assert "nicht annehmen: nur gerade Zahlen." in question.text


def test_a_snapshot_keeps_its_language_or_resumes_in_another():
    either = {"anyOf": [list_of(WHOLE), record("a b", a=WHOLE, b=WHOLE)]}
    form = cw.Form(contract("x", x=either), language="de", timezone="Europe/Berlin")
    form = after(form, "a und b", "/skip", "?")
    assert form.locale == Locale("de", timezone="Europe/Berlin")
    french = cw.Form.resume(form.contract, form.snapshot(), language="fr")
    assert french.question.text.startswith("Je n'ai pas compris. Que dois-je indiquer pour « a »")
    assert finished(french, "1", "2") == {"x": {"a": 1, "b": 2}}


def test_readings_of_a_format_1_snapshot_are_worded_anew():
    readings = [["2027-04-03", "3 April 2027"], ["2027-03-04", "4 March 2027"]]
    snapshot = {"values": {}, "asides": [[["x"], {"readings": readings, "advice": "Spell it."}]]}
    english = cw.Form.resume(contract("x", x=DAY), snapshot)
    assert english.question.text == "Do you mean (1) 3 April 2027 or (2) 4 March 2027?"
    german = english.under(Locale(guessed="de"))
    assert "(2) Donnerstag, 4. März 2027?" in german.question.text
    assert german.answer("2").values == {"x": "2027-03-04"}


@pytest.mark.parametrize(
    "given",
    [
        *({"language": tag} for tag in ("German", "xx", "", "de/../en", 5)),
        *({"timezone": zone} for zone in ("Berlin", "Europe", "", "../UTC", 1)),
    ],
)
def test_an_unknown_tag_or_zone_is_refused(given):
    with pytest.raises(UsageError, match=r"is not a (language|time zone)\. Give"):
        cw.Form(contract(), **given)


# Adding one


@pytest.fixture
def add(tmp_path):
    def add(language, **files):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        for part, text in files.items():
            (folder / f"{part}.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        cw.add_language(language, folder)

    yield add
    languages._added.clear()
    languages.catalogue.cache_clear()
    languages.messages.cache_clear()


DUTCH = (
    '\ufeffyes = "jawel"\r\nno = "neen"\r\nlabel.field = "{name}"\r\n[ask]\r\nflag = "{what}?"\r\n'
)


def test_an_added_language_words_questions_and_takes_its_own_yes(add):
    add("nl", messages=DUTCH)
    form = cw.Form(contract("gift x", gift={"type": "boolean"}, x=TEXT), language="nl-BE")
    assert [(q.text, q.language) for q in form.questions] == [
        ("Gift?", "nl-BE"),
        ("What is x?", "nl-BE"),
    ]
    assert finished(form, "Jawel!", "a") == {"gift": True, "x": "a"}


def test_an_added_language_reads_its_own_numbers_and_dates(add):
    add("nl", values='[unit]\nkilogram = "kilogram"')
    fields = contract("weight_kg day", weight_kg=WHOLE, day=TEXT | {"format": "date"})
    form = cw.Form(fields, language="nl", timezone="UTC")
    assert finished(form, "twintig kilogram", "5 maart 2027") == {
        "weight_kg": 20,
        "day": "2027-03-05",
    }


def test_an_override_changes_one_message_of_one_tag_even_after_it_was_used(add):
    count = contract("n", n=WHOLE)
    assert "eine ganze Zahl" in cw.Form(count, language="de-AT").question.text
    add("de-at", messages='kind.integer = "a Zahl"')
    assert cw.Form(count, language="de-AT").question.text.endswith("Ich erwarte a Zahl.")
    assert "eine ganze Zahl" in cw.Form(count, language="de").question.text


@pytest.mark.parametrize("language", ["en", *OTHERS])
def test_each_shipped_folder_passes_the_checks(add, language):
    folder = Path(languages.__file__).with_name(language)
    before = languages.messages(language)
    add(language, **{file.stem: file.read_bytes() for file in folder.glob("*.toml")})
    assert languages.messages(language) == before


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({}, "holds none of messages.toml"),
        ({"messages": ""}, "has no entries"),
        ({"message": ""}, "message.toml is no part of a language"),
        ({"messages": 'ask.valeu = "x"'}, "no entry `ask.valeu`. Did you mean `ask.value`?"),
        ({"messages": 'ask.value = "{wat}"'}, "no placeholder {wat}. It takes {what}."),
        ({"messages": 'ask.value = "{what.title}"'}, "no placeholder {what.title}"),
        ({"messages": 'ask.value = "{what:>99}"'}, "no placeholder {what:>99}"),
        ({"messages": 'confirm.value = "{what}"'}, "lacks the placeholder {value}"),
        ({"messages": 'ask.value = "{what"'}, "stray brace"),
        ({"messages": 'ask.value.one = "{what}"'}, "needs the plural form `other`"),
        ({"messages": 'yes.other = "ja"'}, "has no plural forms"),
        ({"messages": "yes = true"}, "`yes` must be text"),
        ({"messages": "yes = ja"}, "messages.toml: The file is not valid TOML"),
        ({"messages": 'yes = "sí"'.encode("utf-16")}, "Save it as UTF-8"),
        ({"messages": "#" * 2**21}, "over 1 MiB"),
        ({"verdicts": 'yes = ["ja"]'}, "takes text with commas"),
        ({"verdicts": 'yess = "ja"'}, "Did you mean `yes`?"),
        ({"messages": DUTCH, "verdicts": 'yes = "tak, No"'}, '"no" cannot be a yes in `nl`'),
    ],
)
def test_a_faulty_folder_is_refused_whole(add, files, error):
    with pytest.raises(UsageError, match=re.escape(error)):
        add("nl", **files)
    assert "nl" not in languages.languages()
