"""The held-out evaluation of a relation network."""

from dataclasses import replace

import numpy as np

from relabel_plugin.corpus.base import Split
from relabel_plugin.formats.relation_records import NA_NAMES
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.curve import Curve, plot_curves, write_curve
from relabel_plugin.tasks.relations.corpus import BagCorpus
from relabel_plugin.tasks.scorer import Scorer


class RelationScorer(Scorer):
    def compute_metrics(self, split: Split, outputs: np.ndarray) -> dict[str, float]:
        return self._compute_curve(split, outputs).compute_metrics()

    def evaluate_test_split(
        self, split: Split, outputs: np.ndarray, run: RunDirectory
    ) -> dict[str, float]:
        """Adds the precision-recall curve, and the One, Two and All settings of Table 2."""
        corpus, bags = split.corpus, split.example_indices
        assert isinstance(corpus, BagCorpus)
        curve = self._compute_curve(split, outputs)
        write_curve(run.curve_path, curve)
        plot_curves(run.curve_plot_path, [(run.path.resolve().name, curve)])
        metrics = self.evaluate_split(split, outputs)
        if len(large_bags := bags[corpus.bag_sizes[bags] > 1]):
            for setting, size in {"one": 1, "two": 2, "all": int(corpus.bag_sizes.max())}.items():
                indices, sizes = corpus.sample_sentences(bags, size, np.random.default_rng(0))
                subset = Split(
                    replace(corpus, sentence_indices=indices, bag_sizes=sizes), large_bags
                )
                curve = self._compute_curve(subset, self.predict_outputs(subset))
                values = curve.compute_precision_at_ranks()
                metrics |= {f"{setting}_{name}": value for name, value in values.items()}
        return metrics

    def _compute_curve(self, split: Split, log_scores: np.ndarray) -> Curve:
        classes = self.network.classes
        # The test file may use another of the NA names than the training file.
        na_labels = {self.network.negative_label, *(x for x in NA_NAMES if x not in classes)}
        fact_sets = [set(labels) - na_labels for labels in split.corpus.label_sets]
        columns = [index for index, label in enumerate(classes) if label not in na_labels]
        is_fact = np.array([[classes[i] in facts for i in columns] for facts in fact_sets])
        set_ids = split.corpus.candidate_set_ids[split.example_indices]
        fact_count = int(np.array([len(facts) for facts in fact_sets])[set_ids].sum())
        return Curve.from_scores(log_scores[:, columns], is_fact[set_ids], fact_count)
