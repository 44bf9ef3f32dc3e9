"""What a model is shown, and what is made of its replies. The model here is scripted."""

import pytest

from clerkwork.agents import ReadingRequest
from clerkwork.agents.reading.examples import examples_for
from clerkwork.agents.reading.model_reader import ModelReader
from clerkwork.errors import ModelError
from clerkwork.forms.question import Question
from clerkwork.testing import ScriptedModel

FIELDS = {
    "town": {"type": "string"},
    "boxes": {"type": "integer"},
    "day": {"type": "string", "format": "date"},
    "plan": {"enum": ["basic", "premium"]},
}


async def read(line, reply, asked="town"):
    question = Question("missing", f"What is the {asked}?", (asked,))
    request = ReadingRequest([line], question, FIELDS)
    return await ModelReader(ScriptedModel(lambda _: reply)).read(request)


@pytest.mark.parametrize(
    "reply",
    ['{"town": "Bath"}', 'Sure!\n```json\n{"town": "to Bath", "x": 1}\n```', '{"town": "Bath"} {}'],
)
async def test_the_object_is_found_among_other_text(reply):
    assert (await read("Send it to Bath", reply)).words == {"town": "Bath"}


@pytest.mark.parametrize("reply", ["Bath", '{"town": ', "{town: Bath}"])
async def test_a_reply_with_no_object_is_a_failure(reply):
    with pytest.raises(ModelError, match="JSON object"):
        await read("Send it to Bath", reply)


async def test_a_value_that_the_model_worked_out_gives_way_to_the_words():
    reading = await read("Let's say next Friday.", '{"day": "2023-03-10"}', "day")
    assert (reading.words, reading.values) == ({"day": "next Friday"}, {})


@pytest.mark.parametrize(
    ("line", "language", "verdict"),
    [("That's the one", "en", "yes"), ("the blue lamp then", "en", None), ("Sì, vai", "it", "yes")],
)
async def test_a_yes_needs_a_word_of_assent(line, language, verdict):
    reply = f'{{"_verdict": "yes", "_language": "{language}"}}'
    assert (await read(line, reply)).verdict == verdict


async def test_a_question_is_for_the_agent():
    reading = await read("What does it cost?", "{}")
    assert reading.aside


@pytest.mark.parametrize(
    "request_",
    [
        ReadingRequest(["x"]),
        ReadingRequest(["x"], Question("missing", "What?")),
        ReadingRequest(["x"], wants_verdict=True),
    ],
)
def test_every_example_points_at_its_own_words(request_):
    for example, answer in examples_for(request_):
        for name in answer.keys() & example.fields.keys():
            words = answer[name]["words"] if isinstance(answer[name], dict) else answer[name]
            assert words in example.lines[0]


@pytest.mark.parametrize(
    ("line", "verdict"), [("Yes. How much is it?", "yes"), ("Yes. Can you send it home?", None)]
)
async def test_a_plain_yes_before_a_question_is_not_overlooked(line, verdict):
    reader = ModelReader(ScriptedModel(lambda _: "{}"))
    assert (await reader.read(ReadingRequest([line], wants_verdict=True))).verdict == verdict
