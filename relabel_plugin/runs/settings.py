"""Tuned constants. A run stores their values, so it keeps its meaning when a default changes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSettings:
    max_held_out_size: int = 20_000
    min_held_out_size: int = 20  # fewer examples would select the best epoch at random
    epoch_steps: int = 100  # determines the default batch size, a power of two
    min_batch_size: int = 32
    max_batch_size: int = 512
    total_size: int = 700_000  # examples over all epochs; determines the default epoch count
    min_epochs: int = 8
    max_epochs: int = 20
    neighbor_count: int = 8  # from which a verified example's original label is imputed
    min_agreeing_count: int = 6


@dataclass(frozen=True)
class AnnotationSettings:
    """For a language model's labels; see docs/annotation.md."""

    control_fraction: float = 0.2  # of the items; see `AnnotationQueue`
    decided_fraction: float = 0.1  # of the items, at most
    mistake_rate: float = 0.1  # with which the process predicts the model's other answers
    likelihood_exponent: float = 2.1  # above 1, because the run's probabilities are overconfident
    min_margin: float = 2.0  # in logits, by which a class must exceed the exported one
    uncertain_weight: float = 0.1  # in the confusion matrix, relative to a control item
    decided_weight: float = 2.0
    posterior_smoothing: float = 0.15  # total over the classes
    prediction_smoothing: float = 1e-4  # per class


@dataclass(frozen=True)
class ErrorModelSettings:
    """The equations are those of docs/error_model.md."""

    # The prior: equations 1, 2 and 6
    temperature: float = 1.5
    posterior_exponent: float = 1.5
    prediction_exponent: float = 0.4
    posterior_smoothing: float = 0.15  # total over the classes
    prediction_smoothing: float = 0.0001  # per class
    embedding_dim: int = 192
    context_radius: int = 10  # examples on each side, in corpus order
    context_weight: float = 1.7
    embedding_decay: float = 1.7
    global_variance: float = 16.0
    label_variance: float = 3.0
    embedding_variance: float = 20.0
    link_variance: float = 1.0
    noise_variance: float = 1.5  # of a margin

    # The queue: equation 7
    indirect_gain_weight: float = 0.18
    shortlist_size: int = 32  # drawn in proportion to the squared error probability
    most_uncertain_count: int = 16  # added to the shortlist
    min_sampling_probability: float = 0.01  # added to the error probability
    sample_period: int = 8  # one item in this many is from the random sample
    check_period: int = 2  # one in this many may check a proposed or withheld change
    dispute_period: int = 4  # one in this many has a language model's contradicting label
    max_checked_count: int = 32  # of the first proposals
    proposal_probability: float = 0.75
    refutation_margin: float = 1.0

    # When answers change an undecided label
    min_fix_count: int = 10
    shared_fix_weight: float = 0.03  # of every fix, in the limit of each change
    margin_scale: float = 180.0  # the least margin is this over the answer count plus the next
    margin_offset_count: int = 40

    # Reports: equations 9 to 11
    background_size: int = 512
    background_mistake_rate: float = 0.1
    anchor_tail: float = 0.01
    anchor_purity: float = 0.9
    wrong_change_cost: float = 1.5
    min_hit_link_count: int = 3
    extended_budget_ratio: float = 1.4
    max_report_rate: float = 0.18
    min_auc: float = 0.8
    min_mean_prediction: float = 0.1
    min_fix_link_count: int = 50
    max_confirmed_fraction: float = 1 / 3
    confirmation_tail: float = 0.1

    # The estimate: equation 12
    calibration_means: tuple[float, ...] = (
        0,
        0.75,
        0.15,
    )  # intercept, slope, offset of ranked items
    calibration_deviations: tuple[float, ...] = (1, 0.4, 0.35)
    lower_allowance: float = 0.006  # the calibration overstates low error rates
    upper_allowance_ratio: float = 0.13  # and can understate high ones
    depletion_weight: float = 2.0  # the more is decided, the less answers resemble the rest

    annotations: AnnotationSettings = AnnotationSettings()

    @property
    def prior_variance(self) -> float:
        return (
            self.global_variance
            + self.label_variance
            + self.embedding_variance
            + self.link_variance
        )
