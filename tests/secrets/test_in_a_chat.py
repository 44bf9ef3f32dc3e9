"""Masks spoil no ordinary value, and talk is not taken for a password. The models are scripted."""

import pytest
from pydantic import SecretStr
from support.chat import calling, chat_with

import clerkwork as cw
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.redact import redact_error
from clerkwork.testing import Call, ScratchClerk

SIGN_IN = {"Sign in": Call("sign_in", {})}


@pytest.fixture
def got():
    return []


@pytest.fixture
def functions(got):
    @cw.function
    def sign_in(password: SecretStr) -> None:
        got.append(password.get_secret_value())

    @cw.function
    def note(text: str) -> None:
        got.append(text)

    return [sign_in, note]


@pytest.mark.parametrize(
    ("secret", "text"), [("admin", "admin"), ("2027", "2027-01-05"), ("2345", "order A-2345")]
)
async def test_a_function_gets_an_argument_that_holds_a_secret_whole(
    journal, functions, got, secret, text
):
    calls = SIGN_IN | {"Note it": Call("note", {"text": text})}
    async with chat_with(journal, calls, functions) as chat:
        await chat.say("Sign in", secret, "Note it")
    assert got == [secret, text]


async def test_no_function_runs_on_a_mask_that_a_model_copied(journal, functions, got):
    async with chat_with(journal, {"Go": Call("note", {"text": "********"})}, functions) as chat:
        assert "cannot see" in (await chat.say("Go")).result
    assert got == []


@pytest.mark.parametrize("talk", ["Why do you need that?", "no", "I don't want to give you that"])
async def test_talk_at_a_secret_question_is_neither_used_nor_shown(journal, functions, got, talk):
    async with chat_with(journal, SIGN_IN, functions) as chat:
        (question,) = (await chat.say("Sign in", talk)).questions
        assert question.secret and "type it again" in question.text and got == []
        await chat.say("hunter-2299", "Sign in", talk, talk)
        assert not any(talk in piece.text.split("\n") for piece in chat.prompts[-1].pieces)
    assert got == ["hunter-2299", talk]


@pytest.mark.parametrize(
    ("lines", "seen"),
    [
        (["sorry", "hunter-2299"], "********"),
        (["my password is hunter two two"], "********"),
        (["correct horse battery staple"], "********"),
        (["I want to return my kettle and that is all"], None),
    ],
)
async def test_the_line_that_is_sealed_after_a_question_expired(functions, lines, seen):
    sign_in = functions[0].options(question_deadline=60)
    agent = cw.Agent("desk", model=calling(SIGN_IN), functions=[sign_in])
    async with ScratchClerk([agent]) as clerk:
        await (await clerk.say(agent, "Sign in", conversation="c")).wait()
        await clerk.advance(90)
        for line in lines:
            reply = await (await clerk.say(agent, line, conversation="c")).result()
    assert reply == f"Read: {seen or lines[-1]}"


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("1500", "15000, 1500.5, 21500 and 2027-1500", None),
        ("1500", "pin1500, 1500. %221500%22", "pin********, ********. %22********%22"),
        ("4111 1111 1111 1234", "declined 4111111111111234", "declined ********"),
        ("4111111111111234", "declined 4111-1111-1111-1234", "declined ********"),
        ("de89 3704 0044 0532 0130 00", "DE89370400440532013000", "********"),
    ],
)
def test_figures(secret, text, shown):
    assert SecretTexts([secret]).mask(text) == (shown or text)


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("postgresql://app:sl/ashPw9@db/x", "postgresql://app:********@db/x"),
        ("postgresql%3A%2F%2Fapp%3Apw%40x9%40db%2Fx", "postgresql%3A%2F%2Fapp%3A********%40db%2Fx"),
        ("password: yamlPw123", "password: ********"),
        ("X-Api-Key: hdrKey12345", "X-Api-Key: ********"),
        ("Invalid password: too short. Token: expired", None),
        ("http://shop:8080/users/ana@example.com and http://[::1]:80/a@b", None),
    ],
)
def test_credentials_in_errors(error, shown):
    assert redact_error(error) == (shown or error)
