"""Proposing the spans that may be entities, and estimating the true class of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, encode_label_sets
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import write_atomically, write_json
from relabel_plugin.io.progress import make_progress_bar
from relabel_plugin.nn.layers import make_host_rng
from relabel_plugin.nn.precision import make_autocast
from relabel_plugin.nn.segments import to_device
from relabel_plugin.nn.token_features import split_tokens
from relabel_plugin.relabeling.cross_validation import CrossValidationTrainer, compute_association
from relabel_plugin.relabeling.estimator import LabelEstimator
from relabel_plugin.relabeling.reviewed_labels import ReviewedLabels
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.collocations import compute_cohesion
from relabel_plugin.tasks.ner.common_words import trim_common_words
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.tasks.ner.encoders import Spans, SpanScorer, collate_spans
from relabel_plugin.tasks.ner.network import MIN_FEATURE_DIM
from relabel_plugin.tasks.ner.posterior import (
    GivenMentions,
    compute_posterior,
    sum_covered_fractions,
)
from relabel_plugin.tasks.ner.settings import SpanSettings
from relabel_plugin.tasks.ner.tagged_mentions import add_tagged_mentions

_SPANS_PER_CHUNK = 8192
_BOUNDARY_DIM = 40  # of a token at or beside a span's boundary, in the span's embedding


class _ScoredSpans(NamedTuple):
    corpus: SpanCorpus  # its examples are the given and the proposed spans
    logits: Tensor  # (spans, classes): out-of-fold log odds against O
    posterior: Tensor  # (spans, classes)


class _SpanHeads(SpanScorer):
    def forward(self, inputs: tuple[Tensor, Spans]) -> Tensor:
        with make_autocast("auto", inputs[0].device):
            return super().forward(inputs)


class SpanEstimator(LabelEstimator):
    """Trains a `SpanScorer` per fold on the mentions, against randomly sampled spans.

    An unmarked entity is rarely sampled, so the heads seldom learn it as a negative (Li et al.
    2021). Their scores are therefore not calibrated.
    """

    SETTINGS_CLASS = SpanSettings
    settings: SpanSettings

    def write_estimate(
        self, labels: ReviewedLabels, train_indices: IntArray, round_count: int
    ) -> None:
        corpus, settings, run = labels.make_original_corpus(), self.settings, self.run
        assert isinstance(corpus, SpanCorpus)
        self._corpus, self._outside_index = corpus, self.network.classes.index(OUTSIDE)
        self._cohesion = (compute_cohesion(corpus.sentences) - settings.min_cohesion).clip(min=0)
        given = self._read_given_mentions()
        given = add_tagged_mentions(given, corpus, self.network.classes, settings)
        self._train_heads(given.ranges, given.candidates)
        is_informative = not self._has_random_labels(given)
        spans = self._score_spans(given, settings)
        if not is_informative:
            spans = spans._replace(posterior=spans.logits.softmax(1))
        elif round_count > 1 and settings.self_training:
            spans = self._self_train(spans, given)
        corpus, logits, posterior = spans
        name_ids = corpus.get_name_ids()
        texts = torch.cat(list(map(self._embed_spans, _split_ranges(corpus.ranges))))
        texts = _pool_by_name(texts.div_(texts.std()), name_ids, settings.embedding_pooling_weight)
        entity_probs = 1 - posterior[:, self._outside_index]
        features = _compute_span_features(corpus.ranges, logits, entity_probs, given).half()
        for path, values in (
            (
                run.embeddings_path,
                torch.cat([texts.half(), settings.span_feature_weight * features], 1),
            ),
            (run.pred_probs_path, logits.softmax(1)),
            (run.posterior_path, posterior),
        ):
            DiskArray.from_chunks(path, values.shape, [values.numpy()])
        with write_atomically(run.ranges_path) as stream:
            np.save(stream, corpus.ranges)
        write_json(run.noise_model_path, {"is_informative": is_informative})

    def add_proposals(self, corpus: SpanCorpus) -> SpanCorpus:
        return corpus.add_ranges(np.load(self.run.ranges_path)).sort_examples()

    def _read_given_mentions(self) -> GivenMentions:
        corpus, indices = self._corpus, self._corpus.find_mentions()
        label_sets = encode_label_sets(corpus.label_sets, self.network.classes)
        candidates = label_sets[corpus.candidate_set_ids[indices]]
        first_positions = np.unique(corpus.get_link_ids()[indices], return_index=True)[1]
        is_rare_class = candidates[first_positions].sum(0) < self.settings.min_class_group_count
        is_fixed = corpus.verified[indices] | (candidates & is_rare_class).any(1)
        trimmed = trim_common_words(corpus.sentences, corpus.ranges[indices], self.settings)
        ranges = np.where(is_fixed[:, None], corpus.ranges[indices], trimmed)
        is_kept = (ranges[:, 0] < ranges[:, 1]) & candidates.any(1)
        masks = candidates[is_kept], is_fixed[is_kept], is_rare_class
        return GivenMentions(ranges[is_kept], *map(torch.from_numpy, masks))

    def _score_spans(self, given: GivenMentions, settings: SpanSettings) -> _ScoredSpans:
        ranges = np.vstack([given.ranges, *self._propose_ranges()])
        corpus = self._corpus.add_ranges(ranges).sort_examples()
        logits = self._predict_logits(corpus.ranges)
        scores = _pool_by_name(logits.clone(), corpus.get_name_ids(), settings.logit_pooling_weight)
        penalties = settings.cohesion_penalty * self._cohesion[corpus.ranges].sum(1, keepdims=True)
        scores -= torch.from_numpy(penalties)
        posterior = compute_posterior(corpus.ranges, scores, given, self._outside_index, settings)
        return _ScoredSpans(corpus, logits, posterior)

    def _self_train(self, spans: _ScoredSpans, given: GivenMentions) -> _ScoredSpans:
        """New heads learn the entities of the posterior, and so need none of its offsets."""
        labels = spans.posterior.argmax(1)
        if not (is_entity := labels != self._outside_index).any():
            return spans
        candidates = functional.one_hot(labels[is_entity], spans.posterior.shape[1]).bool()
        self._train_heads(spans.corpus.ranges[is_entity.numpy()], candidates)
        settings = replace(
            self.settings,
            max_multiword_offset=0.0,
            class_bias_scale=0.0,
            unmarked_penalty=self.settings.self_training_unmarked_penalty,
        )
        return self._score_spans(given, settings)

    def _train_heads(self, mentions: IntArray, candidates: Tensor) -> None:
        network, settings, sentences = self.network, self.settings, self._corpus.sentences
        block_size = min(
            settings.block_size, len(sentences.lengths) // (4 * settings.fold_count) + 1
        )
        self._fold_ids = sentences.canonical_sentence_ids // block_size % settings.fold_count
        sizes = network.features.dim, settings.hidden_size, len(network.classes)
        heads = _SpanHeads(*sizes, self._outside_index, settings.input_dropout, settings.fold_count)
        self._trainer = CrossValidationTrainer(heads.to(network.device), settings)
        mention_count, token_count = len(mentions), len(sentences.word_ids)
        fraction = mention_count / (mention_count + settings.negatives_per_token * token_count)
        positive_count = round(
            settings.batch_size * np.clip(fraction, settings.min_positive_fraction, 0.5)
        )
        step_count = settings.epoch_count * mention_count // positive_count
        step_count = min(max(step_count, settings.min_steps), settings.max_steps)

        rng, keys = make_host_rng(), np.sort(span_ranges.encode_ranges(mentions))
        epoch_count = step_count * positive_count // mention_count + 1
        order = np.concatenate([rng.permutation(mention_count) for _ in range(epoch_count)])
        outside = torch.arange(len(network.classes)) == self._outside_index
        batches = order[: step_count * positive_count].reshape(step_count, -1)
        for indices in make_progress_bar(batches, "Estimating", unit="step"):
            starts = rng.integers(token_count, size=settings.batch_size - positive_count)
            sampled = span_ranges.sample_ranges(sentences, starts, int(network.max_length), rng)
            sampled = sampled[~span_ranges.match_ranges(sampled, keys)]
            ranges = np.vstack([mentions[indices], sampled])
            targets = torch.cat([candidates[indices], outside.expand(len(sampled), -1)])
            inputs, fold_ids = self._collate_ranges(ranges), self._get_fold_ids(ranges)
            self._trainer.take_step(inputs, fold_ids, targets.to(network.device))

    def _propose_ranges(self) -> list[IntArray]:
        proposals, sentences = [], self._corpus.sentences
        for tokens in make_progress_bar(split_tokens(sentences), "Proposing spans", unit="chunk"):
            ranges = span_ranges.enumerate_ranges(sentences, tokens, int(self.network.max_length))
            entity_probs = 1 - self._predict_logits(ranges).softmax(1)[:, self._outside_index]
            proposals.append(
                ranges[entity_probs.logit().numpy() > self.settings.min_proposal_logit]
            )
        return proposals

    def _has_random_labels(self, given: GivenMentions) -> bool:
        """Whether the heads fail to predict the mentions' positions, or their types."""
        sentences, ranges, settings = self._corpus.sentences, given.ranges, self.settings
        indices, lengths = sentences.find_sentence_indices(ranges[:, 0]), np.diff(ranges)[:, 0]
        starts = make_host_rng().integers(
            sentences.offsets[indices], sentences.offsets[indices + 1] - lengths + 1
        )
        logits = self._predict_logits(ranges)
        shifted_logits = self._predict_logits(np.column_stack([starts, starts + lengths]))
        outside_probs = torch.cat([logits, shifted_logits]).softmax(1)[:, [self._outside_index]]
        is_shifted = torch.arange(2 * len(ranges)).unsqueeze(1) >= len(ranges)
        logits[:, self._outside_index] = -torch.inf
        minority_count = len(ranges) - int(given.candidates.sum(0).max())
        return any(
            count >= settings.min_null_result_count
            and compute_association(probs, labels.float(), torch.arange(len(probs)))
            < settings.min_association
            for count, probs, labels in (
                (int((starts != ranges[:, 0]).sum()), outside_probs, is_shifted),
                (minority_count, logits.softmax(1), given.candidates),
            )
        )

    def _predict_logits(self, ranges: IntArray) -> Tensor:
        """(spans, classes): out-of-fold log odds against O, on the CPU."""
        chunks = [
            self._trainer.predict_logits(self._collate_ranges(c), self._get_fold_ids(c)).cpu()
            for c in _split_ranges(ranges)
        ]
        return (logits := torch.cat(chunks)) - logits[:, self._outside_index, None]

    def _embed_spans(self, ranges: IntArray) -> Tensor:
        """(spans, 256): leading components of the mean, of the ends and of the neighbors."""
        features, spans = self._collate_ranges(ranges)
        starts, ends, inner = spans.gather_features(features)
        parts = [spans.average_inner(inner[:, :MIN_FEATURE_DIM].contiguous())]
        for pairs, rows in ((starts, spans.start_rows), (ends, spans.end_rows)):
            parts.append(pairs.unflatten(1, (2, -1))[:, :, :_BOUNDARY_DIM].flatten(1)[rows])
        return torch.cat(parts, 1).cpu()

    def _collate_ranges(self, ranges: IntArray) -> tuple[Tensor, Spans]:
        token_indices, spans = collate_spans(self._corpus.sentences, ranges, self.network.device)
        return self.network.features.get_features(self._corpus, token_indices), spans

    def _get_fold_ids(self, ranges: IntArray) -> Tensor:
        indices = self._corpus.sentences.find_sentence_indices(ranges[:, 0])
        return to_device(self._fold_ids[indices], self.network.device)


def _split_ranges(ranges: IntArray) -> list[IntArray]:
    return np.split(ranges, range(_SPANS_PER_CHUNK, len(ranges), _SPANS_PER_CHUNK))


def _compute_span_features(
    ranges: IntArray, logits: Tensor, entity_probs: Tensor, given: GivenMentions
) -> Tensor:
    """(spans, classes + 6): the scores, the length, and the overlap with given mentions."""
    lengths = torch.from_numpy(np.diff(ranges))
    covered = sum_covered_fractions(ranges, given)[:, -2:-1]
    flags = lengths > 1, lengths > 2, covered > 0, covered > 1.5, (covered > 0) & (covered < 0.99)
    return torch.cat([logits.clamp(-6, 6) / 3, entity_probs.unsqueeze(1), *flags], 1)


def _pool_by_name(values: Tensor, name_ids: IntArray, weight: float) -> Tensor:
    """Changes `values` in place."""
    ids = torch.from_numpy(name_ids)
    counts = torch.bincount(ids).unsqueeze(1)
    means = values.new_zeros(len(counts), values.shape[1]).index_add_(0, ids, values) / counts
    return values.lerp_(means[ids], weight)
