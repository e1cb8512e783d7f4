import json

import pytest
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.predictors import Predictor

import relabel_plugin
from relabel_plugin.workflows.configs import evaluate_config, list_shipped_configs
from tests.helpers import (
    ROOT,
    read_jsonl,
    read_metrics,
    train_small,
)


@pytest.mark.integration
@pytest.mark.parametrize("config", list_shipped_configs())
def test_shipped_config_trains_loads_and_predicts(tmp_path, capsys, config):
    # CLSC has no cross-entropy for 40% of the sample, and its similarities need a wider layer.
    overrides = {"model.mlp.hidden_sizes": [400]} if "clsc" in config else {}
    run = train_small(config, tmp_path / "run", overrides, epochs=7 if overrides else 4)
    assert "uses the bundled SAMPLE" in capsys.readouterr().err
    task = relabel_plugin.load(run).task
    directory, score = ROOT / "fixtures" / task.name, next(iter(task.metric_titles))
    test_path, questions_path = directory / "test.jsonl", directory / "questions.jsonl"
    if task.name == "facts":
        test_path = questions_path = ROOT / "fixtures/project/test_true.jsonl"
    min_score = {"typing": 0.3, "ner": 0.7}.get(task.name, 0.8)  # chance is under 0.15
    assert read_metrics(run)[f"test_{score}"] > min_score

    evaluated = evaluate_from_archive(run / "model.tar.gz", str(test_path))
    assert evaluated[score] == pytest.approx(read_metrics(run)[f"test_{score}"], abs=1e-4)
    record = read_jsonl(questions_path)[1]
    through_allennlp = Predictor.from_path(run / "model.tar.gz", import_plugins=False)
    assert (
        through_allennlp.predict_json(record)
        == relabel_plugin.load(run).predict_records([record], [])[0]
    )


def test_paper_configs_have_published_values():
    for name, expected in {
        "wiki_ar": (0.0002, 85, [], [5, 5, 10], [0.8, 0.3, 0.3, 0.1]),
        "onto_ar": (0.0006, 70, [700, 700], [10, 10, 10], [0.8, 0.3, 0.3, 0.1]),
        "bbn_ar": (0.0007, 20, [560], [5, 5, 20], [0.8, 0.1, 0.4, 0.4]),
    }.items():
        config = evaluate_config(name, {"train": __file__})
        model, relabeler = config["model"], config["trainer"]["callbacks"][0]["relabeler"]
        assert expected == (
            config["trainer"]["optimizer"]["lr"],
            model["encoders"][0]["position_dim"],
            model["mlp"]["hidden_sizes"],
            relabeler["phases"],
            [relabeler[f"{term}_weight"] for term in ("ce", "kl", "distant", "sharpening")],
        )
        assert "fixtures" not in json.dumps(config)
    config = evaluate_config("nyt_att_soft", {"train": __file__})
    assert config["trainer"]["callbacks"][0]["relabeler"]["warmup_steps"] == 3000
    assert (config["data_loader"]["batch_size"], config["model"]["encoder"]["filters"]) == (
        160,
        230,
    )


def test_ar_config_without_relabeling_differs_only_in_its_relabeler():
    config, baseline = (
        evaluate_config("bbn_ar", {"train": __file__, "relabeler": name})
        for name in ("automatic", "none")
    )
    relabelers = [c["trainer"]["callbacks"][0].pop("relabeler") for c in (config, baseline)]
    assert config == baseline
    assert [relabeler["candidate_loss"] for relabeler in relabelers] == ["all_candidates"] * 2
    plain = evaluate_config("bbn_nfetc", {"train": __file__})["trainer"]["callbacks"][0]
    assert plain["relabeler"] == {"type": "none"}
