"""Model-written sentences, on Wednesday 6 January 2027 in Berlin.

Brackets mark each expression, with `!` for sure, `~` for spoken or `?` for neither, then `#` if it
is not free-standing, and then its readings.
"""

import re
from datetime import UTC, datetime

import pytest

import clerkwork as cw
from clerkwork.errors import UsageError
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import expressions_in, is_converted
from clerkwork.forms.parsing.replies import Ambiguous, Unusable, read_value

NOW = datetime(2027, 1, 6, 10, tzinfo=UTC).timestamp()
BERLIN = Locale(timezone="Europe/Berlin", now=NOW)
TEXT, NUMBER, WHOLE = ({"type": name} for name in ("string", "number", "integer"))
DATE, CLOCK, ZONED, MOMENT, SPAN = (
    TEXT | {"format": name} for name in ("date", "time-local", "time", "date-time", "duration")
)
SEATS, AMOUNT = WHOLE | {"title": "number_of_seats"}, NUMBER | {"title": "amount"}
EUROS, KILOS = NUMBER | {"description": "Price in EUR"}, NUMBER | {"title": "weight_kg"}
SENTENCES = [
    (
        SEATS,
        """just the [two !2] of us | [a couple ~2] of seats | [a few ?] | that [one ?#1]
        one way for [two !2] | about [3 ?3]
        [2 ?2] or [3 ?3] | between [2 ?2] and [4 ?4] | [2 ?2] seats more | not [3 ?3], [4 !4]
        me and [3 ?3] friends | at least [3 ?3] | table for [2 !2] at [7 ?#7]pm | [half a dozen !6]
        March [5 ?#5] [3 !3] people | [two ?#2] [fifty ?#50] | [2.5 ?] | [$20 ?#] | [2 !2] may be enough
        [3 lakh !300000] | [1.5k !1500] | [ten !10] | [once ?11] | ich bin hier | wir sind [zu viert ~4]
        für [3 !3] Personen um [19 ?#19] Uhr | a las [8 ?#8] para [4 !4] | [soixante et onze !71] places""",
    ),
    (
        AMOUNT,
        """Send [450 !450]. | [450 !450] to [12 ?#12] Main Street | order #[4500 ?#4500] | A-[450 ?#450]
        [450 ?#450]A | PO [4500 ?#4500] | call [555 ?#555]-[0134 ?#134] | DE[89 ?#89] [3704 ?#3704]
        since [2019 ?#2019] | [20% ?#20] of [500 ?500] | [$2M !2000000] | [2m ?2000000] | [-$20 !-20]
        [two hundred and fifty dollars !250] | [twenty dollars and fifty cents !20.5] | [2.499 ?2.499,2499]
        about [half ?0.5] | [500 ?500] minus [20 ?20] | [5 pounds ?5] | send [2 100 dollar ?2100] bills
        [a dollar fifty !1.5] | I'd like [5 mil !5000000] | [2 billion ?2000000000000,2000000000]
        Überweise [450 !450] an Anna | Hauptstraße [12 ?#12] | [1,5 Mio. Euro !1500000] | [20,- € !20]
        [veinte euros !20] | calle Mayor [12 ?#12] | [dos millones y medio !2500000]
        [mille deux cents !1200] | [12 ?#12] rue de la Paix | [1 250,50 € !1250.5]""",
    ),
    (EUROS, "[$20 ?#] | [20€ !20] | [20 zloty ?#] | [20 CAD ?#] | [50 cents !0.5] | [20 kg ?#]"),
    (
        KILOS,
        """[5 lb ?#] | [500 g ?#] | [5kg !5] | [a kilo and a half !1.5] | [5 ?5] bushels
        [2 kg ?2] [500 ?500] | [ein halbes Kilo !0.5] | [medio kilo !0.5]""",
    ),
    (NUMBER | {"title": "weight"}, "[10 kg !10] by air | [10 lb ?#10] by air | [$10 ?#]"),
    (NUMBER, "[12 kg ~12] of it | [12m3 ~12] | [12% ?#12] of it | [Twenty dollars !20] back on it"),
    (NUMBER | {"title": "volume_m3"}, "[12m3 !12] | [12 m³ !12] | [12 m2 ?#]"),
    (NUMBER | {"description": "Refund, paid within 30 days"}, "[$20 !20] please"),
    (SEATS, "ring me on [03012345678 ?#3012345678]"),
    (WHOLE | {"title": "year"}, "a song from [2018 !2018] | from the year '[16 ?16]"),
    (WHOLE | {"title": "order"}, "It is order [4500 !4500]"),
    (
        DATE,
        """[Friday !01-08] | [next Friday ~01-08,01-15] | [Wednesday ~01-06,01-13]
        [Friday next week !01-15] | [the second ?#02-02] one | [end of the month ?01-31]
        [day after tomorrow !01-08] | [the 11th of this month !01-11] | [on the 5th ~02-05] at 7
        [Friday ?01-08] after next | [the Friday ?01-08] before [Christmas ?] | [Friday the 13th ?01-13]
        [2nd Tuesday of March 2027 !03-09] | [March 3 !03-03] to [March 9 !03-09] | [March 3 ?#03-03]-9
        from [Monday !01-11] to [Friday ~01-08,01-15] | in March, [the 10th ~01-10,03-10] | [Jan 6 !01-06]
        [Friday !01-08] not [Saturday ?01-09] | [Friday ?01-08] doesn't work | I sat in the sun
        [31 February ?] | [Feb 29 !2028-02-29] | for 3 days from [Friday !01-08] | in 2 business days
        I paid [on December 20 ~12-20,2026-12-20] | next year, [March 5 ?03-05] | [03/04/2027 ?04-03,03-04]
        [am Freitag !01-08] nach Berlin | Guten Morgen, [am 5. März !03-05] | [heute Morgen !01-06]
        vom [3. ~03-03] bis [9. März !03-09] | [mañana !01-07] por la mañana | a las 5
        [hace dos días !01-04] | [March 9th !03-09] after 5 pm | [next Friday, the 15th !01-15]
        [1st of March !03-01] 2 rooms | up to [the 9th of March !03-09]
        [el viernes de la semana que viene !01-15] | [le 1er mai !05-01] | [dans 15 jours ~01-20,01-21]""",
    ),
    (DATE | {"title": "date_of_birth"}, "[5 March ?2026-03-05,03-05] | [5 March 1980 !1980-03-05]"),
    (
        CLOCK,
        """[1:15 in the afternoon !13:15] | [quarter past 4 in the evening !16:15] | [evening 6:30 !18:30]
        [at 7 ~07:00,19:00] | dinner [at 7:30 ~07:30,19:30] | [seven oh five am !07:05] | [12:30 am !00:30]
        [quarter to 1 in the afternoon !12:45] | [12 in the morning ~00:00,12:00] | [2 at night !02:00]
        [5 to 6 pm ?17:55] | [14:00 ?#14:00]-[16:00 ?#16:00] | after [5pm ?17:00] | [5pm ?17:00] Berlin time
        [at 7 tomorrow evening !19:00] | [in 2 hours !13:00] | [15:00 in the morning ?15:00] | [17:00 UTC ?]
        [halb acht abends !19:30] | [um 7 ~07:00,19:00] am Freitag | [7:30 ~07:30,19:30] morgen Abend
        [a las ocho menos cuarto de la mañana !07:45] | [à 19h30 !19:30] | [midi et demi !12:30]""",
    ),
    (
        MOMENT,
        """[tomorrow at 5pm !01-07T17:00+01:00] | [tonight at 8 !01-06T20:00+01:00]
        [5 July 2027 14:30 !07-05T14:30+02:00] | [tomorrow ?01-07T00:00+01:00]
        [28 March 2027 02:30 ?03-28T02:30+01:00,03-28T02:30+02:00] | [demain à 15h !01-07T15:00+01:00]
        [Friday at midnight ~01-09T00:00+01:00,01-08T00:00+01:00]""",
    ),
    (
        SPAN,
        """[half an hour !PT30M] | [an hour and a half !PT1H30M] | [1h30 !PT1H30M] | [6M ?PT6M] | [1 month ?]
        [an hour ?PT1H] or two | less than [an hour ?PT1H] | [1.500 s ?PT25M] | [eine Viertelstunde !PT15M]
        [hora y media !PT1H30M] | [trois quarts d'heure !PT45M]""",
    ),
]


