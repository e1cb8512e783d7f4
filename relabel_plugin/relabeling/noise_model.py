"""How given labels arise from true classes. The equation numbers are those of docs/method.md."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relabel_plugin.nn.network import MIN_PROBABILITY
from relabel_plugin.relabeling.cross_validation import CrossValidationSettings
from relabel_plugin.relabeling.labels import BatchLabels


@dataclass(frozen=True)
class NoiseSettings(CrossValidationSettings):
    """`learning_rate` holds at `min_batch_size`, and grows with the root of the batch size."""

    feature_dim: int = 512  # for a network that has no `features`
    embedding_dim: int = 256  # the leading features, which the error model reads
    max_sample_size: int = 100_000  # of the examples that train the heads
    min_batch_size: int = 64
    max_batch_size: int = 1024
    epoch_steps: int = 50  # determines the batch size
    round_epochs: int = 2
    min_round_steps: int = 60
    max_fit_size: int = 8_000  # of the examples to which the noise model is fitted
    max_evidence: float = 8.0  # the log-likelihood ratio of one example against its labels
    group_correlation: float = 0.5  # between the evidence of two examples of a group
    spurious_prior_count: int = 10  # added to each class's count
    confident_error_rate: float = 0.015
    prior_rate_logit: float = -2.0
    shared_rate_deviation: float = 2.0  # of the Gaussian priors on logits; the others are 1
    class_rate_deviation: float = 0.5


@dataclass
class NoiseModel:
    """With probability `rates[y]`, an example of class y gets labels unrelated to its text."""

    rates: Tensor  # (classes,)
    noise_distribution: Tensor  # (classes,): of those unrelated labels
    spurious_rates: Tensor  # (classes,): how often each is listed as an additional candidate
    inverse_temperature: Tensor  # ()
    class_bias: Tensor  # (classes,)
    settings: NoiseSettings = NoiseSettings()

    @classmethod
    def fit(
        cls,
        log_probs: Tensor,
        batch: BatchLabels,
        weights: Tensor,
        spurious_rates: Tensor,
        settings: NoiseSettings = NoiseSettings(),
    ) -> "NoiseModel":
        """The MAP estimate (Eq. 4), from out-of-fold `log_probs` (examples, classes).

        Predictions learned from noisy labels are underconfident, which alone would explain all
        the noise. So their calibration is fitted jointly.
        """
        candidate_weights = _normalize(batch.candidates / spurious_rates)
        log_counts = (weights @ candidate_weights + 1).log()
        offsets = torch.zeros(2 + 3 * len(log_counts), requires_grad=True)  # from the prior means
        optimizer = torch.optim.LBFGS([offsets], max_iter=30, line_search_fn="strong_wolfe")

        def build_model(values: Tensor) -> NoiseModel:
            class_rates, noise_logits, class_bias = values[2:].chunk(3)
            shared_logit = settings.prior_rate_logit + values[0]
            rates = (shared_logit + settings.class_rate_deviation * class_rates).sigmoid()
            noise_distribution = (log_counts + noise_logits).softmax(0)
            return cls(
                rates, noise_distribution, spurious_rates, values[1].exp(), class_bias, settings
            )

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            model = build_model(offsets)
            label_probs = model.predict_given_labels(
                batch.merge_co_labels(model.calibrate(log_probs))
            )
            likelihoods = (label_probs * candidate_weights).sum(1).clamp(min=MIN_PROBABILITY)
            shared_offset = offsets[0] / settings.shared_rate_deviation
            penalty = shared_offset.square() + offsets[1:].square().sum()
            loss = (penalty / 2 - weights @ likelihoods.log()) / len(weights)
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        return build_model(offsets.detach())

    @classmethod
    def from_constant_rate(cls, rate: float, class_distribution: Tensor) -> "NoiseModel":
        """A model that ignores the text, and predicts `class_distribution`."""
        rates = torch.full_like(class_distribution, rate)
        spurious_rates, class_bias = torch.ones_like(rates), class_distribution.log()
        return cls(rates, class_distribution, spurious_rates, torch.tensor(0.0), class_bias)

    def calibrate(self, log_probs: Tensor) -> Tensor:
        """Eq. 2: the distribution of the true class, given the text."""
        return (self.inverse_temperature * log_probs + self.class_bias).softmax(1)

    def predict_given_labels(self, probs: Tensor) -> Tensor:
        """Eq. 3: the distribution of the given label, for calibrated `probs`."""
        return probs * (1 - self.rates) + torch.outer(probs @ self.rates, self.noise_distribution)

    def compute_evidence(self, probs: Tensor, batch: BatchLabels) -> Tensor:
        """Eq. 5: (examples,), the log-likelihood ratio of noisy to correct labels."""
        weights = _normalize(batch.candidates / self.spurious_rates)
        correct = (_normalize(probs * (1 - self.rates)) * weights).sum(1)
        noisy = (weights @ self.noise_distribution).clamp(min=MIN_PROBABILITY)
        return (noisy / correct).log().clamp(max=self.settings.max_evidence)

    def compute_noise_probs(self, probs: Tensor, evidence: Tensor, is_grouped: Tensor) -> Tensor:
        """(examples,): d of Eq. 7. `is_grouped` marks the members of groups of several examples."""
        rates = probs @ self.rates
        # A rate this low may be the heads' own error rate, and one such error erases a whole name.
        discounts = rates.square() / (rates.square() + self.settings.confident_error_rate**2)
        return (rates.logit(1e-7) + evidence).sigmoid() * discounts.where(is_grouped, 1)

    def compute_posterior(self, probs: Tensor, batch: BatchLabels, noise_probs: Tensor) -> Tensor:
        """Eq. 7: (examples, classes)."""
        weights = _normalize(batch.candidates / self.spurious_rates)
        if_correct = _normalize((probs * (1 - self.rates) + 1e-20) * weights)
        return torch.lerp(if_correct, _normalize(probs * self.rates), noise_probs.unsqueeze(1))

    def estimate_spurious_rates(
        self, posterior: Tensor, batch: BatchLabels, weights: Tensor
    ) -> Tensor:
        """(classes,): how often a class is a candidate, and another candidate is the true class."""
        spurious = batch.candidates.float() - _normalize((posterior + 1e-20) * batch.candidates)
        prior = self.settings.spurious_prior_count / len(weights)
        return prior + weights @ spurious / weights.sum()

    def pool_evidence(self, evidence: Tensor, group_ids: Tensor) -> Tensor:
        """Eq. 6: the sum over each example's group, divided by the design effect."""
        sums, sizes = torch.bincount(group_ids, evidence), torch.bincount(group_ids)
        return (sums / (1 + self.settings.group_correlation * (sizes - 1)))[group_ids]


def _normalize(rows: Tensor) -> Tensor:
    return rows / rows.sum(1, keepdim=True).clamp(min=1e-30)
