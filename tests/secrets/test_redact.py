import pytest

from clerkwork.secrets.redact import redact_text, redact_value


def test_the_keys_of_a_result_are_redacted_and_stay_apart():
    result = {"cards": {"4111": 1, "4222": 2}}
    assert redact_value(result, lambda text: "CARD" if len(text) == 4 else text) == {
        "cards": {"CARD": 1, "CARD (2)": 2}
    }


@pytest.mark.parametrize(
    ("word", "kept"), [("sk-" + "a" * 48, False), ("sk-learn-is-a-library-for-python", True)]
)
def test_a_key_of_letters_alone_is_masked_and_a_slug_is_not(word, kept):
    assert (word in redact_text(f"Use {word} please")) is kept
