import numpy as np
import pytest

import relabel_plugin
from relabel_plugin.data.example_arrays import ExampleArrays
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
def test_run_stores_arrays_of_every_example(request, fixture_name):
    run = request.getfixturevalue(fixture_name)
    arrays, issues = ExampleArrays.load(run / "examples"), read_jsonl(run / "label_issues.jsonl")
    assert arrays.embeddings.shape == (len(issues), 256)
    for probs in (arrays.pred_probs, arrays.posterior):
        assert (probs.shape, probs.dtype) == ((len(issues), len(arrays.classes)), np.float16)
        np.testing.assert_allclose(probs.sum(1), 1, atol=5e-3)
    assert sorted(arrays.classes[i] for i in arrays.labels) == sorted(i["label"] for i in issues)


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
