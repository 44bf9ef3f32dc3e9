"""A secret that is typed before anything asks for it. The models are scripted."""

import json
import random

import pytest
from support import corpus
from support.chat import chat_with

import clerkwork as cw
from clerkwork.secrets.announced import secrets_announced, wrap_announced
from clerkwork.testing import Call


@pytest.mark.parametrize(
    "line",
    [
        "my password is |hunter2|, log me in",
        "My password is |sunshine| and I am ana",
        "user: ana\r\nPassword: |Tr0ub4dor&3|\r\nthanks",
        "the wifi password for the Berlin office is |s3cret!|",
        "my password's |hunter2|.",
        "Change my password to |N3w-one|",
        "log in as ana with password |hunter2| please",
        "my passphrase is |correct horse battery staple|",
        'The password is "|it is a long one|", thanks',
        "PIN |4821|",
        "my password is |correct horse battery staple|",
        "Here is my password, |Okapi22x|",
        "my pasword is |Zebra993x|",
        "pass: |abc123|",
        "I think |hunter2| is my password",
        "password - |spring|",
        "my PIN number is |4 8 2 1|, I think",
        "the CVV is |737|",
        "my API key is |a81bc9f04d|",
        "DB_PWD=|letmein|",
        "pw: |hunter2|",
        "Mein Passwort ist |Sonnenschein|, bitte anmelden",
        "Das Kennwort für mein Konto lautet |geheim123|",
        "Meine Geheimzahl ist |4821|",
        "Mi contraseña es |girasol|, inicia sesión",
        "mi clave es |Gira2027sol|",
        "Mon mot de passe est |soleil|, connecte-moi",
        "mon mot de passe, c'est |azerty1|",
        "Mot de passe : |azerty|",
        "mon code secret est |4821|",
    ],
)
def test_what_is_announced(line):
    before, secret, after = line.split("|")
    wrapped = wrap_announced(before + secret + after)
    assert (wrapped.holds[0], wrapped.shown) == (secret, f"{before}********{after}")


@pytest.mark.parametrize(
    "line",
    [
        "I forgot my password",
        "I forgot my password, ana1990@example.com",
        "I reset my password 2026-12-01 and it broke",
        "The password is case-sensitive, right?",
        "my password is wrong every single time",
        "My boarding pass is BA2490X17",
        "I need a rolling pin 4500 model",
        "my password is wrong, and my PIN is blocked",
        "My password is not working",
        "my password is expired",
        "My password is driving me mad",
        "The password is case sensitive",
        "What is my password?",
        "The problem is my password",
        "Is the password required?",
        "password reset please",
        "I changed my password yesterday",
        "I tried the password 3 times",
        "the password is 8 characters long",
        "The key is under the mat",
        "The key is in room 12B",
        "my pass is valid until 2027",
        "The secret is butter",
        "Pat is 45 and the token is gone",
        "Mein Passwort ist leider abgelaufen",
        "Mein Passwort ist falsch",
        "Mi contraseña es incorrecta",
        "Mon mot de passe est expiré",
        "Mon mot de passe est trop court",
    ],
)
def test_talk_about_a_secret_is_left_alone(line):
    assert wrap_announced(line) is line


def test_no_line_of_the_public_dialogues_is_taken_for_one():
    files = corpus("dialogues").glob("*.jsonl")
    rows = [json.loads(row) for file in files for row in file.read_text().splitlines()]
    lines = [row["line"] for row in rows if "line" in row]
    assert len(lines) > 1000 and list(filter(secrets_announced, lines)) == []


def test_whatever_is_found_is_masked():
    words = ["password", "PIN", "is", ":", "'", '"', "a1b2", "12", "3", "sun", ",", "\n", "for", ""]
    chance = random.Random(18)
    for _ in range(3000):
        line = " ".join(chance.choices(words, k=6))
        for secret in secrets_announced(line):
            assert secret.strip() and wrap_announced(line).shown.count(secret) < line.count(secret)


@pytest.mark.parametrize(
    "line",
    [
        "my old password was |Okapi11x| and the new one is |okapi12x|",
        "my password is wrong, I typed |Okapi21x|",
        "my password is |Okapi31x|. Sorry, I mean |Okapi32x|.",
        "my password is |hunter2|, my username is ana1990 and the order AB-12345",
    ],
)
def test_a_second_try_is_masked_too(line):
    assert wrap_announced(line.replace("|", "")).shown == "********".join(line.split("|")[::2])


@pytest.mark.parametrize("how", ["decline", "cancel"])
async def test_one_in_a_reason_is_remembered_by_other_workers(journal, how):
    @cw.function
    def ship(to: str) -> None: ...

    async with chat_with(journal, {"Ship": Call("ship", {})}, [ship]) as chat:
        questions = (await chat.say("Ship")).questions
        which = questions if how == "decline" else ()
        await getattr(chat.run, how)(*which, "no, my password is hunter-2299")
        await chat.run.wait()
    async with chat_with(journal, {}, [ship]) as chat:
        assert (await chat.say("I said hunter-2299")).result == "Read: I said ********"
