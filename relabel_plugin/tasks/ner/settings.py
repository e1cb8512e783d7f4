"""The tuned constants of NER's label estimate. The equations are those of docs/ner.md."""

from dataclasses import dataclass

from relabel_plugin.relabeling.cross_validation import CrossValidationSettings


@dataclass(frozen=True)
class SpanSettings(CrossValidationSettings):
    """Offsets, penalties and margins are in log odds. The config `ner` replaces some defaults."""

    fold_count: int = 4
    hidden_size: int = 64
    learning_rate: float = 2e-3
    block_size: int = 20  # adjacent sentences share a fold, since they tend to share a document
    batch_size: int = 256
    epoch_count: int = 5
    min_steps: int = 150
    max_steps: int = 4000
    negatives_per_token: float = 0.3
    min_positive_fraction: float = 0.1  # of a batch

    # A sentence's first word is cut from a mention if it is this often lowercase and unmarked.
    min_lowercase_count: int = 3
    function_word_fraction: float = 0.002  # the same, of all tokens, for a longer mention
    min_trimmed_fraction: float = 0.01  # of the mentions; below it, they are probably names

    tagger: str = "none"  # a token classifier that labels further mentions, or "auto"
    min_unmarked_fraction: float = 0.15  # of the tagger's names; below it, the labels are complete

    min_proposal_logit: float = -2.0
    logit_pooling_weight: float = 0.4  # of the mean over the spans with the same text
    embedding_pooling_weight: float = 0.8
    span_feature_weight: float = 6.0  # in an embedding, relative to the text's deviation

    cohesion_penalty: float = 0.0  # for a span that ends between two associated words
    min_cohesion: float = 0.25
    self_training: bool = False  # a second round, on the entities of the first
    self_training_unmarked_penalty: float = 2.0

    initial_multiword_offset: float = 1.5
    max_multiword_offset: float = 2.5
    other_type_penalty: float = 1.0  # Eq. 1
    boundary_offset: float = 0.5  # Eq. 2
    fragment_penalty: float = 2.0
    given_offset: float = 2.0  # Eq. 3
    unmarked_penalty: float = 0.5
    min_margin: float = 0.1
    typical_coverage: float = 0.65  # for which the label prior offset is 0
    label_prior_scale: float = 1.5
    class_bias_scale: float = 1.5
    sharpness: float = 2.0
