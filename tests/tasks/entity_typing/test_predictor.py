import numpy as np
import pytest
from allennlp.models import load_archive

import relabel_plugin
from relabel_plugin.nn.precision import has_bfloat16
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from tests.helpers import TYPING_SAMPLE, read_jsonl, train_small

pytestmark = pytest.mark.integration


def test_batched_prediction_equals_single_prediction(typing_run):
    model, records = relabel_plugin.load(typing_run), read_jsonl(TYPING_SAMPLE / "test.jsonl")
    for record, batched in zip(records[:40], model.predict_many(records), strict=False):
        single = model.predict(record)
        assert [m.top for m in single] == [pytest.approx(m.top, abs=1e-5) for m in batched]


@pytest.mark.skipif(not has_bfloat16("cpu"), reason="needs a CPU with bfloat16")
def test_bfloat16_prediction_is_close_to_float32(tmp_path):
    run = train_small("bbn_nfetc", tmp_path / "run", precision="auto", epochs=2)
    corpus = TypingParser().read_corpus(TYPING_SAMPLE / "test.jsonl")

    def predict_probs(**overrides):
        model = load_archive(run / "model.tar.gz", overrides=overrides).model
        [(_, prediction)] = model.predict_in_batches(corpus, np.arange(100))
        return prediction.log_probs.exp()

    assert (
        0 < (predict_probs() - predict_probs(**{"model.precision": "float32"})).abs().max() < 0.02
    )
