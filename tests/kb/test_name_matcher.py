# ruff: noqa: RUF001
import pickle
import textwrap
import unicodedata
from itertools import pairwise

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.kb.name_matcher import NameMatcher


def find_names(names, text, language="en", ignore_case=False):
    matcher = NameMatcher([(name, name) for name in names.split("|")], language, ignore_case)
    return [
        text[slice(*sentence.get_offsets(mention.start, mention.end))]
        for sentence in matcher.match_sentences(text)
        for mention in sentence.mentions
    ]


def split_text(text, language="en"):
    sentences = NameMatcher((), language).match_sentences(text)
    return [text[slice(*s.get_offsets(0, len(s.tokens)))] for s in sentences]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        ("Henry|Henry V|Tide Corp", "Tide Corp. met Henry V.", ["Tide Corp", "Henry V"]),
        ("Tide Co.", "Tide Co and Tide Co. merged.", ["Tide Co", "Tide Co."]),
        ("St Ives|Mass.|J", "J. Lee left St. Ives for Mass in Mass.", ["St. Ives", "Mass."]),
        ("Ada|Ada’s Inn|O'Dea", "O’Dea owns Ada's Inn.", ["O’Dea", "Ada's Inn"]),
        ("Baden-Baden", "To Baden–Baden!", ["Baden–Baden"]),
        ("Oslo", "Oslo.[12] Oslo[a], Oslo², Oslo\u200b, Oslo(1), \ufeffOslo™", ["Oslo"] * 6),
        ("Oslo", "|Oslo|**Oslo**|`Oslo`|[Oslo](a/Oslo)|<a title='Oslo'>Oslo</a>", ["Oslo"] * 5),
        ("Oslo|R&D", "Os\xadlo&nbsp;has R&amp;D", ["Os\xadlo", "R&amp;D"]),
        ("Zo\u00eb", "Zoe\u0308. Zoe\u0308's", ["Zoe\u0308"] * 2),
        ("New|New_York", "In New\r\nYork, New\n\nYork", ["New\r\nYork", "New"]),
        ("New|New York", "<td>New</td><td>York</td> New <i>York", ["New", "New <i>York"]),
        ("It|The|US", 'It ran. "It did." See The Times, It or the US.', ["It", "US"]),
        ("zinc|Bath", "Zinc, a bath and Acme Zinc.", ["Zinc"]),
        ("-|can|5", "A well-known 5km cannot", []),
        (
            "Selby|Sel|co-orvan",
            "To Sel-\nby, Selby-\nborn co-\norvan.",
            ["Sel-\nby", "Selby", "co-\norvan"],
        ),
        ("Sel", "The ferry docks at Sel-\r\nby today.", []),
        ("Selby", "THE PORT OF SEL-\nBY", ["SEL-\nBY"]),
        (
            "Selby|AB1|CD2",
            "Selby/3rd AB1,CD2 AB1+CD2 Selby.4 -Selby",
            ["Selby", *["AB1", "CD2"] * 2, "Selby", "Selby"],
        ),
        ("K|F#", "K# or K++ or F#/K", ["F#", "K"]),
        ("Selby|Dea", "d'Selby Selby'de O'Dea ☀️Selby🫶", ["Selby"] * 3),
        ("Ada|Lind|Ada Lind", "Crew:\nAda\nLind\nThey left.", ["Ada", "Lind"]),
        ("Roe Ada|Ada Lind", "Edda Roe\r\nAda Lind", ["Ada Lind"]),
        ("Ada Lind", "We met Ada\nLind at the end of a very long and tiring trip.", ["Ada\nLind"]),
        ("orvanin|CAP|cat|Ulm", "ORVANIN, CAP, a cap, CAT. TO ULM", ["ORVANIN", "CAP", "ULM"]),
        (
            "Aydın|Edirne|Αθήνα|ipek",
            "İpek AYDIN, EDİRNE, ΑΘΗΝΑ",
            ["İpek", "AYDIN", "EDİRNE", "ΑΘΗΝΑ"],
        ),
        ("北京|Korva", "他在北京用Korva，不用Korvas。", ["北京", "Korva"]),
        ("コルヴァ|コル|東京", "コルヴァは東京にある。", ["コルヴァ", "東京"]),
        ("상하이|서울", "상하이라는 도시와 서울에서는, 서울대", ["상하이", "서울"]),
        ("กรุงเทพ", "ฉันอยู่กรุงเทพวันนี้", ["กรุงเทพ"]),
        ("بيروت|القاهرة", "وببيروت للقاهرة بَيْروت تبيروت", ["بيروت", "لقاهرة", "بَيْروت"]),
        ("חיפה", "הוא גר בחיפה.", ["חיפה"]),
    ],
)
def test_matcher_finds_names_in_prose(names, text, expected):
    assert find_names(names, text) == expected


