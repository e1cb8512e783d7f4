import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from tests.helpers import make_typing_record


@pytest.mark.integration
def test_predict_text_equals_tokenized_input(typing_run, relation_run):
    predictor, text = relabel_plugin.load(typing_run), "Ada Quill was born in Fenwick."
    [raw] = predictor.predict_text(text, [(22, 29)])
    [tokenized] = predictor.predict(make_typing_record("Ada Quill was born in Fenwick .", 5, 6))
    assert (raw.start, raw.end, raw.top) == (22, 29, tokenized.top)
    assert (raw.type, raw.score) == next(iter(raw.top.items()))

    result = relabel_plugin.load(relation_run).predict_text(text, head=(0, 9), tail=(22, 29))
    assert (result.head, result.relation, result.tail) == ("Ada Quill", "born_in", "Fenwick")
    assert [evidence.text for evidence in result.evidence] == [text]
    with pytest.raises(InputError, match="record 1: span outside its sentence"):
        predictor.predict_text(text, [(22, 99)])
