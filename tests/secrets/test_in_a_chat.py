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


DOUBTFUL = [
    *(
        "hold on",
        "1 sec",
        "einen Moment",
        "what?",
        "it's Kiwi881x",
        "Kiwi881x thanks",
        '"Kiwi881x"',
    ),
    *("My password is Kiwi881x.", "secret:Kiwi881x", "Password 123!"),
]


async def test_a_doubtful_line_is_never_guessed_at(journal, functions, got):
    async with chat_with(journal, SIGN_IN, functions) as chat:
        await chat.say("Sign in")
        for line in DOUBTFUL:
            assert (await chat.say(line)).questions[0].secret and got == []
        await chat.say("Password 123!")
        await chat.say("no, it was Kiwi881x", "Good morning")
        assert got == ["Password 123!"] and "Kiwi" not in repr(chat.prompts)
        state = await chat.say("hold on to Kiwi881x")
        assert state.result == "Read: hold on to ********"


async def test_a_passphrase_is_known_once_it_is_confirmed(journal):
    @cw.function
    def sign_in(password: SecretStr) -> str:
        return f"Used {password.get_secret_value()}"

    async with chat_with(journal, SIGN_IN, [sign_in]) as chat:
        state = await chat.say("Sign in", "I love my dog", "I love my dog")
        assert state.result.startswith("Read: Used ********")
        assert (await chat.say("So I love my dog")).result == "Read: So ********"


@pytest.mark.parametrize(("first", "seen"), [("checking", "********"), ("hunter-2299", "Kiwi779x")])
async def test_a_password_after_a_word_that_was_taken_for_it(journal, functions, first, seen):
    async with chat_with(journal, SIGN_IN, functions) as chat:
        assert (await chat.say("Sign in", first, "Kiwi779x")).result == f"Read: {seen}"


async def test_a_line_is_refused_if_redact_fails(journal):
    def broken(text):
        raise ValueError(text)

    async with chat_with(journal, {}, [], clerk={"redact": broken}) as chat:
        with pytest.raises(cw.UsageError, match="`redact` failed with ValueError") as caught:
            await chat.say("I am Ana")
        assert "Ana" not in str(caught.value) and caught.value.__context__ is None
        assert not await chat.clerk.runs()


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
        ("Authorization: Token Aaa129bbb", "Authorization: Token ********"),
        ('Authorization: Digest user="a", response="6629f" x', "Authorization: Digest ******** x"),
        ("Cookie: a=1; sessionid=Aaa125bbb failed", "Cookie: ******** failed"),
        ("postgresql://bob:p@ss/Aaa114bbb@db/x", "postgresql://bob:********@db/x"),
        ("['db', '--password', 'two words', '-v']", "['db', '--password', '********', '-v']"),
        ("Command 'db --token abc' failed", "Command 'db --token ********' failed"),
        ("https://Aaa128bbbtok@git.test/r.git", "https://********@git.test/r.git"),
        (
            "https://hooks.x.test/T0/B0/Aaa124bbbCCCdddEEEfffGGG",
            "https://hooks.x.test/T0/B0/********",
        ),
        ("https://x.test/bot1234:AAa123bbbCCCdddEEEfff/send", "https://x.test/bot********/send"),
        ("Authorization: access denied. --password is required, see --token-file a.txt", None),
        ("Invalid password: too short. Token: expired", None),
        ("http://shop:8080/users/ana@example.com and http://[::1]:80/a@b", None),
    ],
)
def test_credentials_in_errors(error, shown):
    assert redact_error(error) == (shown or error)


@pytest.mark.parametrize("phrase", ["correct horse battery staple", "open sesame", "blue otter 42"])
async def test_words_that_make_no_sentence_are_a_passphrase(journal, functions, got, phrase):
    async with chat_with(journal, SIGN_IN, functions) as chat:
        await chat.say("Sign in", phrase)
    assert got == [phrase]
