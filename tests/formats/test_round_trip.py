"""A corrected file is compared with one that the test writes from the corrected annotations."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relabel_plugin
from relabel_plugin.formats import mention_documents
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.formats import helpers
from tests.formats.helpers import correct_file, read_facts, read_mentions, write_text

WORDS = ["Ada", "Zoë", "東京", "😀a", "#", '"', "O", "7", "a/b"]
DOCUMENT_FORMATS = ["prodigy", "doccano", "doccano_triples", "label_studio", "brat", "pubtator"]
SCHEMES = ["IIII", "BIIB", "BIES", "BILU", "BMES"]  # begin, inside, end and single


@st.composite
def draw_spans(draw, length):
    """Disjoint (start, end, label) in tokens."""
    spans, start = [], 0
    while start < length:
        end = draw(st.integers(start + 1, min(start + 3, length)))
        if label := draw(st.sampled_from(["PER", "LOC", None])):
            spans.append((start, end, label))
        start = end
    return spans


@st.composite
def draw_sentence(draw):
    """Tokens, their spans, and their corrected spans: the same, retyped, or unrelated."""
    tokens = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6))
    spans = draw(draw_spans(len(tokens)))
    retyped = [(start, end, "ORG") for start, end, _ in spans[:1]] + spans[1:]
    return tokens, spans, draw(st.sampled_from([spans, retyped]) | draw_spans(len(tokens)))


# The first two sentences show the scheme and the columns.
FIXED_SPANS = [(0, 3, "PER"), (4, 5, "LOC")]
FIXED = (["Ada", "von", "Quill", "left", "Oslo"], FIXED_SPANS, FIXED_SPANS)
SENTENCES = st.lists(draw_sentence(), min_size=1, max_size=3).map(lambda s: [FIXED] * 3 + s)


def encode_tags(length, spans, scheme):
    tags = ["O"] * length
    for start, end, label in spans:
        size = end - start
        prefixes = scheme[3] if size == 1 else scheme[0] + scheme[1] * (size - 2) + scheme[2]
        if scheme == "IIII" and start and tags[start - 1][2:] == label:
            prefixes = "B" + prefixes[1:]
        tags[start:end] = [f"{prefix}-{label}" for prefix in prefixes]
    return tags


def to_characters(tokens, spans):
    return [(len(" ".join([*tokens[:s], ""])), len(" ".join(tokens[:e])), x) for s, e, x in spans]


def set_mentions(span_lists):
    def correct_records(records):
        for record, spans in zip(records, span_lists, strict=True):
            record["mentions"] = [{"start": s, "end": e, "labels": [x]} for s, e, x in spans]

    return correct_records


def list_mentions(sentences, version):
    return sorted((" ".join(s[0][a:b]), x) for s in sentences for a, b, x in s[version])


def read_content(path):
    return {p.name: p.read_bytes() for p in path.iterdir()} if path.is_dir() else path.read_bytes()


@settings(max_examples=40)
@given(
    sentences=SENTENCES,
    scheme=st.sampled_from(SCHEMES),
    row=st.sampled_from(["{1} {2}", "{1}\t{2}", "{1}  NN B-NP {2}", "{0}\t{1}\t{2}\t-\tann"]),
    prefix=st.sampled_from(["", "\ufeff", "-DOCSTART- -X- O O\n\n", "# sent_id = 1\n"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_corrected_column_file_equals_file_written_with_corrections(
    tmp_path_factory, sentences, scheme, row, prefix, ending
):
    def encode(version):
        blocks = []
        for sentence in sentences:
            pairs = zip(
                sentence[0], encode_tags(len(sentence[0]), sentence[version], scheme), strict=True
            )
            blocks.append("\n".join(row.format(i, *pair) for i, pair in enumerate(pairs, 1)))
        return (prefix + "\n\n".join(blocks)).replace("\n", ending)

    directory = tmp_path_factory.mktemp("conll")
    path, output = write_text(directory / "in", encode(1)), directory / "out"
    assert sorted(read_mentions(path)) == list_mentions(sentences, 1)
    assert correct_file(TypingParser(), path, output, set_mentions(s[2] for s in sentences)) == {}
    assert output.read_bytes() == encode(2).encode()


@pytest.mark.parametrize("name", DOCUMENT_FORMATS)
@settings(max_examples=12)
@given(sentences=SENTENCES)
def test_corrected_documents_differ_only_where_corrected(tmp_path_factory, name, sentences):
    def write(version, subset):
        documents = [(" ".join(s[0]), to_characters(s[0], s[version])) for s in subset]
        return helpers.write_documents(tmp_path_factory.mktemp(name), name, documents)

    def correct(subset):
        path = write(1, subset)
        corrected = set_mentions(to_characters(s[0], s[2]) for s in subset)
        assert correct_file(TypingParser(), path, path.with_name("out"), corrected) == {}
        return path.with_name("out")

    sentences = sentences[2:]
    assert sorted(read_mentions(correct(sentences))) == list_mentions(sentences, 2)
    # A new mention gets a new id, so bytes are compared where the spans are the same.
    retyped = [s for s in sentences if [x[:2] for x in s[1]] == [x[:2] for x in s[2]]]
    assert read_content(correct(retyped)) == read_content(write(2, retyped))


@settings(max_examples=12)
@given(sentences=SENTENCES)
def test_corrected_docbin_keeps_other_annotations(tmp_path_factory, sentences):
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    def make_doc(tokens, spans):
        doc = Doc(Vocab(), ["\n", *tokens], tags=["_SP"] + ["NN"] * len(tokens))
        doc.ents = [Span(doc, start + 1, end + 1, label) for start, end, label in spans]
        doc.cats, doc.user_data = {"news": 1.0}, {"page": 3}
        return doc

    directory = tmp_path_factory.mktemp("docbin")
    docs = [make_doc(tokens, spans) for tokens, spans, _ in sentences]
    DocBin(docs=docs, store_user_data=True).to_disk(path := directory / "in.spacy")
    correct_file(TypingParser(), path, directory / "out", set_mentions(s[2] for s in sentences))
    actual = DocBin().from_disk(directory / "out").get_docs(Vocab())
    expected = [make_doc(tokens, spans) for tokens, _, spans in sentences]
    assert [(d.to_json(), d.user_data) for d in actual] == [
        (d.to_json(), d.user_data) for d in expected
    ]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@settings(max_examples=8)
@given(sentences=SENTENCES)
def test_corrected_dataset_has_integer_tags(tmp_path_factory, suffix, sentences):
    import pyarrow.parquet

    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]
    info = {"features": {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}}}}

    def make_rows(version):
        tag_lists = (encode_tags(len(s[0]), s[version], "BIIB") for s in sentences)
        pairs = zip(sentences, tag_lists, strict=True)
        return [
            {"tokens": s[0], "ner_tags": list(map(names.index, t)), "id": "7"} for s, t in pairs
        ]

    directory = tmp_path_factory.mktemp("dataset")
    path, output = directory / f"in{suffix}", directory / f"out{suffix}"
    if suffix == ".parquet":
        metadata = {"huggingface": json.dumps({"info": info})}
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(make_rows(1), metadata=metadata), path
        )
    else:
        write_text(path, "\n".join(map(json.dumps, make_rows(1))))
        write_text(directory / "dataset_info.json", json.dumps(info))
    correct_file(TypingParser(), path, output, set_mentions(s[2] for s in sentences))
    assert sorted(read_mentions(output)) == list_mentions(sentences, 2)
    if suffix == ".parquet":
        assert pyarrow.parquet.read_table(output).to_pylist() == make_rows(2)
    else:
        assert output.read_text() == "\n".join(map(json.dumps, make_rows(2)))


@settings(max_examples=30)
@given(
    sentences=SENTENCES,
    names=st.lists(
        st.sampled_from(TypingParser.FORMATS.list_writable_names()), min_size=2, max_size=2
    ),
)
def test_chain_of_conversions_keeps_mentions(tmp_path_factory, sentences, names):
    directory = tmp_path_factory.mktemp("chain")
    records = [{"tokens": sentence[0]} for sentence in sentences]
    set_mentions(s[1] for s in sentences)(records)
    path = write_text(directory / "in", "\n".join(map(json.dumps, records)))
    for index, name in enumerate(names):
        path = relabel_plugin.convert("typing", path, to=name, output=directory / str(index)).output
    versions = read_mentions(path), list_mentions(sentences, 1)  # a text may be tokenized anew
    actual, expected = (sorted((n.replace(" ", ""), x) for n, x in v) for v in versions)
    assert actual == expected


@pytest.mark.parametrize("name", DOCUMENT_FORMATS)
def test_long_document_is_split_and_corrected_at_its_own_offsets(tmp_path, monkeypatch, name):
    monkeypatch.setattr(mention_documents, "MAX_RECORD_LENGTH", 20)
    text = "😀 Ada left . " + "Then St. Olaf came . " + "and went " * 4 + "Oslo"
    spans = [(text.index(x), text.index(x) + len(x), "A") for x in ("Oslo", "Ada", "St. Olaf")]
    path = helpers.write_documents(tmp_path, name, [(text, spans)])
    records = list(TypingParser().read_records(path))
    assert [text[r["offset"] :][: len(r["text"])] for r in records] == [r["text"] for r in records]
    assert ("".join(r["text"] for r in records), len(records)) == (text, 5)

    def correct_records(records):
        records[-1]["mentions"][0]["labels"] = ["B"]
        records[1]["mentions"][0]["start"] = 0

    correct_file(TypingParser(), path, tmp_path / "out", correct_records)
    assert read_mentions(tmp_path / "out") == [("Ada", "A"), ("Then St. Olaf", "A"), ("Oslo", "B")]


@pytest.mark.parametrize("name", ["prodigy", "doccano", "label_studio", "brat", "pubtator"])
def test_relations_are_retyped_removed_and_added(tmp_path, name):
    text = "Ada met Bo . Oslo is far ."
    spans = [(0, 3, "PER"), (8, 10, "PER"), (13, 17, "LOC")]
    path = helpers.write_documents(tmp_path, name, [(text, spans, [(0, 1, "met"), (1, 2, "in")])])
    distant = [("Ada", "NA", "Oslo"), ("Oslo", "NA", "Ada"), ("Oslo", "NA", "Bo")]
    distant = distant if name == "pubtator" else []  # it annotates the whole document
    expected = [("Ada", "met", "Bo"), ("Bo", "in", "Oslo"), ("Bo", "NA", "Ada")]
    assert read_facts(path) == expected + distant
    correct_file(RelationParser(), path, tmp_path / "same", lambda records: None)
    assert read_content(tmp_path / "same") == read_content(path)

    def correct_records(records):
        for record, label in zip(records[:3], ["NA", "from", "knows"], strict=True):
            record["relation"] = label

    assert correct_file(RelationParser(), path, tmp_path / "out", correct_records) == {}
    expected = [("Bo", "from", "Oslo"), ("Bo", "knows", "Ada"), ("Ada", "NA", "Bo")]
    assert read_facts(tmp_path / "out") == expected + distant
    assert read_mentions(tmp_path / "out") == read_mentions(path)


@pytest.mark.parametrize("name", ["prodigy", "doccano", "label_studio", "brat"])
def test_removed_mention_takes_only_its_own_relations(tmp_path, name):
    spans = [(0, 3, "PER"), (8, 10, "PER"), (14, 18, "LOC")]
    document = ("Ada met Bo in Oslo", spans, [(0, 1, "met"), (1, 2, "in")])
    path = helpers.write_documents(tmp_path, name, [document])
    losses = correct_file(TypingParser(), path, tmp_path / "out", lambda r: r[0]["mentions"].pop(0))
    assert losses == {"relations of removed mentions": 1}
    assert read_facts(tmp_path / "out") == [("Bo", "in", "Oslo"), ("Oslo", "NA", "Bo")]
