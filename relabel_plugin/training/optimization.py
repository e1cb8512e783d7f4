"""The optimizer and the weight average of the shipped configs, and a scheduler."""

import json
from collections.abc import Iterable
from typing import Any, Optional, Union

import torch
from allennlp.training.learning_rate_schedulers import LearningRateScheduler
from allennlp.training.moving_average import MovingAverage
from allennlp.training.optimizers import Optimizer, make_parameter_groups

from relabel_plugin.errors import InputError, check_choice, check_range


@Optimizer.register("fused_adam")
class FusedAdam(Optimizer, torch.optim.AdamW):
    """torch's fused AdamW, without weight decay by default. Registered as "fused_adam"."""

    def __init__(
        self,
        model_parameters: list[tuple[str, torch.nn.Parameter]],
        parameter_groups: Optional[list[tuple[list[str], dict[str, Any]]]] = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        check_range("trainer.optimizer.lr", lr, 0)
        groups = make_parameter_groups(model_parameters, parameter_groups)
        super().__init__(groups, lr, betas, eps, weight_decay, amsgrad, fused=True)


def replace_plateau_scheduler(config: Any) -> Any:
    """`config` with AllenNLP's scheduler renamed to ours, which leaves its registry unchanged."""
    return json.loads(json.dumps(config).replace('"reduce_on_plateau"', '"relabel_plateau"'))


@LearningRateScheduler.register("relabel_plateau")
class ReduceOnPlateau(LearningRateScheduler):
    """Runs use it for "reduce_on_plateau", which passes an argument that torch has removed.

    The trainer applies the sign of `validation_metric`, so a higher value is better in any `mode`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "max",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        threshold_mode: Any = "rel",
        threshold: float = 1e-4,
        cooldown: int = 0,
        min_lr: Union[float, list[float]] = 0,
        eps: float = 1e-8,
    ) -> None:
        check_choice("mode", mode, ("min", "max"))
        self._scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, "max", factor, patience, threshold, threshold_mode, cooldown, min_lr, eps
        )

    def step(self, metric: Optional[float] = None) -> None:
        if metric is None:
            raise InputError("the scheduler reduce_on_plateau requires a dev score in every epoch")
        self._scheduler.step(metric)

    def state_dict(self) -> dict[str, Any]:
        return self._scheduler.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._scheduler.load_state_dict(state_dict)


@MovingAverage.register("recent")
class RecentAverage(MovingAverage):
    """Averages the weights over about the last `share` of the steps. Registered as "recent".

    AllenNLP's averages lose their references to the model's parameters on recovery.
    """

    def __init__(self, parameters: Iterable[tuple[str, torch.Tensor]], share: float = 0.1) -> None:
        super().__init__(parameters)
        self._window_fraction = share

    @torch.no_grad()
    def apply(self, num_updates: Optional[int] = None) -> None:
        weight = 1 / (1 + self._window_fraction * (num_updates or 0))
        for name, parameter in self._parameters:
            self._shadows[name].lerp_(parameter, weight)

    def state_dict(self) -> dict[str, Any]:
        return self._shadows

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, shadow in self._shadows.items():
            shadow.copy_(state_dict[name])
