import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.kb.name_matcher import NameMatcher
from relabel_plugin.text.document import Document
from relabel_plugin.text.segmentation import iter_sentences
from relabel_plugin.text.spans import tokenize_text

SENTENCES = [
    "Korva hires approx. 40 people, incl. Ada Quill.",
    "Bo Lind Sr. works there (see Fig. 3 and Suppl. Tab. S2).",
    "As Roe et al. (2004) and Holt et al. note, it is No. 1 in Vol. II.",
    "Its mgmt. left on Sept. 4 for the Univ. of Selby, e.g. The Hall.",
    "We blocked factor H.",
    "Orvanin was not measured.",
    "They take vitamin D.",
    "Capt. J. R. Lee met Martin L. Roe there.",
    "It flooded Selby.3,4",
    "Nobody said no.",
    "Ada ate a fig.",
    "Korva rose in Fenwick.",
    "mRNA levels fell.",
    "Col. Roe left the U.S. Department of Tides . . . for good.",
    "Each weighs 5 g.",
    "Roe agreed.",
    "It rained.",
    "40 people left.",
]


def split_text(text, language="en"):
    return [text[offsets[0][0] : offsets[-1][1]] for _, offsets in iter_sentences(text, language)]


def list_tokens(text, language="en"):
    return [token for tokens, _ in iter_sentences(text, language) for token in tokens]


def test_splitter_distinguishes_abbreviations_from_sentence_ends():
    assert split_text(" ".join(SENTENCES)) == SENTENCES


@given(st.integers(45, 100))
def test_splitter_is_invariant_to_hard_wrapping(width):
    sentences = SENTENCES[:3] + SENTENCES[4:7]
    text = textwrap.fill(" ".join(sentences), width)
    assert [" ".join(sentence.split()) for sentence in split_text(text)] == sentences


def test_splitter_splits_uncased_text():
    sentences = ["we left at approx. noon.", "the ship sank.", "it was old."]
    assert split_text(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AB1,CD2/3rd Selby.12", "AB1 , CD2 / 3rd Selby . 12"),
        (
            "1,200.5 2,4-D 12:30 1/2 a@b.org b.org/a,b",
            "1,200.5 2,4 - D 12:30 1/2 a@b.org b.org/a,b",
        ),
        ("K++/K#/K", "K++ / K# / K"),
        ("❤️Selby🫶🏽 1️⃣Selby", "❤️ Selby 🫶🏽 1️⃣ Selby"),
        ("har- \r\n  bour har\xad\nbour Selby-\nbased", "harbour harbour Selby - based"),
        ("コルヴァは東京でKorva3.5を売る。", "コルヴァ は 東 京 で Korva3.5 を 売 る 。"),
        ("서울에서는 Korva를 판다.", "서울 에 서 는 Korva 를 판다 ."),
    ],
)
def test_tokenizer_gives_expected_tokens(text, expected):
    assert list_tokens(text) == expected.split()


@pytest.mark.parametrize("language", ["ja", "ko", "th", "vi"])
def test_tokenizer_needs_no_word_segmenter(language):
    assert list_tokens("Korva는 東京", language) == ["Korva", "는", "東", "京"]


PIECES = [*"aB1.,/#'\n \xad\u0308東는❤", "har-\nbour", "<b>", "&amp;", "Dr. ", "Selby", ". It "]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_readers_alignment_and_prediction_agree(text):
    sentences = list(iter_sentences(text, "en"))
    assert [(s.tokens, s.offsets) for s in NameMatcher().match_sentences(text)] == sentences
    assert tokenize_text(text, ())[0] == [token for tokens, _ in sentences for token in tokens]
    starts = Document("a", text, {"language": "en"}).find_sentence_starts()
    assert starts[1:] == [offsets[0][0] for _, offsets in sentences[1:]]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join), st.data())
def test_token_span_of_marked_up_text_keeps_its_characters(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    if text[start:end].strip():
        tokens, [(first, last)] = tokenize_text(text, [(start, end)])
        covered = text[tokens.offsets[first][0] : tokens.offsets[last - 1][1]]
        assert covered.replace("\xad", "").strip() == text[start:end].replace("\xad", "").strip()
