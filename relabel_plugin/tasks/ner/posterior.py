"""Combining span scores with the given mentions. The equations are those of docs/ner.md."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, lengths_to_offsets, select_disjoint
from relabel_plugin.tasks.ner import ranges as span_ranges

# All in log odds. `trust` is added to those that favor the given labels.
_INITIAL_MULTIWORD_BONUS, _MAX_MULTIWORD_BONUS = 1.5, 2.5
_GIVEN_BONUS = 2.0
_UNMARKED_PENALTY = 0.5
_OTHER_TYPE_PENALTY = 1.0
_BOUNDARY_BONUS = 0.5
_FRAGMENT_PENALTY = 2.0
_TRUSTED_BONUS = 30.0

_TYPICAL_COVERAGE = 0.65  # for which `trust` is 0
_TRUST_SCALE = _CLASS_BIAS_SCALE = 1.5
_SHARPNESS = 2.0
_MIN_MARGIN = 0.1


@dataclass
class GivenMentions:
    ranges: IntArray  # (mentions, 2), disjoint
    candidates: Tensor  # (mentions, classes)
    is_trusted: Tensor  # (mentions,): never changed
    is_rare_class: Tensor  # (classes,): never given to another span


def compute_posterior(
    ranges: IntArray, logits: Tensor, given: GivenMentions, outside_index: int
) -> Tensor:
    """(spans, classes), from `logits` against O. Spans with P(entity) > 0.5 are disjoint."""
    is_given = span_ranges.match_ranges(ranges, np.sort(span_ranges.encode_ranges(given.ranges)))
    is_multiword = np.diff(ranges)[:, 0] > 1
    given_mask = torch.from_numpy(is_given)
    logits = logits + _estimate_class_bias(logits[given_mask], ranges[is_given], given)
    logits -= _TRUSTED_BONUS * (~given_mask.unsqueeze(1) & given.is_rare_class)
    logits[:, outside_index] = -torch.inf
    multiword_bonus, trust = estimate_coverage(ranges, logits.logsumexp(1).numpy(), is_given)
    logits += multiword_bonus * torch.from_numpy(is_multiword).unsqueeze(1)

    shares = sum_mention_shares(ranges, given)  # (spans, classes + 2)
    by_class, covered, is_trusted = shares[:, :-2], shares[:, -2], shares[:, -1].numpy() > 0
    is_protected = torch.from_numpy(is_trusted & is_given).unsqueeze(1)
    other_type = (covered.unsqueeze(1) - by_class) / covered.clamp(min=1e-3).unsqueeze(1)
    logits -= (_OTHER_TYPE_PENALTY + trust + _TRUSTED_BONUS * is_protected) * other_type  # Eq. 1
    scores = logits.logsumexp(1).numpy() + _TRUSTED_BONUS * (is_trusted & is_given)
    is_unmarked, is_fragment = (covered == 0).numpy(), ((covered > 0) & (covered < 0.99)).numpy()
    margins = scores + (_GIVEN_BONUS + trust) * is_given - (_UNMARKED_PENALTY + trust) * is_unmarked
    ranks = scores + (_BOUNDARY_BONUS + trust) * is_given - _FRAGMENT_PENALTY * is_fragment  # Eq. 2

    margins = np.minimum(margins, _compare_with_rivals(ranges, ranks, margins > 0))  # Eq. 3
    entity_probs = torch.from_numpy(_SHARPNESS * margins).float().sigmoid()
    posterior = entity_probs.unsqueeze(1) * (_SHARPNESS * logits).softmax(1)
    posterior[:, outside_index] = 1 - entity_probs
    return posterior


def estimate_coverage(
    ranges: IntArray, scores: np.ndarray, is_given: np.ndarray
) -> tuple[float, float]:
    """The bonus of long spans and the trust, from the fractions of predicted spans that are given.

    A dictionary lists far fewer long names than short ones, and clean labels lack few of either.
    """
    is_multiword = np.diff(ranges)[:, 0] > 1
    scores = scores + _INITIAL_MULTIWORD_BONUS * is_multiword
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
    bonus = np.clip(1 + 2 * np.log(short / long), 0, _MAX_MULTIWORD_BONUS)
    return float(bonus), _TRUST_SCALE * max(float(logit(overall) - logit(_TYPICAL_COVERAGE)), 0)


def _estimate_class_bias(logits: Tensor, ranges: IntArray, given: GivenMentions) -> Tensor:
    """(classes,): favors a class whose own mentions score low, since it is often left unmarked.

    `logits` and `ranges` are those of the given mentions (Elkan and Noto 2008).
    """
    probs = logits[np.argsort(span_ranges.encode_ranges(ranges))].softmax(1)
    candidates = given.candidates[np.argsort(span_ranges.encode_ranges(given.ranges))]
    means = (probs * candidates).sum(0) / candidates.sum(0).clamp(min=1)
    return -_CLASS_BIAS_SCALE * (means / means.max().clamp(min=1e-6)).clamp(min=0.3).log()


def sum_mention_shares(ranges: IntArray, given: GivenMentions) -> Tensor:
    """The fractions of given mentions that each span covers: by label, in all, and if trusted."""
    lengths = np.diff(given.ranges)[:, 0]
    columns = given.candidates, torch.ones(len(lengths), 1), given.is_trusted.unsqueeze(1)
    table = functional.pad(torch.cat(columns, 1) / torch.from_numpy(lengths[:, None]), (0, 0, 1, 0))
    rows = np.zeros(max(ranges.max(), given.ranges.max()), np.int64)  # by token; row 0 is zeros
    rows[span_ranges.list_range_tokens(given.ranges)] = 1 + np.arange(len(lengths)).repeat(lengths)
    offsets = torch.from_numpy(lengths_to_offsets(np.diff(ranges)[:, 0])[:-1])
    indices = torch.from_numpy(rows[span_ranges.list_range_tokens(ranges)])
    return functional.embedding_bag(indices, table, offsets, mode="sum")


def _compare_with_rivals(
    ranges: IntArray, ranks: np.ndarray, is_eligible: np.ndarray
) -> np.ndarray:
    """Each span's rank minus that of its best overlapping rival, after a greedy selection."""
    is_selected, eligible = np.zeros(len(ranges), bool), np.flatnonzero(is_eligible)
    is_selected[eligible[select_disjoint(ranges[eligible], ranks[eligible])]] = True
    lengths, tokens = np.diff(ranges)[:, 0], span_ranges.list_range_tokens(ranges)

    def find_best_overlapping(is_rival: np.ndarray) -> np.ndarray:
        by_token = np.full(ranges.max(), -np.inf)
        np.maximum.at(by_token, tokens, np.where(is_rival, ranks, -np.inf).repeat(lengths))
        return np.maximum.reduceat(by_token[tokens], lengths_to_offsets(lengths)[:-1])

    return np.where(
        is_selected,
        np.maximum(ranks - find_best_overlapping(is_eligible & ~is_selected), _MIN_MARGIN),
        np.minimum(ranks - find_best_overlapping(is_selected), -_MIN_MARGIN),
    )
