import pytest
import torch

import relabel_plugin
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.review.run_examples import load_run_examples
from tests.helpers import (
    RELATION_SAMPLE,
    TYPING_SAMPLE,
    count_corrections,
    make_relation_record,
    make_typing_record,
    read_jsonl,
    read_metrics,
    train_small,
    write_jsonl,
)

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("config", "directory", "arguments"),
    [
        ("nyt_att_soft", RELATION_SAMPLE, {}),
        ("nyt_one_soft", RELATION_SAMPLE, {}),
        ("relations", RELATION_SAMPLE, {"relabeler": "automatic", "epochs": 16}),
        (
            "typing",
            TYPING_SAMPLE,
            {"relabeler": "soft_label", "relabeler_options": {"warmup_epochs": 5}},
        ),
    ],
)
def test_planted_errors_are_corrected(tmp_path, config, directory, arguments):
    last_epoch_wins = {"trainer.validation_metric": "+set_aside"}
    counts = count_corrections(
        train_small(config, tmp_path / "run", last_epoch_wins, **arguments), directory
    )
    assert counts["fixed"] >= 15, counts
    assert counts["fixed"] > 2 * counts["broken"], counts


def test_default_relabeler_beats_none_and_keeps_clean_labels(tmp_path):
    files = {name: TYPING_SAMPLE / f"{name}.jsonl" for name in ("train", "dev", "test")}
    actual = read_metrics(train_small("typing", tmp_path / "posterior", **files))
    baseline = read_metrics(train_small("typing", tmp_path / "none", relabeler="none", **files))
    assert actual["test_strict_accuracy"] > baseline["test_strict_accuracy"]
    clean = read_metrics(
        train_small("typing", tmp_path / "clean", train=TYPING_SAMPLE / "train_true.jsonl")
    )
    assert clean["relabeled_one_to_one_out"] < 0.01 * clean["training_examples"]


def test_relation_attention_trains(tmp_path):
    run = train_small(
        "nyt_att_soft", tmp_path / "run", {"model.selector.type": "relation_attention"}
    )
    assert read_metrics(run)["test_auc"] > 0.8


def test_bfloat16_training_matches_float32(tmp_path):
    scores = [
        read_metrics(train_small("nyt_att", tmp_path / precision, precision=precision, epochs=4))[
            "test_auc"
        ]
        for precision in ("float32", "bfloat16")
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("relabeler", ["none", "automatic", "soft_label", "posterior"])
@pytest.mark.parametrize(
    ("config", "score"), [("typing", "strict_accuracy"), ("relations", "auc"), ("ner", "precision")]
)
def test_training_runs_on_gpu(tmp_path, config, score, relabeler):
    settings = {"relabeler": relabeler, "precision": "auto", "epochs": 12}
    run = train_small(config, tmp_path / "run", {"trainer.cuda_device": 0}, **settings)
    assert read_metrics(run)[f"test_{score}"] > 0.6


@pytest.mark.parametrize(
    ("config", "options"),
    [("nyt_att_soft", {"warmup_epochs": 2}), ("bbn_ar", {"phases": [2, 1, 1]})],
)
def test_warmup_epoch_is_never_kept(tmp_path, monkeypatch, config, options):
    """The dev score falls in every epoch."""
    scores = iter([0.9, 0.8, 0.7, 0.6])
    monkeypatch.setattr(
        "relabel_plugin.training.model.TaskModel.get_metrics",
        lambda self, reset=False: {"score": next(scores)} if reset and not self.training else {},
    )
    overrides = {"trainer.validation_metric": "+score"}
    run = train_small(config, tmp_path / "run", overrides, epochs=4, relabeler_options=options)
    metrics = read_metrics(run)
    assert (metrics["best_epoch"], metrics["best_phase"]) == (2, 2)
    assert metrics["best_validation_score"] == 0.7


def test_ontonotes_config_has_classes_for_ancestors(tmp_path):
    records = [
        make_typing_record("Oslo is cold", 0, 1, "/location/city"),
        make_typing_record("Jazz is old", 0, 1, "/other", "/other/art/music"),
    ]
    train = write_jsonl(tmp_path / "train", records * 4)
    run = train_small("onto_ar", tmp_path / "run", train=train, epochs=3)
    expected = ["/location", "/location/city", "/other", "/other/art", "/other/art/music"]
    assert relabel_plugin.load(run).network.classes == expected
    assert load_run_examples(RunDirectory(run))[1].posterior.shape == (8, 5)


def test_unseen_types_are_errors_and_skipped_rows_are_counted(tmp_path):
    good = [
        make_typing_record("Oslo is cold", 0, 1, "place"),
        make_typing_record("Ada is here", 0, 1, "person"),
    ] * 16
    bad = make_typing_record("Ada is here", -1, -1, "person")
    files = {
        "train": write_jsonl(tmp_path / "train", [*good, good[0], bad]),  # a last batch of one
        "test": write_jsonl(
            tmp_path / "test", [*good[:9], make_typing_record("Rex Rex", 0, 1, "dog"), bad]
        ),
    }
    run = train_small("typing", tmp_path / "run", relabeler="none", epochs=30, **files)
    metrics = read_metrics(run)
    assert (metrics["test_strict_accuracy"], metrics["test_set_aside"]) == (0.9, 1)
    assert metrics["set_aside"]["train"] == {"span outside its sentence": 1}
    assert [row["line"] for row in read_jsonl(run / "set_aside.jsonl")] == [34, 11]
    assert (run / "vocabulary" / "labels.txt").read_text().split() == ["person", "place"]
    words = relabel_plugin.load(run).network.embedder.lexicon.words
    assert ("oslo" in words, "rex" in words) == (True, False)


def test_missing_na_warns_and_unknown_fact_is_missed(tmp_path, capsys):
    def make_facts(verb, count):
        return [
            make_relation_record(f"h{n} {verb} {verb}{n}", f"h{n}", f"{verb}{n}", verb)
            for n in range(count)
        ]

    files = {
        "train": write_jsonl(tmp_path / "train", make_facts("likes", 40) + make_facts("owns", 40)),
        "test": write_jsonl(tmp_path / "test", make_facts("likes", 3) + make_facts("fears", 1)),
    }
    run = train_small("nyt_att", tmp_path / "run", batch_size=16, **files)
    assert "Found no NA label" in capsys.readouterr().err
    assert (run / "pr_curve.tsv").read_text().split()[-1] == "0.75000000"  # the final recall
    assert (run / "pr_curve.png").read_bytes().startswith(b"\x89PNG")


def test_one_two_all_use_multi_sentence_pairs(relation_run):
    pairs = {}
    for record in read_jsonl(RELATION_SAMPLE / "test.jsonl"):
        sentences, facts = pairs.setdefault(
            (record["h"]["name"], record["t"]["name"]), (set(), set())
        )
        sentences.add(tuple(record["token"]))
        facts.update({record["relation"]} - {"NA"})
    facts = sum(len(facts) for sentences, facts in pairs.values() if len(sentences) > 1)
    metrics = read_metrics(relation_run)
    assert metrics["test_all_p@300"] == pytest.approx(facts / 300, abs=0.01)
    assert metrics["test_one_p@100"] < metrics["test_two_p@100"] <= metrics["test_all_p@100"]
