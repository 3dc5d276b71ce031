"""What fooling a model means, and the one loss that measures the way there."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Goal:
    """Any class but the label or, given a `target`, that class.

    The methods take `logits` (..., classes), and `labels` that broadcast to (...).
    """

    target: int | None = None

    def reached(self, logits: Tensor, labels: Tensor | int) -> Tensor:
        predictions = logits.argmax(-1)
        return predictions != labels if self.target is None else predictions == self.target

    def loss(self, logits: Tensor, labels: Tensor, soft: bool) -> Tensor:
        """The margin, which is negative once the goal is reached. If `soft`, the log-odds instead.

        Log-odds order pictures as the class's probability does, but do not saturate at 1.

        >>> import torch
        >>> logits, labels = torch.tensor([[5.0, 3.0, 1.0]]), torch.tensor([0])
        >>> Goal().loss(logits, labels, soft=False), Goal(target=2).loss(logits, labels, soft=False)
        (tensor([2.]), tensor([4.]))
        """
        classes = _column(logits, labels if self.target is None else labels.new_full((), self.target))
        others = logits.scatter(-1, classes, -math.inf)
        lead = logits.gather(-1, classes).squeeze(-1) - (others.logsumexp(-1) if soft else others.amax(-1))
        return lead if self.target is None else -lead


def log_confidence(logits: Tensor, labels: Tensor) -> Tensor:
    """log f_s: the log-probability of the true class, which the doodle paper minimises."""
    return logits.log_softmax(-1).gather(-1, _column(logits, labels)).squeeze(-1)


def _column(logits: Tensor, classes: Tensor) -> Tensor:
    return classes.expand(logits.shape[:-1]).unsqueeze(-1)
