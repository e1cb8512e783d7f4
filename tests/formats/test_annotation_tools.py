"""The exports of annotation tools, in the forms that the tools' own code writes."""

import json

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.ner.formats import NerParser
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.formats import helpers
from tests.formats.helpers import correct_file, read_facts, read_mentions, write_text
from tests.helpers import write_jsonl

TEXT = "Ada Quill left New Oslo"
ADA, OSLO, NEW_OSLO = (0, 9, "PER"), (19, 23, "LOC"), (15, 23, "LOC")


def read_objects(path):
    return list(map(json.loads, path.read_text().splitlines()))


def make_value(span, key="labels"):
    start, end, label = span
    return {"start": start, "end": end, "text": TEXT[start:end], key: [label]}


def make_minimal_task(annotation_id, **controls):
    values = {name: list(map(make_value, spans)) for name, spans in controls.items()}
    return {"text": TEXT, "id": 1, **values, "annotator": 1, "annotation_id": annotation_id}


def test_prodigy_rejected_span_is_not_read_and_stays_in_file(tmp_path, caplog):
    task = helpers.make_prodigy_task(TEXT, [ADA, OSLO])
    task["spans"][0]["answer"] = "reject"
    path, output = write_jsonl(tmp_path / "f", [task]), tmp_path / "out"
    assert read_mentions(path) == [("Oslo", "LOC")]
    assert "did not read 1 spans that were not accepted" in caplog.text
    correct_file(TypingParser(), path, output, lambda records: records[0]["mentions"].clear())
    assert read_objects(output)[0]["spans"] == task["spans"][:1]


def test_prodigy_tasks_of_one_input_are_merged_and_all_corrected(tmp_path):
    tasks = [helpers.make_prodigy_task(TEXT, s) for s in ([ADA, OSLO], [NEW_OSLO], [ADA], [])]
    tasks.insert(1, helpers.make_prodigy_task("Bo", [(0, 2, "PER")]))
    path, output = write_jsonl(tmp_path / "f", tasks), tmp_path / "out"
    assert read_mentions(path) == [("Ada Quill", "PER"), ("New Oslo", "LOC"), ("Bo", "PER")]

    def correct_records(records):
        records[0]["mentions"] = [{"start": 0, "end": 9, "labels": ["ORG"]}]

    correct_file(TypingParser(), path, output, correct_records)
    labels = [[span["label"] for span in task["spans"]] for task in read_objects(output)]
    assert labels == [["ORG"], ["PER"], [], ["ORG"], []]
    parser = TypingParser()
    assert len(list(parser.parse_source(parser.open_source(path, is_unlabeled=True)))) == 5


def write_partial_docbin(path):
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    doc = Doc(Vocab(), TEXT.split())
    doc.set_ents([Span(doc, 0, 2, "PER")], default="missing")
    DocBin(docs=[doc]).to_disk(path)


@pytest.mark.parametrize("name", ["docbin", "prodigy"])
def test_partial_annotation_serves_typing_but_not_ner(tmp_path, name):
    path = write_jsonl(
        tmp_path / "f", [helpers.make_prodigy_task(TEXT, [ADA]) | {"_view_id": "ner"}]
    )
    if name == "docbin":
        write_partial_docbin(path)
    assert read_mentions(path) == [("Ada Quill", "PER")]
    assert list(NerParser().read_records(path)) == []
    for to in ("conll", "brat"):
        with pytest.raises(InputError, match="1 documents whose mentions are not completely"):
            relabel_plugin.convert("ner", path, to=to, output=tmp_path / "out")


DOCRED_ENTITIES = [[{"sent_id": sentence, "pos": [0, 1]}] for sentence in range(3)]
DOCRED = {"title": "t", "sents": [["Ada"], ["Bo"], ["Cy"]], "vertexSet": DOCRED_ENTITIES}


@pytest.mark.parametrize(
    "item",
    [
        helpers.make_prodigy_task(TEXT, [ADA, OSLO]) | {"_view_id": "ner_manual"},
        helpers.make_doccano_triples(TEXT, [ADA, OSLO]),
        make_minimal_task(1, label=[ADA, OSLO]),
        DOCRED,
    ],
    ids=["prodigy", "doccano", "label_studio", "docred"],
)
def test_document_without_relation_annotation_gives_rows_only_to_predict(tmp_path, item):
    parser, path = RelationParser(), write_jsonl(tmp_path / "f", [item])
    assert list(parser.read_records(path)) == []
    assert list(parser.parse_source(parser.open_source(path, is_unlabeled=True)))


def test_docred_rows_do_not_depend_on_facts(tmp_path):
    def read_rows(labels):
        path = write_jsonl(tmp_path / "f", [DOCRED | {"labels": labels}])
        records = RelationParser().read_records(path)
        return sorted((r["h"]["name"], r["t"]["name"], r["token"]) for r in records)

    assert len(read_rows([])) == 6
    assert read_rows([{"h": 0, "t": 2, "r": "P1"}]) == read_rows([])


