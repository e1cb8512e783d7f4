"""A table trained by dense Adam, at the cost of updating only the rows in each batch."""

import numpy as np
import torch
from torch import Tensor

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

_MOMENTUM_HORIZON = 250  # steps; 0.9 ** 250 is 4e-12
_BIAS_CORRECTION_HORIZON = 25_000  # steps, after which both bias corrections are 1


class LazyAdam:
    """Dense Adam updates every row at every step, by momentum, even without a gradient.

    Here those updates are deferred until the row is next read. j steps after step t, a row with
    moments m and v changes by

        rate * m * a / (b * sqrt(v) + EPSILON),   a = BETA1^j / (1 - BETA1^(t+j)),
                                                  b = sqrt(BETA2^j / (1 - BETA2^(t+j))).

    With A = sum(a) and R = sum(a / b), these updates sum to

        rate * m / (sqrt(v) / R + EPSILON / A).

    That is exact when either term of the divisor dominates, and a second-order estimate between.
    """

    def __init__(self, values: Tensor, learning_rate: float) -> None:
        self.learning_rate = learning_rate
        self.values = values
        self.first_moments = torch.zeros_like(values)
        self.second_moments = torch.zeros_like(values)
        self.last_steps = torch.zeros(len(values), dtype=torch.long, device=values.device)
        self._tail_sums = torch.from_numpy(_compute_tail_sums()).to(values.device)

    def read_rows(self, rows: Tensor, step_count: int) -> Tensor:
        """The values after `step_count` optimizer steps. The table is not modified."""
        return self._apply_deferred_updates(rows, step_count)[0]

    def update_rows(self, rows: Tensor, gradient: Tensor, step_count: int) -> None:
        """Take step `step_count + 1`, with a gradient for `rows` only."""
        values, first, second = self._apply_deferred_updates(rows, step_count)
        step = step_count + 1
        first.lerp_(gradient, 1 - BETA1)
        second.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
        divisor = (second / (1 - BETA2**step)).sqrt_().add_(EPSILON)
        values.addcdiv_(first, divisor, value=-self.learning_rate / (1 - BETA1**step))
        self.values[rows], self.last_steps[rows] = values, step
        self.first_moments[rows], self.second_moments[rows] = first, second

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "values": self.values,
            "first_moment": self.first_moments,
            "second_moment": self.second_moments,
            "last_step": self.last_steps,
        }

    def _apply_deferred_updates(self, rows: Tensor, step_count: int) -> tuple[Tensor, ...]:
        last_steps = self.last_steps[rows]
        deferred_counts = (step_count - last_steps).double().unsqueeze(1)  # (batch, 1)
        decay1, decay2 = BETA1**deferred_counts, BETA2**deferred_counts
        # The sum over the deferred steps is the difference of two infinite tail sums.
        last_tail = self._tail_sums[last_steps.clamp(max=_BIAS_CORRECTION_HORIZON)]
        current_tail = self._tail_sums[min(step_count, _BIAS_CORRECTION_HORIZON)]
        tail_decay = torch.cat([decay1, (BETA1 / BETA2**0.5) ** deferred_counts], 1)
        a_sum, r_sum = (last_tail - tail_decay * current_tail).float().split(1, dim=1)

        first, second = self.first_moments[rows], self.second_moments[rows]
        divisor = second.sqrt() + EPSILON * r_sum / a_sum.clamp(min=1e-30)
        update = first * r_sum / divisor.clamp(min=1e-30)
        values = self.values[rows] - self.learning_rate * update
        return values, first * decay1.float(), second * decay2.float()


def _compute_tail_sums() -> np.ndarray:
    """(steps, 2): for each step t, the sums of a and of a / b over all later steps."""
    steps = np.arange(1, _BIAS_CORRECTION_HORIZON + _MOMENTUM_HORIZON + 1)
    lags = np.arange(1, _MOMENTUM_HORIZON + 1)
    correction1, correction2 = 1 - BETA1**steps, 1 - BETA2**steps
    a = np.correlate(1 / correction1, BETA1**lags)
    r = np.correlate(np.sqrt(correction2) / correction1, (BETA1 / BETA2**0.5) ** lags)
    return np.column_stack([a, r])
