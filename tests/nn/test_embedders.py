import numpy as np
import pytest
import spacy
import torch
from spacy.vectors import Vectors

import relabel_plugin
from relabel_plugin.nn.embedders import WordEmbedder
from tests.helpers import make_relation_record, make_typing_record, train_small


@pytest.mark.integration
@pytest.mark.parametrize("config", ["bbn_nfetc", "nyt_att"])
def test_archive_keeps_vectors_of_unseen_words(tmp_path, config):
    (tmp_path / "v").write_text("the 1 0 0\nzebra 0 1 0\nquokka 0 0 1\ntwin 0 0 1\n")
    run = train_small(config, tmp_path / "run", vectors=tmp_path / "v", epochs=1)
    (tmp_path / "v").unlink()
    predictor = relabel_plugin.load(run)

    def predict_score(word):
        if config == "nyt_att":
            return predictor.predict(make_relation_record(f"the {word}", "the", word)).score
        return predictor.predict(make_typing_record(f"the {word}", 1, 2))[0].score

    assert predict_score("Quokka") == predict_score("twin")
    assert len({predict_score("Zebra"), predict_score("Quokka"), predict_score("unlisted")}) == 3
    in_checkpoint = [name for name in torch.load(run / "best.th") if name.startswith("embedder")]
    assert in_checkpoint == (["embedder.trained"] if config == "nyt_att" else [])


@pytest.mark.parametrize("trainable", [False, True])
def test_keys_that_share_a_row_count_once(tmp_path, trainable):
    nlp = spacy.blank("en")
    nlp.vocab.vectors = Vectors(data=np.float32([[1, 0], [0, 1], [2, 2]]))
    rows = {"the": 0, "a": 0, "an": 0, "college": 1, "university": 1, "rare": 2}
    for word, row in rows.items():
        nlp.vocab.vectors.add(nlp.vocab.strings.add(word), row=row)
    nlp.to_disk(tmp_path / "pipeline")
    WordEmbedder(tmp_path, {"An": 5}, str(tmp_path / "pipeline"), trainable, most_frequent=2)
    lexicon = WordEmbedder(tmp_path, None).lexicon
    indices = lexicon.get_embedding_indices(["a", "An", "university", "rare"])
    assert lexicon.vectors[indices[:3]].tolist() == [[1, 0], [1, 0], [0, 1]]
    assert (indices[3], len(lexicon.vectors), lexicon.trainable_count) == (0, 3, 2 * trainable)
