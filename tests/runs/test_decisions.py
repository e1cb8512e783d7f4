import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.mentions import MentionCorpusBuilder
from relabel_plugin.errors import InputError
from relabel_plugin.runs.decisions import (
    make_review_record,
    read_decisions,
    report_unmatched_lines,
)
from relabel_plugin.runs.review_file import Decision, append_review_records
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder
from tests.helpers import make_relation_record, make_typing_record, write_jsonl

MENTIONS = [make_typing_record("x", 0, 1, "a", "b", id="m"), make_typing_record("y", 0, 1, "/c/d")]


def build_corpus(records):
    builder = MentionCorpusBuilder() if "mentions" in records[0] else BagCorpusBuilder()
    for record in records:
        builder.add_record(1, record)
    return builder.build()


def read_labels(tmp_path, *reviews, records=MENTIONS):
    paths = [write_jsonl(tmp_path / f"r{index}", lines) for index, lines in enumerate(reviews)]
    return read_decisions(build_corpus(records), paths).labels


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ({"label": " a "}, {0: "a"}),
        ({"label": "a", "given": ["a", "b"], "suggested_label": "/c"}, {}),
        ({"label": "a", "given": ["a", "b"], "verified": True}, {0: "a"}),
        ({"label": "/c", "given": ["a", "b"]}, {0: "/c"}),
        ({"label": "/c", "verified": False}, {}),
        ({"label": "z", "new_label": True}, {0: "z"}),
    ],
)
def test_read_decisions_uses_only_lines_with_decision(tmp_path, line, expected):
    assert read_labels(tmp_path, [{"id": "m"} | line]) == expected


def test_read_decisions_keeps_annotations_apart_from_decisions(tmp_path):
    corpus, annotation = build_corpus(MENTIONS), Decision("b", language_model="tiny")
    records = [make_review_record(corpus, 0, d, {"a", "b"}) for d in (Decision("a"), annotation)]
    assert [record["verified"] for record in records] == [True, False]
    for lines in (records, records[::-1]):
        decisions = read_decisions(corpus, [write_jsonl(tmp_path / "review", lines)])
        assert (decisions.labels, decisions.annotations) == ({0: "a"}, {0: annotation})


def test_read_decisions_prefers_later_review_and_honors_withdrawal(tmp_path):
    first = [{"id": "m", "label": "a"}, {"id": 1, "label": "a"}]
    assert read_labels(tmp_path, first, [], [{"id": "m", "label": "b", "text": "x"}]) == {
        0: "b",
        1: "a",
    }
    assert read_labels(tmp_path, first, [{"id": "m", "label": None, "text": "x"}]) == {1: "a"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            {"id": "m", "label": "/C/D"},
            "r0:1: the corpus has no label '/C/D'; the most similar is '/c/d'",
        ),
        ({"id": "m", "label": " "}, "r0:1: the label is empty"),
        ({"id": "m"}, "r0:1: .*missing required field `label`"),
    ],
)
def test_read_decisions_rejects_invalid_label(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path, [line])


def test_read_decisions_rejects_ambiguous_id(tmp_path):
    with pytest.raises(InputError, match="2 examples have the id 'm'"):
        read_labels(tmp_path, [{"id": "m", "label": "a"}], records=MENTIONS[:1] * 2)


@given(order=st.permutations(range(8)), is_typing=st.booleans())
def test_decisions_follow_reordered_examples(tmp_path_factory, order, is_typing):
    """Mention ids are positions here, and a bag's first sentence may change."""
    records = [
        make_typing_record(f"e{n} t", 0, 1, "ab"[n % 2])
        if is_typing
        else make_relation_record(f"e{n % 4} t s{n}", f"e{n % 4}", "t", "ab"[n % 2])
        for n in range(8)
    ]
    review = [
        make_review_record(build_corpus(records[:4]), index, Decision("a"), {"a"})
        for index in (1, 2)
    ]
    corpus = build_corpus([records[n] for n in order])
    labels = read_decisions(
        corpus, [write_jsonl(tmp_path_factory.mktemp("r") / "r", review)]
    ).labels
    assert [corpus.serialize_example(index)["text"][:2] for index in labels] == ["e1", "e2"]


def test_unmatched_decisions_are_counted_and_alone_are_rejected(tmp_path, caplog):
    lines = [{"id": "m", "label": "a", "text": "other"}, {"id": 1, "label": "a"}]
    corpus = build_corpus(MENTIONS)
    report_unmatched_lines(read_decisions(corpus, [write_jsonl(tmp_path / "r", lines)]))
    assert f"1 decisions match no example; the first are at {tmp_path}/r:1" in caplog.text
    with pytest.raises(InputError, match="r:1: the corpus has no example 'm'"):
        report_unmatched_lines(read_decisions(corpus, [write_jsonl(tmp_path / "r", lines[:1])]))


def test_review_survives_write_interrupted_at_any_byte(tmp_path):
    path, corpus = tmp_path / "review", build_corpus(MENTIONS)
    first, second = (
        {"id": "m", "label": "a"},
        {"id": 1, "label": "b", "note": ["東京😀}", True, None, 1.5]},
    )
    append_review_records(path, [first, second])
    content, start = path.read_bytes(), len(json.dumps(first)) + 1
    for size in range(start, len(content)):
        path.write_bytes(content[:size])
        expected = {0: "a", 1: "b"} if size == len(content) - 1 else {0: "a"}
        assert read_decisions(corpus, [path]).labels == expected
        append_review_records(path, [{"id": "m", "label": "b"}])
        assert read_decisions(corpus, [path]).labels == expected | {0: "b"}


def test_failed_append_restores_file(tmp_path, monkeypatch):
    def fail_sync(_):
        raise OSError("No space left on device")

    append_review_records(tmp_path / "review", [{"id": 0, "label": "a"}])
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(OSError, match="No space"):
        append_review_records(tmp_path / "review", [{"id": 1, "label": "a"}])
    assert (tmp_path / "review").read_text() == '{"id": 0, "label": "a"}\n'


def test_mistyped_last_line_is_rejected_and_not_taken_as_truncated(tmp_path):
    (tmp_path / "r").write_text('{"id": "m", "label": "a",}')
    with pytest.raises(InputError, match="r:1: not a JSON object"):
        read_decisions(build_corpus(MENTIONS), [tmp_path / "r"])


@pytest.mark.parametrize(
    "content",
    [
        '[{"id": "m", "label": "a"}]',
        '[\r\n  {"id": "m",\r\n  "label": "a"}\r\n]\r\n',
        '\ufeff{"id": "m", "label": "a"}',
        '{"id": "m", "label": "b"},\n{"id": "m", "label": "a"},',
    ],
)
def test_edited_file_keeps_its_decisions_when_one_is_appended(tmp_path, content):
    (path := tmp_path / "review").write_bytes(content.encode())
    append_review_records(path, [{"id": 1, "label": "b"}])
    assert read_decisions(build_corpus(MENTIONS), [path]).labels == {0: "a", 1: "b"}


def test_incomplete_last_line_is_moved_and_not_deleted(tmp_path):
    (path := tmp_path / "review").write_text('{"id": "m", "label": "a"')
    append_review_records(path, [{"id": 1, "label": "b"}])
    assert (tmp_path / "review.truncated").read_text() == '{"id": "m", "label": "a"\n'


def test_skipped_line_does_not_withdraw_a_decision(tmp_path):
    skipped = [{"id": key, "label": None, "skipped": True, "origin": "queue"} for key in ("m", 1)]
    assert read_labels(tmp_path, [{"id": "m", "label": "a"}], skipped) == {0: "a"}
