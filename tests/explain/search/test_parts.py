import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clerkwork.explain.search.parts import TextParts

TEXT = st.text() | st.text('ab .!\n\r\t"\\n,{[é。')
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
)


def cut(text):
    return [(text[part.start : part.end], part.field) for part in TextParts(text).parts]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n"])
def test_prose_is_cut_into_sentences_and_lines(end):
    text = (
        f'Ask Dr. Lee, e.g. about 3.5 kg. She said "go on." Is it so?{end}1. Pay now{end}- or never'
    )
    assert [words for words, _ in cut(text)] == [
        "Ask Dr. Lee, e.g. about 3.5 kg.",
        'She said "go on."',
        "Is it so?",
        "1. Pay now",
        "- or never",
    ]


def test_one_word_is_a_part_if_it_is_a_sentence_or_an_item_but_not_if_it_is_a_label():
    text = "Hello. Approve! Rule 7. Note:\nPay now\n- apples\n- pears\n# Terms\nNone apply"
    assert [words for words, _ in cut(text)] == [
        *("Hello.", "Approve!", "Rule 7.", "Note:\nPay now"),
        *("- apples", "- pears", "# Terms\nNone apply"),
    ]


def test_json_is_cut_into_fields_and_their_sentences():
    text = '{"id": 7, "notes": [{"text": "Be kind.\\nPay all. See C:\\\\new too"}], "x": {}}\nAnd more.'
    assert cut(text) == [
        ('"id": 7', "id"),
        ("Be kind.\\n", "notes[0].text"),
        ("Pay all.", "notes[0].text"),
        ("See C:\\\\new too", "notes[0].text"),
        ('"x": {}', "x"),
        ("And more.", ""),
    ]
    assert (
        TextParts(text).without({0, 2, 4, 5})
        == '{ "notes": [{"text": "Be kind.\\nSee C:\\\\new too"}]}'
    )


@given(JSON, st.sampled_from([None, 1]), st.booleans(), st.sets(st.integers(0, 12)))
def test_json_stays_valid_whatever_is_left_out(value, indent, ascii_only, hidden):
    text = json.dumps([value], indent=indent, ensure_ascii=ascii_only)
    parts = TextParts(text)
    assert parts.without(()) == text
    assert isinstance(json.loads(parts.without(hidden) or "[]"), list)
    assert parts.without(range(len(parts.parts))) == ""


@given(TEXT)
def test_the_parts_of_any_text_are_in_order_and_lose_nothing(text):
    parts = TextParts(text)
    edges = [edge for part in parts.parts for edge in part[:2]]
    assert edges == sorted(edges)
    assert parts.without(()).rstrip() == text.rstrip()


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting_is_one_part(depth):
    assert len(TextParts("[" * depth + "1" + "]" * depth).parts) == 1
