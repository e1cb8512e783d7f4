import pytest

from relabel_plugin.text.orthography import restore_spelling

VOCABULARY = ["to", "the", "went", "Peter", "NATO", "Marsh", "To", "marsh", "Went"]


def encode_word(word):
    return [VOCABULARY.index(word)] if word in VOCABULARY else [100, *word.encode()]


@pytest.mark.parametrize(
    ("text", "encode", "expected"),
    [
        (
            "PETER M. MARSH WENT TO THE NATO ZELVAR .",
            encode_word,
            "Peter M. Marsh went to the NATO Zelvar .",
        ),
        ("THE FAMILY MOVED TO OSLO IN 1990 .", None, "The Family moved to Oslo in 1990 ."),
        ("The USA , NATO and the EU met .", encode_word, "The USA , NATO and the EU met ."),
        ("She\ufb03eld has 2 m\u00b2", None, "Sheffield has 2 m\u00b2"),
    ],
)
def test_restore_spelling_expands_ligatures_and_recases_capitals(text, encode, expected):
    assert restore_spelling(text.split(), "en", encode) == expected.split()
