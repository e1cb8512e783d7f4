import bz2
import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io import files
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.helpers import make_relation_record, make_typing_record

RECORDS = [
    make_typing_record("東京 は 大きい", 0, 1, "/地名"),
    make_typing_record('Zoë said " hi "', 0, 1, "/person"),
]

LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]

CLEAN = ("\n".join(LINES) + "\n").encode()

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["a", "a b", "", 0, 1, 2]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        b"\n \n" + CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.rstrip(),
        gzip.compress(CLEAN, mtime=0),
        bz2.compress(CLEAN),
        lzma.compress(CLEAN),
        json.dumps(RECORDS).encode(),
        json.dumps(RECORDS, indent=2).encode(),
    ],
    ids="bom crlf blank unended gzip bzip2 xz array indented".split(),
)
def test_parser_accepts_encoding_and_compression_variants(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    assert list(TypingParser().read_records(tmp_path / "f")) == RECORDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "f: the file is empty"),
        (CLEAN.decode().encode("utf-16"), "f: the file is not UTF-8"),
        (gzip.compress(CLEAN * 99, mtime=0)[:-20], "f: the compressed file is"),
        (gzip.compress(CLEAN * 99, mtime=0)[:30] + b"\xff" * 200, "f: the compressed file is"),
        (CLEAN + b'{"tokens": [\n', "f:3: not a JSON object"),
        (CLEAN + b'{"tokens": ["a"]}\n', "f:3: .*missing required field `mentions`"),
        (CLEAN + b'{"tokens": "a b", "mentions": []}\n', "f:3: Expected `array.* at `tokens`"),
        (
            json.dumps(make_relation_record("A B", "A", "B", "r")).encode(),
            "f:1: this is a relations file",
        ),
        (b"just some words\n", "f:1: expected JSON lines"),
    ],
    ids="empty utf16 cut damaged json key type task prose".split(),
)
def test_parser_error_names_line_and_cause(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=message):
        TypingParser().read_corpus(tmp_path / "f")


def test_parser_rejects_other_task_and_missing_file(tmp_path):
    (tmp_path / "f").write_bytes(CLEAN)
    with pytest.raises(InputError, match="this is an entity typing file"):
        RelationParser().read_corpus(tmp_path / "f")
    with pytest.raises(InputError, match="missing: No such file"):
        RelationParser().read_corpus(tmp_path / "missing")


def test_parser_enforces_limits(tmp_path, monkeypatch):
    path = tmp_path / "f"
    path.write_text(json.dumps(make_typing_record("a " * 100_001, 0, 1, "x")))
    with pytest.raises(InputError, match="f:1: the sentence has more than 100,000 tokens"):
        TypingParser().read_corpus(path)
    path.write_text(
        "\n".join(json.dumps(make_typing_record("a", 0, 1, f"t{n}")) for n in range(6000))
    )
    with pytest.raises(InputError, match="f:5001: the file has more than 5,000 different labels"):
        TypingParser().read_corpus(path)
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 20)
    with pytest.raises(InputError, match="f:1: the line is longer than 20 characters"):
        TypingParser().read_corpus(path)


@pytest.mark.parametrize("parser", [TypingParser(), RelationParser()])
@given(data=st.data())
def test_builder_stores_skips_or_rejects_any_value(parser, data):
    record = make_relation_record("a b", "a", "b", "r") | make_typing_record(
        "a b", 0, 1, "x", id=1, name="a"
    )
    owner = data.draw(st.sampled_from([record, record["h"], record["mentions"][0]]))
    owner[data.draw(st.sampled_from(sorted(owner)))] = data.draw(JSON)
    builder = parser.make_builder()
    try:
        builder.add_record(1, record)
    except MalformedRecordError:
        return
    corpus = builder.build()
    rows = len(record["mentions"]) if isinstance(parser, TypingParser) else 1
    assert corpus.skipped_rows.retained_count + len(corpus.skipped_rows) == rows
