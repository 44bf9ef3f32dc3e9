import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clerkwork.channels.email.quoting import own_words, text_of_html
from clerkwork.channels.email.reading import read_mail

PASS = "mx.shop.test; dmarc=pass header.from=home.test"


def read(*headers, sender="Kim <Kim@Home.test>", to="desk@shop.test", body="Hello"):
    raw = "\r\n".join([*headers, f"From: {sender}", f"To: {to}", "Message-ID: <1@a>", "", body])
    return read_mail(raw.encode(errors="surrogateescape"), "desk@shop.test", "mx.shop.test")


@pytest.mark.parametrize(
    ("results", "verified"),
    [
        ([PASS], True),
        (["MX.shop.test 1;\r\n spf=none;\r\n DMARC = Pass (p=NONE) header.from=HOME.test"], True),
        (["mx.shop.test; arc=pass (i=1 dmarc=pass); dmarc=pass header.from=home.test"], True),
        ([], False),
        (["mx.shop.test; dmarc=fail header.from=home.test", PASS], False),
        (["mx.shop.test; spf=pass", PASS], False),
        ([PASS.replace("mx.shop.test", "mx.shop.test.evil.test")], False),
        ([PASS.replace("home.test", "evil.test")], False),
        ([PASS.replace("=pass", "=bestguesspass")], False),
        (["mx.shop.test; spf=fail (; dmarc=pass header.from=home.test ;)"], False),
        (['mx.shop.test; spf=pass smtp.mailfrom="; dmarc=pass header.from=home.test ;"@a'], False),
        ([f"{PASS}; dmarc=fail header.from=home.test"], False),
        ([f"{PASS} (; dmarc=fail"], False),
        (["mx.shop.test; x==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dhome.test?="], False),
    ],
)
def test_only_the_receiving_servers_own_pass_counts(results, verified):
    message = read(*(f"Authentication-Results: {each}" for each in results))
    assert (message.sender, message.verified) == ("kim@home.test", verified)


def test_a_signed_mail_to_someone_else_proves_nothing():
    assert not read(f"Authentication-Results: {PASS}", to="eve@home.test").verified


@pytest.mark.parametrize("sender", ["a@home.test, b@home.test", "", "=?x?q?a?=@home.test"])
def test_a_mail_needs_one_sender(sender):
    with pytest.raises(ValueError, match="one plain address"):
        read(sender=sender)


def test_what_no_person_wrote_is_left_alone():
    headers = [
        "Auto-Submitted: Auto-Replied",
        "Precedence: bulk",
        "Return-Path: <>",
        "List-Id: <a>",
    ]
    assert [read(header) for header in headers] == [None] * 4
    senders = ["MAILER-DAEMON@home.test", "no-reply@home.test", "desk@shop.test"]
    assert [read(sender=sender) for sender in senders] == [None] * 3
    assert read("Auto-Submitted: no").text == "Hello"


@pytest.mark.parametrize(
    "body",
    [
        "450\r\n\r\nOn Mon, Jan 4, 2027 at 10:02 AM Desk <\r\ndesk@shop.test> wrote:\r\n\r\n> Sum?",
        "On 4 Jan 2027, at 10:02, Desk <desk@shop.test> wrote:\n> Sum?\n\n450",
        "450\n\nAm 04.01.27 um 10:02 schrieb Desk:\n> Betrag?",
        "450\n\nLe lun. 4 janv. 2027, Desk <desk@shop.test> a écrit\xa0:\n> Montant ?",
        "450\n\nEl 4 ene 2027, Desk escribió:\nImporte?",
        "450\n________________________________\nFrom: Desk\nSent: Monday\nSubject: Hi\n\nSum?",
        "450\n\n-----Original Message-----\nSum?",
        "450\n\nSent from my iPhone",
        "Hi,\n\n450\n\nThanks, Kim",
        "Sehr geehrte Damen und Herren,\n450\n\nLG Kim",
        "Bonjour Marie,\n\n450\n\nCordialement\nKim\nAcme SARL\n12 rue Cler, 75007 Paris",
        "Hola\n450\nGracias\nUn saludo\nKim\nTel. +34 600 123 456\nkim@home.test",
        text_of_html('<p>450</p><div class="yahoo_quoted"><div>Sum?</div>And?</div>'),
        "450\n-- \nKim, 555 0100",
        "450\n\nKind regards,\n\nKim van Lee\nHead of Things | 555 0100",
        text_of_html("<style>p{}</style><p>450</p><blockquote><p>Sum?</p>And?</blockquote>"),
    ],
)
def test_quotes_and_signatures_are_removed(body):
    assert own_words(body) == "450"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("450\nThanks\nbut make it 40", "450\nThanks\nbut make it 40"),
        ("450\nCheers,\nKim\nP.S. Make it 40", "450\nP.S. Make it 40"),
        ("On 5 May\nOn 4 Jan 2027, Desk wrote:\n> When?", "On 5 May"),
        ("Thanks", "Thanks"),
        ("Please book:\nFrom: Leeds\nDate: 5 May", "Please book:\nFrom: Leeds\nDate: 5 May"),
    ],
)
def test_the_persons_own_words_are_kept(body, words):
    assert own_words(body) == words