def marked(line, schema):
    for each in reversed(expressions_in(line, schema, BERLIN)):
        values = ",".join(re.sub(r"^2027-|(?<=:\d\d):00", "", str(v)) for v, _ in each.readings)
        mark = ("!" if each.sure else "~" if each.spoken else "?") + "#" * (not each.free_standing)
        line = (
            f"{line[: each.start]}[{line[each.start : each.end]} {mark}{values}]{line[each.end :]}"
        )
    return line


@pytest.mark.parametrize(
    ("schema", "expected"),
    [(schema, each) for schema, text in SENTENCES for each in re.split(r" \| |\n +", text)],
)
def test_the_expressions_of_a_sentence(schema, expected):
    assert marked(re.sub(r"\[([^\]]*) [!~?][^ \]]*\]", r"\1", expected), schema) == expected


def outcome(schema, text, locale=BERLIN):
    """The value, or a tuple of those that are asked about, or None for a reply that is refused."""
    try:
        return read_value(schema, text, locale)
    except Ambiguous as doubt:
        return tuple(value for value, _ in doubt.readings)
    except Unusable:
        return None


@pytest.mark.parametrize(
    ("language", "figure", "day"),
    [
        (None, (2.499, 2499), ("2027-04-03", "2027-03-04")),
        ("xx", (2.499, 2499), ("2027-04-03", "2027-03-04")),
        ("en", 2.499, ("2027-04-03", "2027-03-04")),
        ("en-US", 2.499, "2027-03-04"),
        ("en-GB", 2.499, "2027-04-03"),
        ("de", 2499, "2027-04-03"),
        ("es-MX", 2.499, "2027-04-03"),
    ],
)
def test_only_a_given_language_settles_figures(language, figure, day):
    locale = Locale(language, guessed="de")
    assert (outcome(NUMBER, "2.499", locale), outcome(DATE, "03/04/2027", locale)) == (figure, day)


