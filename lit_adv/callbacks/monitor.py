"""Robustness as a validation metric."""

from typing import Any

import torch
from lightning import LightningModule, Trainer

from lit_adv.attacks.base import Attack
from lit_adv.callbacks.validation import ValidationAttack
from lit_adv.data.samples import Sample
from lit_adv.models.classifier import Classifier
from lit_adv.runs.result import EXAMPLE, MISCLASSIFIED


class RobustnessMonitor(ValidationAttack):
    """After each validation, logs two rates that ModelCheckpoint and EarlyStopping can watch.

    NAME_robust_accuracy is the share of the images that are classified correctly and are not fooled.
    NAME_success_rate is the share of the attacked ones that are fooled, and 1 if none could be attacked.

    Args:
        name: Starts the metrics' names.
    """

    def __init__(self, attack: Attack | None = None, images: int = 8, name: str = "attack", **kwargs: Any) -> None:
        super().__init__(attack, images, **kwargs)
        self.name = name

    def use(self, trainer: Trainer, host: LightningModule, model: Classifier, samples: list[Sample]) -> None:
        results = [result for result in self.results(model, samples) if result.stop_reason != EXAMPLE]
        rows = [(1, result.stop_reason != MISCLASSIFIED, result.attacked, result.success) for result in results]
        counts = torch.tensor(rows, dtype=torch.float32, device=host.device).view(-1, 4).sum(0)
        seen, correct, attacked, fooled = trainer.strategy.reduce(counts, reduce_op="sum").tolist()
        if seen:
            rates = {
                "robust_accuracy": (correct - fooled) / seen,
                "success_rate": fooled / attacked if attacked else 1.0,
            }
            host.log_dict({f"{self.name}_{key}": rate for key, rate in rates.items()}, sync_dist=True)
