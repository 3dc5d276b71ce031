"""Keeping perturbations (..., 3, H, W) within their bounds, in floats and in 8 bits."""

import torch
from torch import Tensor

from lit_adv.data.images import quantise


def norm(perturbations: Tensor) -> Tensor:
    """The L2 norms (..., 1, 1, 1)."""
    return torch.linalg.vector_norm(perturbations, dim=(-3, -2, -1), keepdim=True)


def scaled_to(perturbations: Tensor, length: Tensor | float) -> Tensor:
    """Zero stays zero."""
    return perturbations * (length / norm(perturbations).clamp(min=1e-20))


def constrain(perturbations: Tensor, low: Tensor, high: Tensor, max_l2: float | None) -> Tensor:
    """Clips each value to [`low`, `high`], then shrinks the whole into the L2 ball."""
    clipped = perturbations.clamp(low, high)
    return clipped if max_l2 is None else clipped.mul_((max_l2 / norm(clipped)).clamp_(max=1))


def to_8_bits(perturbation: Tensor, max_l2: float | None) -> Tensor:
    """The nearest whole levels that are within the bound, for one `perturbation` that is within it.

    Rounding can lengthen a perturbation. The values that gained most from it are then rounded down instead.

    >>> (to_8_bits(torch.tensor([[[1.6, -1.9, 0.0]]]) / 255, max_l2=2.5 / 255) * 255).round().tolist()
    [[[1.0, -2.0, 0.0]]]
    """
    rounded = quantise(perturbation)
    levels = (rounded * 255).round().flatten().long()
    # A hair under the bound, which then holds however the norm is summed.
    if max_l2 is None or (excess := int(levels.square().sum()) - int((255 * max_l2) ** 2 * (1 - 1e-5))) <= 0:
        return rounded
    gain = (levels.abs() - 255 * perturbation.flatten().abs()).masked_fill(levels == 0, -1)
    order = gain.argsort(descending=True, stable=True)
    saving = (2 * levels[order].abs() - 1).clamp(min=0).cumsum(0)
    lowered = order[: int((saving < excess).sum()) + 1]
    levels[lowered] -= levels[lowered].sign()
    return levels.view_as(perturbation) / 255
