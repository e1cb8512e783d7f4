import numpy as np
import torch

from relabel_plugin.corpus.arrays import SentencesBuilder
from relabel_plugin.tasks.ner.encoders import SpanScorer, collate_spans
from relabel_plugin.tasks.ner.ranges import enumerate_ranges


def test_scorer_equals_perceptron_on_concatenated_features():
    builder, features = SentencesBuilder(), torch.randn(6, 4)
    for tokens in ("abcd", "", "ef"):
        builder.add_sentence(list(tokens))
    sentences, scorer = builder.build(), SpanScorer(4, 5, 3, 0, 0.5, head_count=2).eval()
    torch.nn.init.normal_(scorer.length_bias)
    ranges = enumerate_ranges(sentences, np.arange(6), 3)
    assert len(ranges) == (3 + 3 + 2 + 1) + (2 + 1)
    token_indices, spans = collate_spans(sentences, ranges, features.device)
    logits = scorer((features[token_indices], spans))

    weights = torch.cat([scorer.start_weights, scorer.end_weights, scorer.inner_weights])
    for row, (start, end) in enumerate(ranges.tolist()):
        previous = torch.zeros(4) if start in (0, 4) else features[start - 1]
        following = torch.zeros(4) if end in (4, 6) else features[end]
        parts = previous, features[start], features[end - 1], following, features[start:end].mean(0)
        hidden = (torch.cat(parts) @ weights + scorer.length_bias[end - start - 1]).relu()
        expected = hidden[5:] @ scorer.output_weights[1] + scorer.output_bias[1, 0]
        torch.testing.assert_close(logits[1, row], expected)
