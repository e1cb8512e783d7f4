import json
from dataclasses import asdict

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.relabeling.noise_model import NoiseSettings
from relabel_plugin.runs.settings import ErrorModelSettings, TrainingSettings
from relabel_plugin.tasks.ner.settings import SpanSettings
from tests.helpers import ROOT, TYPING_SAMPLE, train_small


def test_default_settings_match_runs_that_stored_none():
    """Runs of 0.2 and earlier take the defaults, so changing one requires a migration."""
    stored = json.loads((ROOT / "fixtures" / "stored" / "format-1" / "settings.json").read_text())
    for settings_class in (TrainingSettings, ErrorModelSettings, NoiseSettings, SpanSettings):
        defaults = json.loads(json.dumps(asdict(settings_class())))
        expected = stored[settings_class.__name__]
        assert {key: defaults[key] for key in expected} == expected


@pytest.mark.integration
def test_run_stores_its_settings_and_its_review_uses_them(tmp_path, capsys):
    settings = {"estimator": {"embedding_dim": 24}, "error_model": {"sample_period": 2}}
    run = train_small(
        "typing",
        tmp_path / "run",
        {"settings": settings},
        train=TYPING_SAMPLE / "dev.jsonl",
        epochs=1,
    )
    assert "agreement with given labels (strict_accuracy)" in capsys.readouterr().err
    stored = json.loads((run / "settings.json").read_text())
    assert (stored["estimator"]["fold_count"], stored["training"]["max_epochs"]) == (5, 20)
    review = relabel_plugin.open_review(run)
    for item in review.get_next_items(8):
        review.add_decision(item["id"], item["label"])
    lines = (run / "review.jsonl").read_text().splitlines()
    assert [json.loads(line)["origin"] for line in lines] == ["queue", "sample"] * 4
    assert review.arrays.embeddings.shape[1] == 24
    assert "Agreement with the given labels" in relabel_plugin.report(run).read_text()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"other": {}}, "keys from training"),
        ({"estimator": {"folds": 3}}, "settings.estimator: folds"),
    ],
)
def test_unknown_setting_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train_small("typing", tmp_path / "run", {"settings": settings})
