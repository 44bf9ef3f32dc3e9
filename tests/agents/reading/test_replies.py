"""Lines at an open question. Models and readers are scripted: these test what code does with them."""

import asyncio
from datetime import date, time
from typing import Annotated, Literal

import pytest
from pydantic import SecretStr
from support import bytes_under
from support.chat import chat_with

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.testing import Call, ScriptedReader

BOOK = {"Book a stay": Call("book", {})}
BOOK_ALL = {"Book it": Call("book", {"city": "Leeds", "nights": 2})}


@pytest.fixture
def made():
    return []


@pytest.fixture
def book(made):
    @cw.function
    def book(city: str, nights: int, board: Literal["half", "full"] = "half") -> str:
        """Book a stay."""
        made.append((city, nights, board))
        return "booked"

    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


async def test_one_line_fills_several_fields_and_corrects_another(journal, book, made):
    reader = ScriptedReader(
        {
            "I'm off to Philly.": Reading(words={"city": "Philly"}),
            "Three nights, but in New York, all meals": Reading(
                words={"nights": "Three", "city": "new york", "board": "all meals"},
                values={"board": "full"},
            ),
        }
    )
    async with chat_with(journal, BOOK, [book], reader=reader) as chat:
        first = (await chat.say("Book a stay")).questions[0]
        assert "city" in first.text and "nights" in first.text and "nights" not in first.field_text
        await chat.say("I'm off to Philly.", "Three nights, but in New York, all meals")
    assert made == [("New York", 3, "full")]
    assert [request.question.path for request in reader.requests] == [("city",), ("nights",)]


@pytest.mark.parametrize("lines", [["LS1", "3"], ["LS1.", "three"]])
async def test_a_lone_value_costs_no_reading(path, book, made, lines):
    async with chat_with(path, BOOK, [book], reader=(reader := ScriptedReader({}))) as chat:
        await chat.say("Book a stay", *lines)
    assert (made, reader.requests) == ([("LS1", 3, "half")], [])


@pytest.mark.parametrize(
    ("kind", "line", "reading", "runs_with"),
    [
        (time, "At 1:15 in the afternoon", Reading({"value": "1:15"}), time(13, 15)),
        (int, "Say two hundred and five", Reading({"value": "two"}), 205),
        (int, "Make that 450", Reading({"value": "45"}), 450),
        (date, "It is for 9 March 2031", Reading({"value": "March"}), date(2031, 3, 9)),
        (int, "Make that 450", Reading({"value": "540"}, {"value": 540}), None),
        (int, "Make that 450", Reading({"value": "450"}, {"value": 45}), None),
        (int, "It is order A-450", Reading({"value": "450"}), None),
        (float, "It costs 2.499", Reading({"value": "2.499"}, {"value": 2.499}), None),
        (str, "I go to San Jose", Reading({"value": "Jose"}), None),
        (str, "I go to Philly", Reading({"value": "Philadelphia"}), None),
        (str, "Anywhere, but not Leeds", Reading({"value": "Leeds"}), None),
        (Literal["air", "sea"], "Send it by sea", Reading(values={"value": "air"}), None),
    ],
)
async def test_code_holds_a_reading_to_the_words(path, kind, line, reading, runs_with):
    got = []

    @cw.function
    def act(value: kind) -> None:
        got.append(value)

    reader = ScriptedReader({line: reading})
    async with chat_with(path, {"Go": Call("act", {})}, [act], reader=reader) as chat:
        await chat.say("Go", line)
        assert bool(await chat.questions()) == (runs_with is None)
    assert got == ([] if runs_with is None else [runs_with])


def fails(request):
    raise OSError("No route.")


@pytest.mark.parametrize("reader", [False, ScriptedReader(fails), ScriptedReader(lambda _: "yes")])
async def test_with_no_reading_a_sentence_is_said_back(path, book, made, reader):
    async with chat_with(path, BOOK, [book], reader=reader) as chat:
        assert "Leeds" in (await chat.say("Book a stay", "Leeds")).questions[0].text
        assert "3" in (await chat.say("Ja", "We stay for three nights")).questions[0].text
        assert made == []
        await chat.say("Yes, that's right.")
    assert made == [("Leeds", 3, "half")]


