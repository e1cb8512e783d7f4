"""Proposing the spans that may be entities, and estimating the true class of each."""

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, encode_label_sets
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import write_atomically, write_json
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.common_words import trim_common_words
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.tasks.ner.encoders import FeatureReader, SpanInputs
from relabel_plugin.tasks.ner.features import embed_spans, split_tokens
from relabel_plugin.tasks.ner.posterior import GivenMentions, compute_posterior, sum_mention_shares
from relabel_plugin.tasks.ner.span_heads import SpanHeads

_MIN_PROPOSAL_SCORE = -2.0  # in log odds
# The weights of the mean over the spans with the same text.
_NAME_POOLING, _EMBEDDING_POOLING = 0.4, 0.8
_STRUCTURE_WEIGHT = 6.0  # in an embedding, relative to the deviation of the text's features
_MIN_NAMES_PER_CLASS = 5  # with fewer, the heads cannot judge the mentions of a class
_SPANS_PER_CHUNK = 8192


def write_estimate(
    corpus: SpanCorpus,
    classes: list[str],
    read_features: FeatureReader,
    max_length: int,
    run: RunDirectory,
) -> None:
    """Store the sorted ranges of all examples, and their predictions, posteriors and embeddings."""
    sentences, outside_index = corpus.sentences, classes.index(OUTSIDE)
    given = _read_given_mentions(corpus, classes)
    heads = SpanHeads(sentences, read_features, outside_index)
    heads.fit(given.ranges, given.candidates, max_length)

    proposals = [given.ranges]
    for tokens in split_tokens(sentences, np.arange(len(sentences.lengths))):
        ranges = span_ranges.enumerate_ranges(sentences, tokens, max_length)
        entity_probs = 1 - heads.predict(ranges).softmax(1)[:, outside_index]
        proposals.append(ranges[entity_probs.logit().numpy() > _MIN_PROPOSAL_SCORE])
    corpus = corpus.add_ranges(np.vstack(proposals)).sort_examples()

    chunks = np.split(corpus.ranges, range(_SPANS_PER_CHUNK, len(corpus), _SPANS_PER_CHUNK))
    logits = torch.cat(list(map(heads.predict, chunks)))
    pooled = _pool_by_name(logits.clone(), corpus.get_name_ids(), _NAME_POOLING)
    posterior = compute_posterior(corpus.ranges, pooled, given, outside_index)
    texts = torch.cat([embed_spans(SpanInputs(sentences, c, read_features)).cpu() for c in chunks])
    texts = _pool_by_name(texts.div_(texts.std()), corpus.get_name_ids(), _EMBEDDING_POOLING)
    structure = _describe_structure(corpus.ranges, logits, 1 - posterior[:, outside_index], given)
    for path, values in (
        (run.embeddings_path, torch.cat([texts.half(), _STRUCTURE_WEIGHT * structure.half()], 1)),
        (run.pred_probs_path, logits.softmax(1)),
        (run.posterior_path, posterior),
    ):
        DiskArray.from_chunks(path, values.shape, [values.numpy()])
    with write_atomically(run.ranges_path) as stream:
        np.save(stream, corpus.ranges)
    write_json(run.noise_model_path, {"is_informative": True})


def _read_given_mentions(corpus: SpanCorpus, classes: list[str]) -> GivenMentions:
    indices = corpus.find_mentions()
    candidates = encode_label_sets(corpus.label_sets, classes)[corpus.candidate_set_ids[indices]]
    first_positions = np.unique(corpus.get_link_ids()[indices], return_index=True)[1]
    is_rare_class = candidates[first_positions].sum(0) < _MIN_NAMES_PER_CLASS
    is_trusted = corpus.verified[indices] | (candidates & is_rare_class).any(1)
    ranges = corpus.ranges[indices]
    ranges = np.where(is_trusted[:, None], ranges, trim_common_words(corpus.sentences, ranges))
    is_kept = (ranges[:, 0] < ranges[:, 1]) & candidates.any(1)
    masks = candidates[is_kept], is_trusted[is_kept], is_rare_class
    return GivenMentions(ranges[is_kept], *map(torch.from_numpy, masks))


def _describe_structure(
    ranges: IntArray, logits: Tensor, entity_probs: Tensor, given: GivenMentions
) -> Tensor:
    """(spans, classes + 6): the scores, the length, and the overlap with given mentions."""
    lengths, covered = (
        torch.from_numpy(np.diff(ranges)),
        sum_mention_shares(ranges, given)[:, -2:-1],
    )
    flags = lengths > 1, lengths > 2, covered > 0, covered > 1.5, (covered > 0) & (covered < 0.99)
    return torch.cat([logits.clamp(-6, 6) / 3, entity_probs.unsqueeze(1), *flags], 1)


def _pool_by_name(values: Tensor, name_ids: IntArray, weight: float) -> Tensor:
    """Changes `values` in place."""
    ids = torch.from_numpy(name_ids)
    counts = torch.bincount(ids).unsqueeze(1)
    means = values.new_zeros(len(counts), values.shape[1]).index_add_(0, ids, values) / counts
    return values.lerp_(means[ids], weight)
