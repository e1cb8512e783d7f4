import json

import numpy as np
import pytest

import relabel_plugin
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.review.run_examples import load_run_examples
from tests.helpers import (
    RELATION_SAMPLE,
    TYPING_SAMPLE,
    count_corrections,
    make_typing_record,
    read_jsonl,
    train_small,
    write_jsonl,
)

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("config", "directory"), [("typing", TYPING_SAMPLE), ("relations", RELATION_SAMPLE)]
)
def test_default_settings_correct_most_planted_errors(tmp_path, config, directory):
    run = relabel_plugin.train(config, tmp_path / "run", verbose=False)
    counts = count_corrections(run.path, directory)
    assert counts["fixed"] > 2 * counts["missed"]
    assert counts["broken"] <= counts["fixed"] / 20


@pytest.mark.parametrize("fixture_name", ["typing_run", "relation_run"])
def test_review_loads_arrays_of_every_example(request, fixture_name):
    run = request.getfixturevalue(fixture_name)
    corpus, arrays = load_run_examples(RunDirectory(run))
    issues = read_jsonl(run / "label_issues.jsonl")
    assert arrays.embeddings.shape == (len(issues), 256)
    for probs in (arrays.pred_probs, arrays.posterior):
        assert (probs.shape, probs.dtype) == ((len(issues), len(arrays.classes)), np.float16)
        np.testing.assert_allclose(probs.sum(1), 1, atol=5e-3)
    labels = {
        json.dumps(corpus.get_example_id(index)): arrays.classes[label]
        for index, label in enumerate(arrays.labels)
    }
    assert labels == {json.dumps(issue["id"]): issue["label"] for issue in issues}


def test_deferred_estimate_does_not_depend_on_training(tmp_path):
    train = write_jsonl(tmp_path / "f", read_jsonl(RELATION_SAMPLE / "train.jsonl")[:120])
    estimates = []
    for rate in (0.0, 0.1):
        directory = tmp_path / str(rate)
        run = RunDirectory(
            train_small("nyt_att", directory, train=train, epochs=1, learning_rate=rate)
        )
        assert not run.embeddings_path.exists()
        estimates.append(load_run_examples(run)[1])
    np.testing.assert_array_equal(estimates[0].embeddings, estimates[1].embeddings)
    np.testing.assert_array_equal(estimates[0].posterior, estimates[1].posterior)


def test_name_with_several_senses_keeps_them(tmp_path):
    records = read_jsonl(TYPING_SAMPLE / "train.jsonl")
    senses = [("the night train to Jordan leaves from platform two", 4, "/location/city")] * 30
    senses += [("striker Jordan signed a new contract", 1, "/person/athlete")] * 3
    records += [make_typing_record(text, i, i + 1, label) for text, i, label in senses]
    run = train_small(
        "typing", tmp_path / "run", train=write_jsonl(tmp_path / "f", records), epochs=1
    )
    issues = [
        issue for issue in read_jsonl(run / "label_issues.jsonl") if "Jordan" in issue["text"]
    ]
    assert [issue["change"] for issue in issues] == ["none"] * len(senses)
