"""Combining span scores with the given mentions. The equations are those of docs/ner.md."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, lengths_to_offsets, select_disjoint
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.settings import SpanSettings

_FIXED_LOGIT_OFFSET = 30.0  # outweighs any score


@dataclass
class GivenMentions:
    ranges: IntArray  # (mentions, 2), disjoint
    candidates: Tensor  # (mentions, classes)
    is_fixed: Tensor  # (mentions,): never changed
    is_rare_class: Tensor  # (classes,): never given to another span


def compute_posterior(
    ranges: IntArray,
    logits: Tensor,
    given: GivenMentions,
    outside_index: int,
    settings: SpanSettings,
) -> Tensor:
    """(spans, classes), from `logits` against O. Spans with P(entity) > 0.5 are disjoint."""
    is_given = span_ranges.match_ranges(ranges, np.sort(span_ranges.encode_ranges(given.ranges)))
    given_mask = torch.from_numpy(is_given)
    class_bias = _estimate_class_bias(logits[given_mask], ranges[is_given], given)
    logits = logits + settings.class_bias_scale * class_bias
    logits -= _FIXED_LOGIT_OFFSET * (~given_mask.unsqueeze(1) & given.is_rare_class)
    logits[:, outside_index] = -torch.inf
    multiword_offset, prior_offset = estimate_offsets(
        ranges, logits.logsumexp(1).numpy(), is_given, settings
    )
    logits += multiword_offset * torch.from_numpy(np.diff(ranges) > 1)

    fractions = sum_covered_fractions(ranges, given)  # (spans, classes + 2)
    by_class, covered = fractions[:, :-2], fractions[:, -2]
    fixed_offsets = _FIXED_LOGIT_OFFSET * ((fractions[:, -1] > 0) & given_mask)
    other_type = (covered.unsqueeze(1) - by_class) / covered.clamp(min=1e-3).unsqueeze(1)
    penalties = settings.other_type_penalty + prior_offset + fixed_offsets.unsqueeze(1)
    scores = (logits.sub_(penalties * other_type).logsumexp(1) + fixed_offsets).numpy()  # Eq. 1
    is_unmarked, is_fragment = (covered == 0).numpy(), ((covered > 0) & (covered < 0.99)).numpy()
    ranks = scores + (settings.boundary_offset + prior_offset) * is_given
    ranks -= settings.fragment_penalty * is_fragment  # Eq. 2
    margins = scores + (settings.given_offset + prior_offset) * is_given
    margins -= (settings.unmarked_penalty + prior_offset) * is_unmarked
    overlap_margins = _compute_overlap_margins(ranges, ranks, margins > 0, settings.min_margin)
    margins = np.minimum(margins, overlap_margins)  # Eq. 3
    entity_probs = torch.from_numpy(settings.sharpness * margins).float().sigmoid()
    posterior = entity_probs.unsqueeze(1) * (settings.sharpness * logits).softmax(1)
    posterior[:, outside_index] = 1 - entity_probs
    return posterior


def estimate_offsets(
    ranges: IntArray, scores: np.ndarray, is_given: np.ndarray, settings: SpanSettings
) -> tuple[float, float]:
    """The offsets of long spans and of given labels, from how many predicted spans are given.

    A dictionary lists far fewer long names than short ones, and clean labels lack few of either.
    """
    is_multiword = np.diff(ranges)[:, 0] > 1
    scores = scores + settings.initial_multiword_offset * is_multiword
    predicted = np.flatnonzero(scores > 0)
    predicted = predicted[select_disjoint(ranges[predicted], scores[predicted])]
    short, long, overall = (
        (is_given[indices].sum() + 1) / (len(indices) + 2)
        for indices in (
            predicted[~is_multiword[predicted]],
            predicted[is_multiword[predicted]],
            predicted,
        )
    )
    multiword_offset = np.clip(1 + 2 * np.log(short / long), 0, settings.max_multiword_offset)
    excess = max(float(logit(overall) - logit(settings.typical_coverage)), 0)
    return float(multiword_offset), settings.label_prior_scale * excess


def _estimate_class_bias(logits: Tensor, ranges: IntArray, given: GivenMentions) -> Tensor:
    """(classes,): favors a class whose own mentions score low, since it is often left unmarked.

    `logits` and `ranges` are those of the given mentions (Elkan and Noto 2008).
    """
    probs = logits[np.argsort(span_ranges.encode_ranges(ranges))].softmax(1)
    candidates = given.candidates[np.argsort(span_ranges.encode_ranges(given.ranges))]
    means = (probs * candidates).sum(0) / candidates.sum(0).clamp(min=1)
    return -(means / means.max().clamp(min=1e-6)).clamp(min=0.3).log()


def sum_covered_fractions(ranges: IntArray, given: GivenMentions) -> Tensor:
    """The fractions of given mentions that each span covers: by label, in all, and if fixed."""
    lengths = np.diff(given.ranges)[:, 0]
    columns = given.candidates, torch.ones(len(lengths), 1), given.is_fixed.unsqueeze(1)
    table = functional.pad(torch.cat(columns, 1) / torch.from_numpy(lengths[:, None]), (0, 0, 1, 0))
    rows = np.zeros(max(ranges.max(), given.ranges.max()), np.int64)  # by token; row 0 is zeros
    rows[span_ranges.list_range_tokens(given.ranges)] = 1 + np.arange(len(lengths)).repeat(lengths)
    offsets = torch.from_numpy(lengths_to_offsets(np.diff(ranges)[:, 0])[:-1])
    indices = torch.from_numpy(rows[span_ranges.list_range_tokens(ranges)])
    return functional.embedding_bag(indices, table, offsets, mode="sum")


def _compute_overlap_margins(
    ranges: IntArray, ranks: np.ndarray, is_eligible: np.ndarray, min_margin: float
) -> np.ndarray:
    """Each span's rank minus that of the best span that overlaps it, after a greedy selection."""
    is_selected, eligible = np.zeros(len(ranges), bool), np.flatnonzero(is_eligible)
    is_selected[eligible[select_disjoint(ranges[eligible], ranks[eligible])]] = True
    lengths, tokens = np.diff(ranges)[:, 0], span_ranges.list_range_tokens(ranges)

    def find_best_overlapping(mask: np.ndarray) -> np.ndarray:
        by_token = np.full(ranges.max(), -np.inf)
        np.maximum.at(by_token, tokens, np.where(mask, ranks, -np.inf).repeat(lengths))
        return np.maximum.reduceat(by_token[tokens], lengths_to_offsets(lengths)[:-1])

    return np.where(
        is_selected,
        np.maximum(ranks - find_best_overlapping(is_eligible & ~is_selected), min_margin),
        np.minimum(ranks - find_best_overlapping(is_selected), -min_margin),
    )
