"""An ensemble that learns what entities look like from incomplete labels."""

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from relabel_plugin.corpus.arrays import IntArray, Sentences
from relabel_plugin.nn.layers import make_host_rng
from relabel_plugin.nn.precision import make_autocast
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.encoders import FeatureReader, SpanInputs, SpanScorer

_FOLD_COUNT = 4
_SENTENCES_PER_BLOCK = 20  # adjacent sentences share a fold, since they tend to share a document
_HIDDEN_SIZE = 64
_INPUT_DROPOUT = 0.3
_BATCH_SIZE = 256
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.1
_AVERAGING_FRACTION = 0.2  # predictions use the mean weights of about this much of the steps
_EPOCH_COUNT = 5
_MIN_STEP_COUNT, _MAX_STEP_COUNT = 150, 4000
_NEGATIVES_PER_TOKEN = 0.3
_MIN_POSITIVE_FRACTION = 0.1  # of a batch


class SpanHeads:
    """One `SpanScorer` per fold, trained on the mentions against randomly sampled spans.

    An unmarked entity is rarely sampled, so the heads seldom learn it as a negative (Li et al.
    2021). Their scores are therefore not calibrated.
    """

    def __init__(
        self, sentences: Sentences, read_features: FeatureReader, outside_index: int
    ) -> None:
        self._sentences, self._read_features = sentences, read_features
        self._outside_index = outside_index
        block_size = min(_SENTENCES_PER_BLOCK, len(sentences.lengths) // (4 * _FOLD_COUNT) + 1)
        self._fold_ids = sentences.canonical_sentence_ids // block_size % _FOLD_COUNT

    def fit(self, mentions: IntArray, candidates: Tensor, max_length: int) -> None:
        """`mentions` are ranges, and `candidates` (mentions, classes) masks their given labels."""
        features, class_count = self._read_features(np.zeros(1, np.int64)), candidates.shape[1]
        sizes = features.shape[1], _HIDDEN_SIZE, class_count, self._outside_index
        scorer = SpanScorer(*sizes, _INPUT_DROPOUT, _FOLD_COUNT).to(device := features.device)
        self._average = AveragedModel(
            scorer,
            avg_fn=lambda mean, new, count: mean.lerp(new, 1 / (1 + _AVERAGING_FRACTION * count)),
        ).eval()
        optimizer = torch.optim.AdamW(
            scorer.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        span_count = len(mentions) + _NEGATIVES_PER_TOKEN * len(self._sentences.word_ids)
        fraction = max(len(mentions) / span_count, _MIN_POSITIVE_FRACTION)
        positive_count = round(_BATCH_SIZE * min(fraction, 0.5))
        step_count = _EPOCH_COUNT * len(mentions) // positive_count
        step_count = min(max(step_count, _MIN_STEP_COUNT), _MAX_STEP_COUNT)

        rng, keys = make_host_rng(), np.sort(span_ranges.encode_ranges(mentions))
        epoch_count = step_count * positive_count // len(mentions) + 1
        order = np.concatenate([rng.permutation(len(mentions)) for _ in range(epoch_count)])
        outside = torch.arange(class_count) == self._outside_index
        for indices in order[: step_count * positive_count].reshape(step_count, -1):
            sampled = span_ranges.sample_ranges(
                self._sentences, _BATCH_SIZE - len(indices), max_length, rng
            )
            sampled = sampled[~span_ranges.match_ranges(sampled, keys)]
            ranges = np.vstack([mentions[indices], sampled])
            targets = torch.cat([candidates[indices], outside.expand(len(sampled), -1)]).to(device)
            log_probs = self._compute_logits(scorer, ranges).log_softmax(2)
            losses = -log_probs.masked_fill(~targets, -1e4).logsumexp(2)  # (folds, batch)
            optimizer.zero_grad()
            (losses * ~self._mask_own_folds(ranges).to(device)).mean().backward()
            optimizer.step()
            self._average.update_parameters(scorer)

    @torch.no_grad()
    def predict(self, ranges: IntArray) -> Tensor:
        """(spans, classes) log odds against O. The head that held a span out weighs most."""
        logits = self._compute_logits(self._average, ranges).cpu()
        held_out = (logits * self._mask_own_folds(ranges).unsqueeze(2)).sum(0)
        logits = (logits.mean(0) + held_out) / 2
        return logits - logits[:, self._outside_index, None]

    def _compute_logits(self, scorer: torch.nn.Module, ranges: IntArray) -> Tensor:
        with make_autocast("auto", next(scorer.parameters()).device):
            return scorer(SpanInputs(self._sentences, ranges, self._read_features))

    def _mask_own_folds(self, ranges: IntArray) -> Tensor:  # (folds, spans)
        fold_ids = self._fold_ids[span_ranges.find_sentence_indices(self._sentences, ranges[:, 0])]
        return to_device(fold_ids == np.arange(_FOLD_COUNT)[:, None], torch.device("cpu"))