def test_doccano_grapheme_offsets_are_read_and_written(tmp_path):
    examples = [
        {"text": "👩‍🚀 Ada left Oslo", "label": [[2, 5, "PER"]]},
        {"text": "क्षमा ने सीता को", "label": [[6, 8, "PER"]]},
    ]
    path, output = write_jsonl(tmp_path / "f", examples), tmp_path / "out"
    assert read_mentions(path) == [("Ada", "PER"), ("सीता", "PER")]
    mention = {"start": 13, "end": 17, "labels": ["LOC"]}
    correct_file(TypingParser(), path, output, lambda r: r[0]["mentions"].append(mention))
    assert read_objects(output)[0]["label"] == [[2, 5, "PER"], [11, 15, "LOC"]]


def test_doccano_offsets_in_indic_text_count_code_units_by_default(tmp_path):
    path = write_jsonl(
        tmp_path / "f", [{"text": "राम ने सीता को देखा था", "label": [[7, 11, "PER"]]}]
    )
    assert read_mentions(path) == [("सीता", "PER")]


def test_doccano_ignores_imported_spans_and_unannotated_examples(tmp_path, caplog):
    examples = [
        {"text": TEXT, "entities": [OSLO], "label": [ADA], "Comments": []},
        {"text": TEXT, "label": [], "Comments": [], "labels": [OSLO]},
        {"text": TEXT},
    ]
    path = write_jsonl(tmp_path / "f", examples)
    assert read_mentions(path) == [("Ada Quill", "PER")]
    assert "omitted 1 examples that are not annotated; did not read 2 imported" in caplog.text


def test_label_studio_escaped_line_break_is_read(tmp_path):
    task = helpers.make_label_studio_task("Ada\nQuill", [ADA])
    task["annotations"][0]["result"][0]["value"]["text"] = "Ada\\nQuill"
    assert read_mentions(write_jsonl(tmp_path / "f", [task])) == [("Ada\nQuill", "PER")]


def test_label_studio_minimal_export_gives_last_annotation_of_all_controls(tmp_path):
    tasks = [
        make_minimal_task(8, who=[ADA], where=[OSLO]),
        make_minimal_task(7, where=[NEW_OSLO]),
        make_minimal_task(None) | {"id": 2},
        make_minimal_task(9) | {"id": 3},
    ]
    path, output = write_jsonl(tmp_path / "f", tasks), tmp_path / "out"
    assert [record["id"] for record in NerParser().read_records(path)] == [1, 3]
    assert read_mentions(path) == [("Ada Quill", "PER"), ("Oslo", "LOC")]
    correct_file(TypingParser(), path, output, lambda records: records[0]["mentions"].pop())
    assert read_objects(output) == [tasks[0] | {"where": []}, *tasks[1:]]


def test_label_studio_taxonomy_is_read_and_corrected(tmp_path):
    task = helpers.make_label_studio_task(TEXT, [ADA])
    task["annotations"][0]["result"] += [
        {"id": region_id, "type": "taxonomy", "value": make_value(span, "taxonomy")}
        for region_id, span in [("x0", (0, 9, ["known"])), ("x1", (19, 23, ["place", "city"]))]
    ]
    path, output = write_jsonl(tmp_path / "f", [task]), tmp_path / "out"
    assert read_mentions(path) == [("Ada Quill", "PER"), ("Oslo", "/place/city")]
    mentions = [{"start": 19, "end": 23, "labels": ["/place/port"]}]
    correct_file(TypingParser(), path, output, lambda r: r[0].update(mentions=mentions))
    [result] = read_objects(output)[0]["annotations"][0]["result"]
    assert result["value"] == make_value((19, 23, ["place", "port"]), "taxonomy")


def test_label_studio_prediction_with_best_score_is_read(tmp_path):
    task, other = (helpers.make_label_studio_task(TEXT, [span]) for span in (ADA, OSLO))
    predictions = [task["annotations"][0] | {"score": 0.8}, other["annotations"][0] | {"score": 0}]
    path = write_jsonl(tmp_path / "f", [task | {"annotations": [], "predictions": predictions}])
    assert read_mentions(path) == [("Ada Quill", "PER")]


def test_label_studio_task_without_plain_text_is_rejected(tmp_path):
    task = helpers.make_label_studio_task("s3://bucket/notes.txt", [ADA])
    [result] = task["annotations"][0]["result"]
    del result["value"]["text"]
    with pytest.raises(InputError, match="`body` is the URL of a file"):
        relabel_plugin.convert(
            "ner", write_jsonl(tmp_path / "f", [task]), to="conll", output=tmp_path / "o"
        )
    result["type"] = "hypertextlabels"
    task["data"] = {"text": TEXT}
    with pytest.raises(InputError, match="f:1: cannot read hypertextlabels"):
        read_mentions(write_jsonl(tmp_path / "f", [task]))


