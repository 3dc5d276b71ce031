"""What fooling a model means."""

from torch import Tensor


def fools(logits: Tensor, labels: Tensor) -> Tensor:
    """For `logits` (..., classes), and `labels` that broadcast to (...)."""
    return logits.argmax(-1) != labels


def log_confidence(logits: Tensor, labels: Tensor) -> Tensor:
    """log f_s: the log-probability of the true class."""
    return logits.log_softmax(-1).gather(-1, labels.expand(logits.shape[:-1]).unsqueeze(-1)).squeeze(-1)
