"""The metrics of a fact network, over the pairs that its corpus has."""

import numpy as np
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, encode_label_sets
from relabel_plugin.corpus.base import Split
from relabel_plugin.formats.fact_records import NA
from relabel_plugin.tasks.curve import Curve
from relabel_plugin.tasks.facts.calibration import compute_shift, fit_calibration
from relabel_plugin.tasks.facts.network import PairPrediction
from relabel_plugin.tasks.scorer import Scorer


class FactScorer(Scorer):
    TUNES_ON_NOISY_LABELS = True

    def select_outputs(self, prediction: PairPrediction) -> Tensor:
        return prediction.raw_log_odds

    def tune_decoding(self, split: Split, outputs: np.ndarray) -> None:
        network, is_relation = self.network, self.network.is_relation.cpu().numpy()
        is_used = is_relation & ~np.isin(network.classes, network.uncalibrated_labels)
        log_odds, is_labeled = np.where(is_used, outputs, -np.inf), self._encode_labels(split)
        network.calibration.copy_(fit_calibration(log_odds, is_labeled, not split.is_noisy))
        probs = network.compute_probabilities(outputs)
        network.calibration[1] += compute_shift(probs[is_labeled & is_relation])

    def get_predicted_classes(self, outputs: np.ndarray) -> IntArray:
        probs = self.network.compute_probabilities(outputs)
        return np.where(probs.max(1) >= 0.5, probs.argmax(1), self.network.classes.index(NA))

    def compute_metrics(self, split: Split, outputs: np.ndarray) -> dict[str, float]:
        columns = self.network.is_relation.cpu().numpy()
        counts = split.corpus.count_labels(split.example_indices)
        probs, is_fact = self.network.compute_probabilities(outputs), self._encode_labels(split)
        fact_count = counts.total() - counts[NA]
        return Curve.from_scores(
            probs[:, columns], is_fact[:, columns], fact_count
        ).compute_metrics()

    def _encode_labels(self, split: Split) -> np.ndarray:
        """(pairs, classes)."""
        label_sets = encode_label_sets(split.corpus.label_sets, self.network.classes)
        return label_sets[split.corpus.candidate_set_ids[split.example_indices]]
