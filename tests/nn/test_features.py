import numpy as np
import pytest
import torch

from relabel_plugin.nn.embedders import WordEmbedder
from relabel_plugin.nn.feature_cache import PassageFeatureCache, Passages
from relabel_plugin.nn.features import FeatureEncoder, Projection, _hash_word
from tests.nn.test_transformer import make_token_batch


def test_pool_returns_segment_means_of_repeated_sentences(tmp_path):
    embedder = WordEmbedder(tmp_path, {"a": 2, "b": 2, "c": 2}, dim=4)
    batch = make_token_batch(["a", "b"], ["c"], ["a", "b"])
    masks = np.array([[1, 0, 0, 0, 1], [1, 1, 1, 1, 1]], bool)
    encoder = FeatureEncoder(embedder, "float32", hashes_words=True)
    cache = PassageFeatureCache(encoder, lambda *_: Passages(batch, masks), dim=4)
    pooled = encoder.pool(cache.collate(batch, np.arange(3)))
    a, b, c = embedder(embedder.collate(batch))[:3].detach()
    expected = torch.stack([a, (a + b) / 2, 0 * c, c, b, (a + b) / 2])
    torch.testing.assert_close(pooled.view(6, -1)[:, :4], expected)


def test_word_shape_hashes_match_archive_format():
    assert [_hash_word(word, False) for word in ("Ada", "Quill", "1984")] == [[13], [13], [32]]


def test_projection_keeps_leading_components_in_order():
    sample = torch.randn(500, 6) * torch.tensor([0.01, 1, 0.01, 3, 0.01, 0.01]) + 7
    features = Projection.fit(sample, [6], 2).apply(sample, "float32")
    correlations = torch.corrcoef(torch.cat([features, sample[:, [3, 1]]], 1).T).abs()
    assert min(correlations[0, 2], correlations[1, 3]) > 0.99
    assert float(features.square().mean()) == pytest.approx(1, rel=0.02)