def test_what_is_relative_goes_by_the_timezone():
    assert outcome(DATE, "tomorrow", Locale(now=NOW)) == ("2027-01-07",)
    assert outcome(DATE, "tomorrow", Locale(timezone="Pacific/Kiritimati", now=NOW)) == "2027-01-08"
    assert outcome(DATE, "5 March", Locale(now=NOW)) == "2027-03-05"
    assert outcome(DATE, "5 Jan", Locale(now=NOW)) == ("2028-01-05",)
    assert outcome(ZONED, "14:30", Locale(now=NOW)) == ("14:30:00+00:00",)
    assert outcome(ZONED, "14:30") == "14:30:00+01:00"


TEXTS, WHOLES, DATES = ({"type": "array", "items": each} for each in (TEXT, WHOLE, DATE))
STAYS, COUNTRIES = {"enum": ["1 day", "3 days", "7 days"]}, {"enum": ["NO", "SE", "DK"]}
NUMBERS = {"type": "array", "items": NUMBER}
REPLIES = [
    (STAYS, {"3": ("3 days", "7 days"), "1": "1 day", "7": ("7 days",), "4": None}),
    (COUNTRIES, {"no thanks": None, "no": ("NO",), "NO": "NO", "se": "SE", "der zweite": "SE"}),
    (NUMBER, {"null": None, "- 5": (-5, 5), "minus five": -5, "5 %": None, "(5)": None}),
    (SEATS, {"3 seats, please": 3, "3 tables": None}),
    (DATE, {"after 5 Jan 2027": None, "01121012": None, "5 Jan 2027 14:30": "2027-01-05"}),
    (DATE, {"Donnerstag 03/04/2027": "2027-03-04", "5 gennaio 2027": None}),
    (ZONED, {"14:00-16:00": None, "9:00-10:00": None, "22:00-06:00": ("22:00:00-06:00",)}),
    (CLOCK, {"10:30": "10:30:00", "09:30": "09:30:00", "2:30": ("02:30:00", "14:30:00")}),
    (MOMENT, {"5 Jan 2027 9:00-10:00": None}),
    (WHOLES, {"101,102, 103": ([101, 102, 103], [101102, 103]), "1,500,2,000": None}),
    (WHOLES, {"* 5\n* 7": [5, 7], "-5\n-7": [-5, -7], "1. 5\n2. 7": [5, 7]}),
    (WHOLES, {"1, 2 and 3": [1, 2, 3], "- 5\n- 7": ([5, 7], [-5, -7]), "- 5\n- -7": [5, -7]}),
    (WHOLES, {"12\n3. 50": ([12, 50],), "10\n\u2013 3": ([10, 3], [10, -3])}),
    (NUMBERS, {"12.50\n3. 50\n7.25": ([12.5, 50, 7.25], [12.5, 3.5, 7.25])}),
    (NUMBERS, {"-5\n- 3\n1. 5": ([-5, 3, 5], [-5, -3, 1.5]), "1. 2.5\n2. 4.5": [2.5, 4.5]}),
    (NUMBERS, {"1. 5\n2. 7": ([5, 7], [1.5, 2.7]), "1) 5\n2) 7": [5, 7]}),
    (TEXTS, {"Ann, Bob, and Cy": ["Ann", "Bob", "Cy"], "- milk\n- eggs": ["milk", "eggs"]}),
    (TEXTS, {"fish and chips": (["fish", "chips"], ["fish and chips"]), '"a" and "b"': ["a", "b"]}),
    (DATES, {"3 May, 4 May 2029": (["2027-05-03", "2029-05-04"],)}),
    (DATES, {"1. Mai 2027\n2. Mai 2027": ["2027-05-01", "2027-05-02"]}),
]


