"""A decision stays with its text when the corpus is aligned again."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.runs.decisions import make_review_record, read_decisions
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.tasks.task import TASKS
from tests.formats.helpers import write_documents
from tests.helpers import make_relation_record, make_typing_record, read_jsonl, write_jsonl


def build_corpus(task, records):
    builder = TASKS[task].make_parser({}).make_builder()
    for record in records:
        builder.add_record(1, record)
    return builder.build()


def move_decisions(directory, task, old_records, labels, new_records, omitted_key=None):
    corpus = build_corpus(task, old_records)
    records = [make_review_record(corpus, i, Decision(x), set()) for i, x in labels.items()]
    records = [{k: v for k, v in record.items() if k != omitted_key} for record in records]
    path = write_jsonl(directory / "review", records)
    return read_decisions(build_corpus(task, new_records), [path])


def make_bag(sentence, head, tail, ids, relation="r"):
    record = make_relation_record(sentence, head, tail, relation)
    record["h"]["id"], record["t"]["id"] = ids
    return record


@pytest.mark.parametrize(
    ("new_records", "expected"),
    [
        (
            [make_bag("X saw Y", "X", "Y", (1, 2)), make_bag("A met B C", "A", "B", (3, 4))],
            {1: "s"},
        ),
        (
            [make_bag("A met B C", "A", "C", (1, 2)), make_bag("A met B C", "A", "B", (1, 3))],
            {1: "s"},
        ),
        ([make_bag("A left B", "A", "B", (1, 2))], {0: "s"}),
        ([make_bag("X saw Y", "X", "Y", (1, 2))], {}),
    ],
)
def test_bag_decision_follows_its_text_and_not_its_ids(tmp_path, new_records, expected):
    old_records = [make_bag("A met B C", "A", "B", (1, 2))]
    decisions = move_decisions(tmp_path, "relations", old_records, {0: "s"}, new_records)
    assert (decisions.labels, len(decisions.unmatched_lines)) == (expected, int(not expected))


@given(
    task=st.sampled_from(["typing", "ner"]),
    names=st.lists(st.sampled_from("ABC"), min_size=1, max_size=7),
    positions=st.lists(st.integers(0, 7), max_size=3),
    omitted_key=st.sampled_from([None, "occurrence"]),
)
def test_each_copy_of_a_sentence_keeps_its_decision(
    tmp_path_factory, task, names, positions, omitted_key
):
    old_records = [make_typing_record(f"{name} won", 0, 1, "a") for name in ["Z", *names]]
    labels = {index: f"label{index}" for index in range(len(old_records))}
    rows = list(zip(old_records, labels.values(), strict=True))
    for position in [0, *positions]:
        rows.insert(position, (make_typing_record("It rained", 0, 1, "a"), None))
    directory, new_records = tmp_path_factory.mktemp("review"), [record for record, _ in rows]
    decisions = move_decisions(directory, task, old_records, labels, new_records, omitted_key)
    assert decisions.labels == {index: label for index, (_, label) in enumerate(rows) if label}


@pytest.mark.parametrize("task", ["typing", "ner"])
def test_decision_on_one_of_several_copies_is_not_guessed(tmp_path, task):
    copy, other = (make_typing_record(text, 0, 1, "a") for text in ("A won", "It rained"))
    arguments = tmp_path, task, [copy, copy], {0: "b"}, [other, copy, copy]
    assert move_decisions(*arguments).labels == {1: "b"}
    assert len(move_decisions(*arguments, omitted_key="occurrence").unmatched_lines) == 1


@pytest.mark.parametrize(("task", "example_id"), [("typing", 0), ("ner", "0:0-2")])
def test_position_without_text_is_refused_for_a_newer_corpus(tmp_path, task, example_id):
    review = write_jsonl(tmp_path / "review", [{"id": example_id, "label": "a"}])
    os.utime(review, (1e9, 1e9))
    corpus = write_jsonl(tmp_path / "corpus", [make_typing_record("It rained", 0, 1, "a")])
    with pytest.raises(InputError, match=r"review:1: the id .* is a position"):
        relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out", task=task)


@pytest.mark.integration
def test_position_without_text_refers_to_the_corpus_of_its_run(tmp_path, ner_run):
    run = shutil.copytree(ner_run, tmp_path / "run")
    write_jsonl(run / "review.jsonl", [{"id": "0:0-1", "label": "city"}])
    records = [{"tokens": ["It", "rained"], "mentions": []}, *read_jsonl(run / "relabeled.jsonl")]
    corpus = write_jsonl(tmp_path / "corpus", records)
    output = relabel_plugin.apply(run, corpus=corpus, output=tmp_path / "out").output
    first, second, *_ = (record["mentions"] for record in read_jsonl(output))
    assert (first, second[0]["end"], second[0]["labels"]) == ([], 1, ["city"])


TABLE = "head,head_type,relation,tail,tail_type\nAda,person,in,Oslo,city\nBo,person,in,Rome,city\n"
FOOTER = "Ada left Oslo."


def align_documents(directory, task, texts, table=TABLE):
    (directory / "texts").mkdir(parents=True)
    for name, text in texts.items():
        (directory / "texts" / name).write_text(text)
    (directory / "table.csv").write_text(table)
    path = directory / "corpus.jsonl"
    inputs = {"kb": directory / "table.csv", "text": [directory / "texts"], "output": path}
    relabel_plugin.align(task, **inputs, **({"keep_na": 1} if task == "relations" else {}))
    return TASKS[task].make_parser({}).read_corpus(path)


def follow_decision(directory, old_corpus, index, new_corpus, label="x"):
    """The document, the offset and the name of each example that then has the decision."""
    record = make_review_record(old_corpus, index, Decision(label), set())
    decisions = read_decisions(new_corpus, [write_jsonl(directory / "review", [record])])
    references = map(decisions.corpus.serialize_reference, decisions.labels)
    spans = ((r, r["spans"][0]) for r in references)
    return [(Path(r["document"]).name, r["offset"] + s, r["text"][s:e]) for r, (s, e) in spans]


@pytest.mark.parametrize("task", ["typing", "ner"])
def test_decision_stays_in_its_document_when_another_repeats_the_sentence(tmp_path, task):
    texts = {"b.txt": FOOTER, "c.txt": FOOTER}
    old = align_documents(tmp_path / "old", task, texts)
    new_texts = texts | {"a.txt": FOOTER, "c.txt": f"Bo saw Rome. {FOOTER}"}
    new = align_documents(tmp_path / "new", task, new_texts)
    assert follow_decision(tmp_path, old, 2, new) == [("c.txt", 13, "Ada")]


@pytest.mark.parametrize("task", ["typing", "ner"])
def test_decision_follows_its_copy_in_a_shifted_document(tmp_path, task):
    """The first copy moves to the offset of the second."""
    old = align_documents(tmp_path / "old", task, {"a.txt": f"{FOOTER} {FOOTER}"})
    new = align_documents(tmp_path / "new", task, {"a.txt": f"Bo likes Rome. {FOOTER} {FOOTER}"})
    assert follow_decision(tmp_path, old, 2, new) == [("a.txt", 30, "Ada")]


@pytest.mark.parametrize(
    ("old_row", "new_row", "expected"),
    [
        ("", "Ada,person,left,Oslo,city\n", [("a.txt", 0, "Ada")]),
        ("Ada,person,left,Oslo,city\n", "", [("a.txt", 0, "Ada")]),
        ("Ada,person,left,Oslo,city\n", "Ada,person,saw,Oslo,city\n", []),
    ],
    ids=["added", "removed", "replaced"],
)
def test_bag_decision_follows_its_pair_when_a_row_changes(tmp_path, old_row, new_row, expected):
    table = TABLE.replace("Oslo", "Rome") + "Bo,person,in,Oslo,city\n"
    old, new = (
        align_documents(tmp_path / name, "relations", {"a.txt": FOOTER}, table + row)
        for name, row in (("old", old_row), ("new", new_row))
    )
    assert follow_decision(tmp_path, old, 0, new) == expected


@pytest.mark.parametrize("task", ["typing", "relations", "ner"])
@settings(max_examples=10)
@given(count=st.integers(0, 150), is_intact=st.booleans())
def test_decision_survives_edits_outside_its_sentence(tmp_path_factory, task, count, is_intact):
    """The edits move the cuts of a long document into records."""

    def read_corpus(prefix, verb):
        text = f"{prefix}Ada {verb} Oslo. " + "It went on. " * (100 - count)
        starts = text.index("Ada"), text.index("Oslo")
        spans = [(starts[0], starts[0] + 3, "PER"), (starts[1], starts[1] + 4, "LOC")]
        path = write_documents(
            tmp_path_factory.mktemp(task), "brat", [(text, spans, [(0, 1, "r")])]
        )
        return TASKS[task].make_parser({}).read_corpus(path)

    old = read_corpus("So it began. ", "left")
    new = read_corpus("It rained. " * count, "left" if is_intact else "never saw")
    located = follow_decision(tmp_path_factory.mktemp("review"), old, 0, new)
    is_kept = is_intact or task == "relations"  # a bag is a pair, in any sentence
    assert located == ([("0", 11 * count, "Ada")] if is_kept else [])
