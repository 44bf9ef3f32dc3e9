import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clerkwork.secrets.detect import environment_secrets, is_secret_name, read_environment
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.matching import MaskedStream, SecretTexts
from clerkwork.secrets.redact import redact_error, redact_text
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed


def in_json(text):
    return json.dumps(text)[1:-1]


ESCAPES = [
    str,
    quote_plus,
    in_json,
    html.escape,
    lambda text: quote(text, safe=""),
    lambda text: repr(text.encode())[2:-1],
    lambda text: in_json(in_json(text)),
    lambda text: quote(in_json(text)),
    lambda text: quote(quote(text)),
]
passwords = st.text("abC7+/=&%\\\"'<é😀 \n", min_size=4, max_size=12).map(lambda s: f"x{s}y")
# With this many others, they are found through the index.
crowds = st.sampled_from([[], [f"other-{n}" for n in range(60)]])


@settings(max_examples=150)
@given(passwords, st.sampled_from(ESCAPES), crowds)
def test_an_escaped_copy_is_masked_and_its_neighbours_stay(secret, escape, others):
    around = r"a%20b \n &amp; "
    text = f"{around}[{escape(secret)}]{around}"
    assert SecretTexts([secret, *others]).mask(text) == f"{around}[{MASK}]{around}"


@given(
    passwords,
    st.binary(max_size=5),
    st.binary(max_size=5),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]),
    st.sampled_from([str, lambda text: text.rstrip("="), lambda text: quote(text, safe="")]),
    crowds,
)
def test_a_base64_copy_is_masked_wherever_it_starts(secret, before, after, encode, then, others):
    copy = then(encode(before + secret.encode() + after).decode())
    assert SecretTexts([secret, *others]).mask(f"Basic {copy} sent") == f"Basic {MASK} sent"


def test_letters_that_match_base64_by_chance_are_left():
    assert base64.b64encode(b"x4821").startswith(b"eDQ4Mj")
    assert SecretTexts(["4821"]).mask("eHQ4Mj/aaaa") == "eHQ4Mj/aaaa"


@given(st.lists(st.sampled_from(["hunter/22", "hunter%2F22", "hunt", " and "])), st.integers(1, 12))
def test_a_stream_is_the_start_of_the_masked_text_however_it_is_cut(words, size):
    secrets, sent, text = SecretTexts(["hunter/22"]), [], "".join(words)
    stream = MaskedStream(secrets, sent.append)
    for start in range(0, len(whole := text + "." * 30), size):
        stream(whole[start : start + size])
    assert "".join(sent).rstrip(".") == secrets.mask(text)


def test_secrets_that_overlap_leave_nothing_of_either():
    assert SecretTexts(["abcdef", "defghi"]).mask("<abcdefghi>") == f"<{MASK}>"


json_values = st.recursive(
    st.text("ab1-", max_size=8) | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1-"), inner, max_size=3),
    max_leaves=8,
)


@given(json_values)
def test_wrapping_hides_every_quote_and_loses_nothing(value):
    secrets = KnownSecrets(redact=lambda text: text.replace("-1-", "[id]"))
    secrets.learn(Secret("a-b1"))
    wrapped = secrets.wrap([value, {"a-b1": value}])
    assert revealed(wrapped) == [value, {"a-b1": value}]
    shown = json.dumps(masked(wrapped))
    assert "a-b1" not in shown and "-1-" not in shown


def test_a_redact_that_fails_hides_the_text_and_keeps_it(caplog):
    wrapped = KnownSecrets(redact=lambda text: None).wrap("card 4111")
    assert (str(wrapped), revealed(wrapped)) == (MASK, "card 4111")
    assert "`redact` failed" in caplog.text


def test_a_short_secret_is_masked_in_an_error_where_it_stands_alone():
    (secrets := KnownSecrets()).learn(Secret("737"))
    said = "cvv737, %22737%22 and 737; order 17370"
    assert secrets.redact_error(said) == f"cvv{MASK}, %22{MASK}%22 and {MASK}; order 17370"
    assert secrets.wrap("a Boeing 737") == "a Boeing 737"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("DB_PWD SMTP_PASS GCP_CREDENTIALS PGPASSWORD apiKey X-Api-Key GITHUB_PAT", True),
        ("SECRET_KEY_BASE API_KEYS MYSQLPWD SLACK_WEBHOOK_URL Authorization --password", True),
        ("PWD OLDPWD PATH AUTHOR KEYBOARD BYPASS SSH_AUTH_SOCK TOKEN_FILE MAX_TOKENS", False),
        (
            "STRIPE_PUBLISHABLE_KEY AUTH_URL TOKENIZERS_PARALLELISM SHIPPING sortKey input_tokens",
            False,
        ),
    ],
)
def test_which_names_are_those_of_secrets(names, expected):
    assert [name for name in names.split() if is_secret_name(name) is not expected] == []


def test_the_parts_of_a_variable_are_secrets_too():
    account = json.dumps({"type": "service_account", "private_key": "MIIE\nvQIB"})
    found = environment_secrets(
        {"GCP_CREDENTIALS": account, "DB": "host=db password=hunter22", "URL": "x://a:p%40ss@h"}
    )
    assert found == {account, "MIIE\nvQIB", "hunter22", "p%40ss", "p@ss"}


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("postgresql://app:p@ss@db/shop", "postgresql://app:*@db/shop"),
        ("GET /in?user=ana&key=abc&pw=a%26b", "GET /in?user=ana&key=*&pw=*"),
        ("{'X-Api-Key': 'a b', 'Accept': 'json'}", "{'X-Api-Key': '*', 'Accept': 'json'}"),
        ("Authorization: Basic YW5hOmh1bnRlcjIy", "Authorization: Basic *"),
        ("Login(user='ana', password='it')", "Login(user='ana', password='*')"),
        ("No row with key=17 at http://h:80?to=a@b.example", None),
    ],
)
def test_what_an_error_loses(said, shown):
    assert redact_error(said) == (shown or said).replace("*", MASK)


def test_a_presigned_url_stays_usable_and_a_long_variable_does_not_show(monkeypatch):
    url = "https://b.example/f?X-Amz-Credential=AKIAIOSFODNN7EXAMPLE%2F2027"
    monkeypatch.setenv("SHOP_TOKEN", "an/odd+token-0123456789")
    read_environment()
    assert redact_text(url) == url
    for copy in ("an/odd+token-0123456789", "an%2Fodd%2Btoken-0123456789"):
        assert redact_text(f"<{copy}>") == f"<{MASK}>"
