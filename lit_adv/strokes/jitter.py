"""Random affine misalignment, the paper's distribution T."""

import math

import torch
from torch import Tensor

from lit_adv.hardware import constant

_ROTATION = math.radians(3)
_SCALE = 0.05
_SHIFT = 4 / 224  # Of the canvas's side.


def sample_jitter(count: int, size: tuple[int, int], generator: torch.Generator, amount: float = 1) -> Tensor:
    """`count` affine maps (count, 2, 3) of a canvas of `size`.

    An `amount` of 1 is the reference jitter: uniform rotation of ±3° and scale of 0.95–1.05 about the
    centre, and a shift of ±4 px in 224. 0 gives the identity.
    """
    return jitter_from(torch.rand(count, 4, generator=generator), size, amount)


def jitter_from(uniform: Tensor, size: tuple[int, int], amount: float = 1) -> Tensor:
    """The same maps (..., 2, 3), from `uniform` numbers (..., 4) in [0, 1]."""
    noise = amount * (2 * uniform - 1)
    angle, scale = _ROTATION * noise[..., 0], 1 + _SCALE * noise[..., 1]
    cos, sin = scale * angle.cos(), scale * angle.sin()
    linear = torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))
    extent = constant(size[::-1], uniform)
    centre = extent / 2
    offset = centre - (linear * centre).sum(-1) + _SHIFT * extent * noise[..., 2:]
    return torch.cat([linear, offset.unsqueeze(-1)], dim=-1)


def transform(control_points: Tensor, maps: Tensor) -> Tensor:
    """Doodles (..., L, N, 2) under affine `maps` (..., 2, 3).

    Bézier curves are affine-invariant, so this moves the drawn curve without resampling a picture. The pen
    keeps its width.
    """
    maps = maps[..., None, None, :, :]
    return (maps[..., :2] * control_points.unsqueeze(-2)).sum(-1) + maps[..., 2]