def test_label_studio_new_relation_gives_its_regions_ids(tmp_path):
    task = helpers.make_label_studio_task(TEXT, [ADA, OSLO])
    for result in task["annotations"][0]["result"]:
        del result["id"]
    path, output = write_jsonl(tmp_path / "f", [task]), tmp_path / "out"
    correct_file(RelationParser(), path, output, lambda records: records[0].update(relation="left"))
    assert read_facts(output) == [("Ada Quill", "left", "Oslo"), ("Oslo", "NA", "Ada Quill")]


def test_pubtator_undirected_relation_holds_both_ways(tmp_path):
    path = helpers.write_documents(tmp_path, "pubtator", [(TEXT, [ADA, OSLO], [(0, 1, "Bind")])])
    expected = [("Ada Quill", "Bind", "Oslo"), ("Oslo", "Bind", "Ada Quill")]
    assert read_facts(path) == expected
    output = relabel_plugin.convert("relations", path, to="brat", output=tmp_path / "brat").output
    assert read_facts(output) == expected
    correct_file(RelationParser(), path, tmp_path / "out", lambda r: r[1].update(relation="NA"))
    assert "Bind" not in (tmp_path / "out").read_text()


def test_pubtator_composite_mention_has_facts_of_its_parts(tmp_path):
    rows = [
        "0\t1\tX\tC\tC1",
        "5\t6\ta\tD\tD1",
        "8\t9\tX\tC\tC1",
        "13\t16\ta/b\tD\tD1|D2",
        "CID\tC1\tD1",
    ]
    content = "1|t|X is a.\n1|a|X is a/b.\n" + "".join(f"1\t{row}\n" for row in rows)
    records = RelationParser().read_records(write_text(tmp_path / "f", content))
    forward = [
        (r["t"]["name"], r["t"]["id"], r["relation"]) for r in records if r["h"]["name"] == "X"
    ]
    assert forward == [("a", "1:D1", "CID"), ("a/b", "1:D1", "CID")]


def test_brat_equivalents_share_facts_and_survive_removal(tmp_path):
    write_text(tmp_path / "d.txt", "a b c wed z")
    entities = [f"T{i + 1}\tX {2 * i} {2 * i + 1}\t{name}\n" for i, name in enumerate("abc")]
    rest = "T4\tX 10 11\tz\nR1\tWed Arg1:T1 Arg2:T4\n"
    path = write_text(tmp_path / "d.ann", "".join(entities) + rest + "*\tAlias T1 T2 T3\n")
    assert read_facts(path) == [("c", "Wed", "z"), ("z", "NA", "c")]
    write_text(
        tmp_path / "annotation.conf", "[relations]\nWed Arg1:X, Arg2:X, <REL-TYPE>:symmetric"
    )
    assert read_facts(path) == [("c", "Wed", "z"), ("z", "Wed", "c")]
    correct_file(TypingParser(), path, tmp_path / "e.ann", lambda r: r[0]["mentions"].pop(1))
    assert (tmp_path / "e.ann").read_text() == "".join(entities[::2]) + rest + "*\tAlias T1 T3\n"


@pytest.mark.parametrize("separator", "\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029")
def test_brat_mention_is_cut_at_each_line_boundary(tmp_path, separator):
    record = {"text": f"Ada{separator}Q", "mentions": [{"start": 0, "end": 5, "labels": ["X"]}]}
    path = write_jsonl(tmp_path / "f", [record | {"id": "d"}])
    relabel_plugin.convert("ner", path, to="brat", output=tmp_path / "out")
    assert (tmp_path / "out/d.ann").read_text() == "T1\tX 0 3;4 5\tAda Q\n"


def test_pubtator_ignores_spaces_added_at_line_ends(tmp_path):
    lines = [
        "1|t|Ada left.",
        "1|a|Bo met Cy.",
        "1\t10\t12\tBo\tX\tB",
        "1\t17\t19\tCy\tX\tC",
        "1\tmet\tB\tC",
    ]
    path = write_text(tmp_path / "f", "".join(f"{line} \n" for line in lines))
    assert read_facts(path) == [("Bo", "met", "Cy"), ("Cy", "NA", "Bo")]


def test_prodigy_offsets_as_text_are_corrected(tmp_path):
    task = {"text": TEXT, "spans": [{"start": "0", "end": "9", "label": "PER"}]}
    path, output = write_jsonl(tmp_path / "f", [task]), tmp_path / "out"
    correct_file(TypingParser(), path, output, lambda r: r[0]["mentions"][0].update(labels=["X"]))
    assert read_mentions(output) == [("Ada Quill", "X")]
