"""Guessing which doodles will move a model, at no cost in passes.

Ink does most where the model looks and where it stands out, and a second line in a place adds less than the first.
"""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from lit_adv.attacks.places import bump, nearness
from lit_adv.hardware import constant
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles

_CELLS, _SEGMENTS = 16, 12  # Along a side of the map, and in a curve.
_REACH, _MIDDLE = 0.06, 0.3  # Standard deviations, in shares of a side: of a line's effect, and of an object's place.
_RETURNS = 1 / 3  # The power of the ink in a place that its effect grows with.


def worth_of_places(images: Tensor, rgb: tuple[float, ...] | None, gradient: Tensor | None) -> Tensor:
    """A coarse map (rows, cells, cells) for `images` (rows, examples, 3, H, W) and the margin's `gradient` by them.

    Without a gradient, the model is taken to look at the middle. Without `rgb`, the pen stands out anywhere.
    """
    worth = bump(images.new_full((len(images), 2), 0.5), _MIDDLE, _CELLS)
    if gradient is not None:
        looks = _coarse(gradient.nan_to_num(0, 0, 0).abs())
        strongest = looks.amax((1, 2), keepdim=True)
        worth = torch.where(strongest > 0, looks / strongest, worth)
    return worth if rgb is None else worth * _coarse((images - constant(rgb, images).view(3, 1, 1)).abs()).sqrt()


def most_promising(doodles: Doodles, worth: Tensor, size: tuple[int, int]) -> Doodles:
    """(rows, k) from `doodles` (rows, k, tries)."""
    lines = flatten(doodles.control_points, _SEGMENTS)
    ink = (lines.diff(dim=-2).norm(dim=-1) * doodles.drawn[..., None]).flatten(-2)
    middles = (lines[..., 1:, :] + lines[..., :-1, :]).flatten(-3, -2) / (2 * constant(size[::-1], lines))
    across, down = nearness(middles, _REACH, _CELLS).unbind(-2)
    density = (down * ink[..., None]).mT @ across
    best = (worth[:, None, None] * density**_RETURNS).sum((-2, -1)).argmax(2)
    return doodles.map(lambda each: each.take_along_dim(best.view(*best.shape, *[1] * (each.ndim - 2)), 2)[:, :, 0])


def _coarse(images: Tensor) -> Tensor:
    return adaptive_avg_pool2d(images.mean((1, 2)), _CELLS)
