"""NER through the commands, on the bundled sample."""

import random
import shutil

import pytest
from safetensors.torch import load_file

import relabel_plugin
from relabel_plugin.errors import InputError
from tests.helpers import NER_SAMPLE, read_jsonl, read_metrics, train_small, write_jsonl

pytestmark = pytest.mark.integration


def collect_spans(records):
    return {
        (line, m["start"], m["end"]): m.get("type") or m["labels"][-1]
        for line, record in enumerate(records)
        for m in record["mentions"]
    }


def compute_f1(records, path):
    predicted, gold = collect_spans(records), collect_spans(read_jsonl(path))
    return 2 * len(predicted.items() & gold.items()) / (len(predicted) + len(gold))


def test_default_finds_unlisted_names_and_corrects_corpus(ner_run, tmp_path):
    baseline = train_small("ner", tmp_path / "none", relabeler="none", epochs=2)
    assert read_metrics(ner_run)["test_f1"] > read_metrics(baseline)["test_f1"] + 0.1
    given, corrected = (
        read_jsonl(NER_SAMPLE / "train.jsonl"),
        read_jsonl(ner_run / "relabeled.jsonl"),
    )
    assert [r["tokens"] for r in corrected] == [r["tokens"] for r in given]
    truth = NER_SAMPLE / "train_true.jsonl"
    assert compute_f1(corrected, truth) > compute_f1(given, truth) + 0.08
    assert collect_spans(read_jsonl(baseline / "relabeled.jsonl")) == collect_spans(given)


def test_predictions_have_the_reported_f1(ner_run):
    path = NER_SAMPLE / "test.jsonl"
    expected = compute_f1(relabel_plugin.predict(ner_run, path), path)
    assert read_metrics(ner_run)["test_f1"] == pytest.approx(expected, abs=0.005)
    assert relabel_plugin.evaluate(ner_run, path)["f1"] == pytest.approx(expected, abs=0.005)
    assert "F1" in relabel_plugin.report(ner_run).read_text()


def test_text_is_predicted_by_sentence_with_character_offsets(ner_run):
    model, tokens = (
        relabel_plugin.load(ner_run),
        read_jsonl(NER_SAMPLE / "train.jsonl")[0]["tokens"],
    )
    empty, entities = model.predict_tokens([[], tokens])
    names = [" ".join(tokens[entity.start : entity.end]) for entity in entities]
    text = f"{' '.join(tokens)}\r\n\r\n" * 400
    assert (empty, names[0], model.predict_text(" ")) == ([], "Ximena Zelenka", [])
    assert [text[e.start : e.end] for e in model.predict_text(text)] == names * 400


def test_review_reaches_export_and_apply(ner_run, tmp_path):
    review = relabel_plugin.open_review(run := shutil.copytree(ner_run, tmp_path / "run"))
    truth, decided = collect_spans(read_jsonl(NER_SAMPLE / "train_true.jsonl")), {}
    for _ in range(4):
        for item in review.get_next_items(25):
            key = item["line"], item["start"], item["end"]
            review.add_decision(item["id"], decided.setdefault(key, truth.get(key, "O")))
    added = review.get_span_item(3, 1, 10)  # too long to have been proposed
    review.add_decision(added["id"], decided.setdefault((3, 1, 10), "company"))
    assert len(relabel_plugin.open_review(run).decisions) == 101
    with pytest.raises(InputError, match="no span from 2 to 99 on line 3"):
        review.get_span_item(3, 2, 99)

    relabel_plugin.apply(run, corpus=NER_SAMPLE / "train.jsonl", output=tmp_path / "applied.jsonl")
    retrained = train_small("ner", tmp_path / "again", verified=str(run / "review.jsonl"), epochs=1)
    before = compute_f1(read_jsonl(run / "relabeled.jsonl"), NER_SAMPLE / "train_true.jsonl")
    for path in (tmp_path / "applied.jsonl", retrained / "relabeled.jsonl"):
        spans = collect_spans(records := read_jsonl(path))
        assert {key: spans.get(key, "O") for key in decided} == decided
        assert compute_f1(records, NER_SAMPLE / "train_true.jsonl") > before + 0.02


def test_tiny_corpus_keeps_its_mentions(tmp_path):
    mentions = [{"start": 0, "end": 3, "labels": ["person"]}]
    records = [{"text": "Ada sat.", "mentions": mentions}, {"text": "", "mentions": []}]
    records.append({"text": "It rained all day.", "mentions": []})
    records.append({"text": "Ivo left.", "mentions": mentions})
    run = train_small("ner", tmp_path / "run", train=write_jsonl(tmp_path / "train", records))
    spans = collect_spans(read_jsonl(run / "relabeled.jsonl"))
    assert spans == {(0, 0, 3): "person", (3, 0, 3): "person"}


@pytest.mark.parametrize("shuffled", ["types", "positions"])
def test_random_labels_are_reported_and_not_corrected(tmp_path, capsys, shuffled):
    records, rng = read_jsonl(NER_SAMPLE / "train_true.jsonl")[:400], random.Random(0)
    for record in records:
        if shuffled == "positions":
            starts = sorted(rng.sample(range(len(record["tokens"])), 2))
            record["mentions"] = [{"start": i, "end": i + 1, "labels": ["city"]} for i in starts]
        for mention in record["mentions"] if shuffled == "types" else ():
            mention["labels"] = [rng.choice(["person", "city", "company"])]
    run = train_small("ner", tmp_path / "run", train=write_jsonl(tmp_path / "f", records), epochs=1)
    assert "They look random" in capsys.readouterr().err
    assert collect_spans(read_jsonl(run / "relabeled.jsonl")) == collect_spans(records)


def test_fine_tuning_changes_encoder_and_archive_gives_the_test_score(tmp_path, tiny_encoder):
    train = write_jsonl(tmp_path / "f", read_jsonl(NER_SAMPLE / "train_true.jsonl")[:100])
    test = NER_SAMPLE / "test.jsonl"
    run = train_small("ner", tmp_path / "run", train=train, test=test, transformer=tiny_encoder)
    key = "encoder.layer.0.output.dense.weight"
    initial = load_file(tiny_encoder / "model.safetensors")[key]
    assert not relabel_plugin.load(run).network.embedder.encoder.state_dict()[key].equal(initial)
    f1 = read_metrics(run)["test_f1"]
    assert relabel_plugin.evaluate(run, test)["f1"] == pytest.approx(f1, abs=0.01)
    assert f1 > 0.3


def test_self_training_improves_the_corrected_labels(ner_run, tmp_path):
    overrides = {"settings.estimator.self_training": False}
    one_round = train_small("ner", tmp_path, overrides, epochs=1)
    first, second = (
        compute_f1(read_jsonl(run / "relabeled.jsonl"), NER_SAMPLE / "train_true.jsonl")
        for run in (one_round, ner_run)
    )
    assert second > first + 0.01