@pytest.mark.parametrize("reader", [False, ScriptedReader(lambda _: Reading(aside=True))])
async def test_a_side_question_is_answered_and_the_form_stays_open(journal, book, made, reader):
    told = []
    async with chat_with(
        journal, BOOK, [book], reader=reader, clerk={"notify": told.append}
    ) as chat:
        (asked,) = (await chat.say("Book a stay", "LS1")).questions
        assert (await chat.say("Is there a pool?")).result == "Read: Is there a pool?"
        assert "LS1" in chat.prompts[-1].text
        assert await chat.questions() == [asked]
        await chat.say("2")
    assert made == [("LS1", 2, "half")]
    assert [question.id for question in told].count(asked.id) <= 1


@pytest.mark.parametrize(
    ("line", "reading", "outcome"),
    [
        ("Yes, please proceed.", None, "runs"),
        ("Ja, passt so", None, "runs"),
        ("nein", None, "refused"),
        ("Looking forward to it", Reading(verdict="yes"), "runs"),
        ("Yes. What's their number?", Reading(verdict="no"), "runs"),
        ("No, that is the wrong day", Reading(verdict="yes"), "refused"),
        ("Yes, but not before noon", Reading(verdict="yes"), "open"),
        ("Sure, for 5 nights", Reading(verdict="yes"), "open"),
        ("Yes, if it is cheap", Reading(verdict="yes"), "open"),
        ("ok?", Reading(), "open"),
        ("I've found somewhere else", Reading(verdict="withdraw"), "refused"),
    ],
)
async def test_replies_to_an_approval(path, book, made, line, reading, outcome):
    reader = ScriptedReader({line: reading})
    async with chat_with(path, BOOK_ALL, [book.options(approval=True)], reader=reader) as chat:
        await chat.say("Book it", line)
        assert bool(await chat.questions()) == (outcome == "open")
    assert bool(made) == (outcome == "runs")
    assert len(reader.requests) == (reading is not None)


async def test_a_yes_with_a_change_shows_the_call_again(path, book, made):
    reader = ScriptedReader(lambda _: Reading({"nights": "one"}, verdict="yes"))
    long_stays = book.options(approval=cw.Approval(when=lambda values: values["nights"] > 1))
    async with chat_with(path, BOOK_ALL, [long_stays], reader=reader) as chat:
        (again,) = (await chat.say("Book it", "Fine, one night")).questions
        assert (again.kind, again.arguments["nights"], made) == ("approve", 1, [])
        await chat.say("yes")
    assert made == [("Leeds", 1, "half")]
    assert "Leeds" not in repr(reader.requests)


async def test_a_yes_with_a_question_does_both(path, book, made):
    reader = ScriptedReader(lambda _: Reading(verdict="yes", aside=True))
    async with chat_with(path, BOOK_ALL, [book.options(approval=True)], reader=reader) as chat:
        state = await chat.say("Book it", "Yes. Is there a pool?")
    assert (state.result, made) == ("Read: Yes. Is there a pool?", [("Leeds", 2, "half")])


@pytest.mark.parametrize("line", ["Yes, please proceed.", "nein", "Well, I suppose it may be"])
async def test_no_sentence_becomes_the_value_that_is_being_confirmed(path, line):
    got = []

    @cw.function
    def ship(street: Annotated[str, cw.Stated]) -> None:
        got.append(street)

    async with chat_with(path, {"Go": Call("ship", {"street": "Elm Row"})}, [ship]) as chat:
        (question,) = (await chat.say("Go")).questions
        await chat.run.answer(question, line)
        await chat.run.wait()
    assert got == (["Elm Row"] if line.startswith("Yes") else [])


async def test_an_answer_to_a_text_question_is_taken_as_typed(path, book, made):
    async with chat_with(path, BOOK, [book], reader=(reader := ScriptedReader({}))) as chat:
        (question,) = (await chat.say("Book a stay")).questions
        await chat.run.answer(question, "Where the river bends", also={0: "2"})
        await chat.run.wait()
    assert (made, reader.requests) == ([("Where the river bends", 2, "half")], [])


