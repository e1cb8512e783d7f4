import pytest

import relabel_plugin
from tests.helpers import RELATION_SAMPLE, make_relation_record, read_jsonl, train_small

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("selector", ["at_least_one", "shared_attention", "relation_attention"])
def test_bag_scores_ignore_batch_and_labels(tmp_path, selector):
    run = train_small("nyt_att", tmp_path / "run", {"model.selector.type": selector}, epochs=1)
    model, records = relabel_plugin.load(run), read_jsonl(RELATION_SAMPLE / "test.jsonl")
    for prediction in list(model.predict_file(RELATION_SAMPLE / "test.jsonl"))[:40]:
        bag = [
            records[evidence["line"] - 1] | {"relation": "x"} for evidence in prediction["evidence"]
        ]
        assert model.predict({"sentences": bag}).scores == pytest.approx(
            prediction["scores"], abs=1e-5
        )
        assert sum(evidence["weight"] for evidence in prediction["evidence"]) == pytest.approx(
            1, abs=1e-4
        )


def test_large_bag_uses_all_sentences(relation_run):
    filler = [
        make_relation_record(f"news of Fenwick pushed Ada off page {n}", "Ada", "Fenwick")
        for n in range(4000)
    ]
    informative = make_relation_record(
        "Ada was born in Fenwick , the eldest of five children", "Ada", "Fenwick"
    )
    result = relabel_plugin.load(relation_run).predict({"sentences": [*filler, informative]})
    assert len(result.evidence) == 4001
    assert result.evidence[0].text.startswith("Ada was born")
