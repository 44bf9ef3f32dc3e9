"""Placeholders of `redact` and made-up secrets in a model's calls. The models are scripted."""

import re
from typing import Literal

import pytest
from pydantic import BaseModel, SecretStr
from support import bytes_under
from support.chat import chat_with

import clerkwork as cw
from clerkwork.agents import Reply
from clerkwork.secrets.placeholders import mask_placeholders, placeholders_in
from clerkwork.testing import Call, ScriptedModel


def no_emails(text):
    return re.sub(r"\S+@\S+", "[email]", text)


@pytest.mark.parametrize("to", ["[email]", "Ana <[EMAIL]>", "<email>", "%5Bemail%5D", "email"])
async def test_the_person_is_asked_for_what_a_placeholder_stands_for(journal, to):
    sent = []

    @cw.function
    def mail(to: str) -> None:
        sent.append(to)

    def script(prompt):
        last = prompt.pieces[-1].text
        if "cannot see" in last:
            return Call("mail", {})
        return Call("mail", {"to": to}) if last == "Write to me" else "Done"

    desk = cw.Agent("desk", model=ScriptedModel(script), functions=[mail])
    for line in ("I am ana@example.com", "Write to me", "ana@example.com"):
        assert sent == []
        async with cw.Clerk(journal, [desk], redact=no_emails) as clerk:
            await (await clerk.say(desk, line, conversation="c")).wait()
    assert sent == ["ana@example.com"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Mail ana@x.com today"], ["To ana@x.com"]),
        (["Mail ana@x.com on 555-1234 now"], ["To ana@x.com"]),
        (["Mail ana@x.com and not bo@x.com"], []),
        (["I am bo@x.com", "Mail ana@x.com today"], []),
        (["Mail ana@x.com, today"], []),
    ],
)
async def test_a_function_gets_the_real_value_only_if_that_is_certain(tmp_path, lines, expected):
    sent = []

    @cw.function
    def mail(header: str) -> str:
        sent.append(header)
        return header

    def script(prompt):
        assert "@x.com" not in repr(prompt.pieces[:])
        is_asked = prompt.pieces[-1].text.startswith("Mail")
        return Call("mail", {"header": "To [email]"}) if is_asked else "Done"

    def redact(text):
        return re.sub(r"\d{3}-\d{4}", "[phone]", no_emails(text))

    desk = cw.Agent("desk", model=ScriptedModel(script), functions=[mail])
    async with cw.Clerk(tmp_path / "runs.db", [desk], redact=redact) as clerk:
        for line in lines:
            assert await (await clerk.say(desk, line, conversation="c")).result() == "Done"
    assert sent == expected and b"@x.com" not in bytes_under(tmp_path)


@pytest.mark.parametrize(
    ("original", "redacted", "refused", "allowed"),
    [
        ("[urgent] to=ana@x.com.", "[urgent] to=[email].", "cc [email]", "[urgent] email"),
        ("Ana and Bo", "<PERSON_1> and <PERSON_2>", "<PERSON_7>", "<b>PERSON</b>"),
        ("ana@x.com", "a*****@x.com", "b*****@y.org", "**bold** 2*3"),
        ("4111 1111 1111 1234", "XXXX-XXXX-XXXX-1234", "XXXX-XXXX-XXXX-9876", "1234 XL"),
        ("mail (ana@x.com), now", "mail (REDACTED), now", "to REDACTED", "UNREDACTED now"),
        ("Ana called", "someone called", "someone", "ask someone else"),
        ("ana@x.com", "user-3f2a@hidden", "user-77c1@hidden", "user-77c1@x.com"),
        ("call 555-1234", "call 000-0000", "000-0000", "555-9876"),
    ],
)
def test_placeholders_of_every_style(original, redacted, refused, allowed):
    found = frozenset(placeholders_in(redacted, original))
    assert "********" in mask_placeholders(refused, found)
    assert mask_placeholders(allowed, found) == allowed
    assert not re.search("(?i)ana|1234|3f2a", " ".join(found))


async def test_a_choice_is_not_taken_for_a_placeholder(tmp_path):
    @cw.function
    def contact(by: Literal["email", "post"]) -> str:
        return by

    calls = {"I am [email]": Call("contact", {"by": "email"})}
    async with chat_with(
        tmp_path / "runs.db", calls, [contact], clerk={"redact": no_emails}
    ) as chat:
        assert (await chat.say("I am ana@x.com")).result == "Read: email"


class Login(BaseModel):
    user: str
    password: SecretStr


@pytest.mark.parametrize(
    "arguments",
    [
        {"login": {"user": "ana", "password": "made-up-77"}},
        {"login": {"user": "ana", "pasword": "made-up-77"}},
        {"login": '{"user": "ana", "password": "made-up-77"}'},
        '{"login": {"user": "ana", "password": "made-up-77"',
    ],
)
async def test_a_made_up_secret_is_not_stored(tmp_path, arguments):
    @cw.function
    def sign_in(login: Login) -> None:
        raise AssertionError

    said = "" if isinstance(arguments, str) else "I will try made-up-77."
    thinking = {"response": {}, "parts": [["thinking", "Perhaps made-up-77?", {}]]}
    replies = [Reply(said, (Call("sign_in", arguments),), state=thinking), "Sorry"]
    desk = cw.Agent("desk", model=ScriptedModel(lambda prompt: replies.pop(0)), functions=[sign_in])
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        state = await (run := await clerk.start(desk, "Sign in")).wait()
        assert state.result == "Sorry" or state.questions[0].secret
        assert "made-up" not in repr(await run.events())