def test_matcher_ignores_case_except_in_function_words():
    text = "st. ives, ST. IVES and tide inc. told us. WHO knows who?"
    expected = ["st. ives", "ST. IVES", "tide inc.", "WHO"]
    assert find_names("St. Ives|Tide Inc.|US|WHO", text, ignore_case=True) == expected


def test_matcher_reads_chinese_and_german():
    assert find_names("北京|北京大学|AI", "北京大\n学的AI和MAIL在北京。", "zh") == [
        "北京大\n学",
        "AI",
        "北京",
    ]
    assert split_text("他说：“长3.5米。”对吗？", "zh") == ["他说：“长3.5米。”", "对吗？"]
    assert find_names("Gießen", "GIESSEN, „Gießen“", "de", True) == ["GIESSEN", "Gießen"]
    expected = ["Sie kam z.B. am 3. Mai.", "„Gut.“", "»Nein.«"]
    assert split_text(" ".join(expected), "de") == expected


@pytest.mark.parametrize(
    "sentences",
    [
        ["Results", "The crew of the ship sailed north with Mr.\nLee to\nOslo.", "They won."],
        ["# A heading that is as long as the next line", "The crew sailed to the north."],
        ["Bring these:", "- a rope", "- a map."],
        ["no punctuation here", "and none there", "or anywhere"],
        ["He works at Tide Inc.", "Bob does not.[3]", '"Why?" she asked.'],
    ],
)
def test_matcher_distinguishes_wrapped_lines_from_sentence_ends(sentences):
    assert split_text("\n".join(sentences)) == sentences


@given(st.integers(30, 100))
def test_matcher_is_invariant_to_hard_wrapping(width):
    text = "Ada Quill left New York with Bo Lind and Ed Roe. She met Ada Quill in New York. " * 3
    matcher = NameMatcher([("Ada Quill", "a"), ("New York", "b"), ("York", "c")])
    original, wrapped = (
        [(s.tokens, s.mentions) for s in matcher.match_sentences(variant)]
        for variant in (text, textwrap.fill(text, width))
    )
    assert wrapped == original


@given(st.lists(st.sampled_from([*"ae.!'\"[]|\r\n \t\xad\u0308😀北", "Oslo", "V.", "can't"])))
def test_matcher_offsets_cover_text_exactly(pieces):
    text = "".join(pieces)
    sentences = list(NameMatcher([("Oslo V", "1"), ("Oslo", "2")]).match_sentences(text))
    offsets = [span for sentence in sentences for span in sentence.offsets]
    sources = [unicodedata.normalize("NFC", text[s:e].replace("\xad", "")) for s, e in offsets]
    assert sources == [token for sentence in sentences for token in sentence.tokens]
    assert all(first[1] <= second[0] for first, second in pairwise(offsets))
    covered = "".join(text[start:end] for start, end in offsets)
    assert covered.replace("\xad", "") == "".join(text.split()).replace("\xad", "")


def test_matcher_tokenizes_prose_as_spacy_does():
    text = "Dr. Lee cannot pay $3.50, etc. (to IBM), so I'd e-mail a@b.org: plan B. Done; OK."
    tokens = [token for s in NameMatcher().match_sentences(text) for token in s.tokens]
    assert tokens == [token.text for token in spacy.blank("en")(text)]


def test_matcher_bounds_sentences_and_survives_pickling():
    matcher = pickle.loads(pickle.dumps(NameMatcher([("New York", "1")])))
    text = "=" * 50_000 + " in New York" * 300
    sentences = list(matcher.match_sentences(text))
    assert max(len(sentence.tokens) for sentence in sentences) <= 251
    names = [text[slice(*s.get_offsets(m.start, m.end))] for s in sentences for m in s.mentions]
    assert names == ["New York"] * 300
