"""Bézier geometry."""

import math
from functools import lru_cache

import torch
from torch import Tensor


def flatten(control_points: Tensor, segments: int | None = None) -> Tensor:
    """Curves (..., N, 2) as polylines (..., segments + 1, 2), by the paper's equation 1.

    By default there are 24 segments for each of the N - 1 legs of the control polygon. That keeps a cubic
    on a 224 px canvas within 0.1 px of its polyline.

    >>> flatten(torch.tensor([[0.0, 0.0], [2.0, 4.0], [4.0, 0.0]]), segments=2).tolist()
    [[0.0, 0.0], [2.0, 2.0], [4.0, 0.0]]
    """
    degree = control_points.shape[-2] - 1
    basis = bernstein(degree, segments or 24 * max(degree, 1), control_points.device, control_points.dtype)
    # Not a matrix product: autocast and TF32 would round the coordinates.
    return (basis * control_points.unsqueeze(-3)).sum(-2)


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # The cached tensor must serve later calls that need gradients.
def bernstein(degree: int, segments: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The control points' weights (segments + 1, N, 1) at even steps along a curve."""
    along = torch.linspace(0, 1, segments + 1, dtype=torch.float64)
    terms = [float(math.comb(degree, n)) * along**n * (1 - along) ** (degree - n) for n in range(degree + 1)]
    return torch.stack(terms, dim=1).unsqueeze(-1).to(device, dtype)