@pytest.mark.parametrize(
    ("schema", "reply", "expected"), [(s, r, e) for s, cases in REPLIES for r, e in cases.items()]
)
def test_a_whole_reply(schema, reply, expected):
    assert outcome(schema, reply) == expected


def test_which_schemas_are_converted():
    either = {"anyOf": [DATE, {"type": "null"}]}
    assert all(map(is_converted, [WHOLE, SPAN, either, {"type": ["number", "null"]}]))
    assert not any(map(is_converted, [TEXT, {}, STAYS, WHOLES, {"anyOf": [WHOLE, TEXT]}]))


def test_a_line_past_the_limits_gives_nothing():
    assert len(expressions_in("3 seats, " * 500, SEATS)) == 500
    assert expressions_in("3 seats, " * 501, SEATS) == expressions_in("two " * 5001, SEATS) == []


def test_a_language_with_no_catalogue_has_its_months_and_number_words():
    assert outcome(DATE, "5 gennaio 2027", Locale("it")) == "2027-01-05"
    assert outcome(WHOLE, "duecento", Locale("it")) == 200


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ('[month]\njan = "januari"', "`jan` is no key of `month`"),
        ('[daypart]\nevening = "avond"', "such as 12-20"),
        ('[settings]\nclock_24 = "yes"', "true or false"),
    ],
)
def test_a_catalogue_that_the_grammar_cannot_use_is_refused(tmp_path, entries, complaint):
    (tmp_path / "values.toml").write_text(entries)
    with pytest.raises(UsageError, match=complaint):
        cw.add_language("nl", tmp_path)