async def test_workflows_and_sub_agents_have_a_reader(path, book, made):
    reader = ScriptedReader(lambda _: Reading({"city": "York", "nights": "a couple"}))

    @cw.workflow
    async def plan(ctx: cw.Context) -> str:
        return await ctx.call(book)

    async with cw.Clerk(path, [plan], reader=reader) as clerk:
        await (await clerk.start(plan, conversation="w")).wait()
        await (await clerk.say(plan, "York, for a couple of nights", conversation="w")).wait()
    from support.chat import calling

    inner = cw.Agent("inner", model=calling(BOOK), functions=[book])
    calls = {"Go": Call("inner", {"message": "Book a stay"})}
    async with chat_with(path, calls, [inner], reader=reader) as chat:
        await chat.say("Go", "York, for a couple of nights")
    assert made == [("York", 2, "half")] * 2


async def test_a_reading_is_made_once_and_counts_as_tokens(journal, book, made):
    reader = ScriptedReader(lambda _: Reading({"city": "York"}, input_tokens=90, output_tokens=20))
    limits = cw.Limits(tokens=100)
    async with chat_with(journal, BOOK, [book], reader=reader, limits=limits) as chat:
        await chat.say("Book a stay", "Off to York")
    async with chat_with(journal, BOOK, [book], reader=reader, limits=limits) as chat:
        state = await chat.say("2")
    assert (len(reader.requests), state.error_type) == (1, "LimitReached")


async def test_a_line_keeps_until_a_worker_reads_it(path, book, made):
    reader = ScriptedReader(lambda _: Reading({"city": "York", "nights": "two"}, aside=True))
    async with chat_with(path, BOOK, [book], reader=reader) as chat:
        await chat.say("Book a stay")
    async with chat_with(path, BOOK, [book], clerk={"worker": False}) as chat:
        await chat.clerk.say("desk", "York for two nights. Any pool?", conversation="c", id="m2")
    async with chat_with(path, BOOK, [book], reader=reader) as chat:
        state = await chat.say("York for two nights. Any pool?", id="m2")
    assert (state.result, made) == ("Read: York for two nights. Any pool?", [("York", 2, "half")])


async def test_a_second_line_waits_for_the_first_to_be_read(path, book, made):
    reading, go_on = asyncio.Event(), asyncio.Event()

    async def slow(request):
        reading.set()
        await go_on.wait()
        return Reading({"city": "York"})

    async with chat_with(path, BOOK, [book], reader=ScriptedReader(slow)) as chat:
        await chat.say("Book a stay")
        first = asyncio.create_task(chat.say("Off to York"))
        await reading.wait()
        second = asyncio.create_task(chat.say("2"))
        asyncio.get_running_loop().call_later(0.05, go_on.set)
        await asyncio.gather(first, second)
    assert made == [("York", 2, "half")]


async def test_a_reader_sees_nothing_private_and_the_function_gets_it_all(path, tmp_path):
    got = []

    @cw.function
    def pay(card: str, pin: SecretStr) -> None:
        got.append((card, pin.get_secret_value()))

    reader = ScriptedReader(lambda _: Reading({"card": "[card]"}))
    options = {"redact": lambda text: text.replace("4111 2222", "[card]")}
    async with chat_with(
        path, {"Go": Call("pay", {})}, [pay], reader=reader, clerk=options
    ) as chat:
        await chat.say("Go", "It is 4111 2222, I think", *["open sesame please"] * 2)
    assert got == [("4111 2222", "open sesame please")]
    (request,) = reader.requests
    assert (request.lines, list(request.fields)) == (["It is [card], I think"], ["card"])
    assert b"4111 2222" not in bytes_under(tmp_path)


async def test_a_guessed_language_words_the_questions_and_a_given_one_settles_figures(path):
    got = []

    @cw.function
    def send(name: str, amount: float) -> None:
        got.append(amount)

    reader = ScriptedReader(lambda _: Reading({"name": "Ute"}, language="de"))
    async with chat_with(path, {"Los": Call("send", {})}, [send], reader=reader) as chat:
        assert (await chat.say("Los", "Das ist für Ute")).questions[0].language == "de"
        assert (await chat.say("2.499")).questions[0].kind == "choose"
        await chat.say("/decline")
        await chat.say("Los", "Das ist für Ute", "2.499", language="de")
    assert got == [2499]