@pytest.mark.parametrize("closing", ["--", "Best regards\nKim", "LG Kim", "Thanks", "--\nKim Lee"])
@pytest.mark.parametrize(
    "more",
    [
        "Do not close it before Friday.",
        "Aber bitte erst nach der Erstattung!",
        "but only after my refund",
        "NOT YET",
        "Erst Freitag",
        "Also B-2",
        "Max 40",
        "Manager Approval Required",
        "05.01.2027",
        "Ask Your Manager",
        "call +44 20 1234 5678 first",
        "Sent from my iPhone, so wait for my letter",
        "> 100 EUR only",
        "On 3 May your colleague wrote:\nit is free",
    ],
)
def test_a_condition_below_a_signature_is_kept(closing, more):
    assert own_words(f"yes\n\n{closing}\n\n{more}").endswith(more)


@pytest.mark.parametrize(
    "body", ["Two\n--\nA-17\n--\nB-2", "Filter\n> cheap", "Hi,\nCall me\nThanks\nKim\n555 0100"]
)
def test_a_first_mail_is_whole(body):
    assert read(body=body).text == read("References: <other@a>", body=body).text == body


def test_an_out_of_office_reply_is_known_by_a_header_or_its_subject():
    away = ["Automatic reply: Hi", "Out of Office", "Re: Abwesenheitsnotiz: Hi"]
    away += ["Respuesta automática: Hi", "=?utf-8?q?R=C3=A9ponse_automatique=C2=A0:_Hi?="]
    assert [read(f"Subject: {each}") for each in away] == [None] * 5
    assert read("X-Auto-Response-Suppress: All") is None
    assert read("X-Auto-Response-Suppress: DR, OOF", to="group@shop.test")
    assert read("Subject: Out of office chairs?") and read("Subject: Absence: 5 May")
    assert read("Subject: Absence: Hi", "In-Reply-To: <2@a>") is None


def test_a_name_in_the_from_line_says_which_line_is_the_name():
    for signature in ("Kim", "- Kim", "Danke\nKim Lee", "--\nKim A. Lee\nAcme Ltd"):
        assert own_words(f"Ja\n\n{signature}", "Lee, Kim") == "Ja"
    for closing in ("Danke\n", "--\n", "Danke, "):
        assert own_words(f"Ja\n{closing}Teilbetrag", "Kim Lee").endswith("Teilbetrag")


def test_an_unknown_charset_is_noted():
    assert not read("Content-Type: text/plain; charset=unknown-8bit").is_readable


def test_a_body_in_another_encoding_reads_the_same():
    latin = read("Content-Type: text/plain; charset=iso-8859-1", body="Gr\udcfc\udcdfe")
    assert latin.text == read(body="Grüße").text == "Grüße"


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["On 4", "wrote:", "> a", "", "--", "Thanks", "Kim", "PS b", "7"])))
def test_removing_quotes_invents_nothing(lines):
    remaining = iter(lines)
    assert all(line in remaining for line in own_words("\n".join(lines)).splitlines() if line)
