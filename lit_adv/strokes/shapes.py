"""Measuring and reshaping curves (..., N, 2). Each result is a Bézier curve again."""

import math

import torch
from torch import Tensor

from lit_adv.hardware import constant
from lit_adv.strokes.bezier import flatten


def lengths(curves: Tensor) -> Tensor:
    """In pixels, (...).

    >>> float(lengths(torch.tensor([[0.0, 0.0], [3.0, 4.0]])).round(decimals=3))
    5.0
    """
    return (flatten(curves).diff(dim=-2).square().sum(-1) + 1e-12).sqrt().sum(-1)


def scaled(curves: Tensor, factor: Tensor) -> Tensor:
    """Each curve grown about its own middle by `factor` (...)."""
    middle = flatten(curves).mean(-2, keepdim=True)
    return middle + (curves - middle) * factor[..., None, None]


def turned(curves: Tensor, turns: Tensor) -> Tensor:
    """Each curve rotated about its own middle by `turns` (...) of a full circle."""
    middle = flatten(curves).mean(-2, keepdim=True)
    x, y = (curves - middle).unbind(-1)
    cos, sin = (2 * math.pi * turns).cos()[..., None], (2 * math.pi * turns).sin()[..., None]
    return middle + torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)


def continued(curves: Tensor, end: Tensor) -> Tensor:
    """Each curve from its start to the parameter `end` (...), by de Casteljau's rule. Past 1 it is extended.

    >>> continued(torch.tensor([[0.0, 0.0], [2.0, 4.0], [4.0, 0.0]]), torch.tensor(0.5)).tolist()
    [[0.0, 0.0], [1.0, 2.0], [2.0, 2.0]]
    """
    firsts = [curves[..., 0, :]]
    while curves.shape[-2] > 1:
        curves = curves[..., :-1, :] + end[..., None, None] * curves.diff(dim=-2)
        firsts.append(curves[..., 0, :])
    return torch.stack(firsts, dim=-2)


def on_canvas(curves: Tensor, size: tuple[int, int], border: float) -> Tensor:
    """Each curve squeezed and moved as little as it takes to keep `border` pixels from the edges.

    Its control points may lie outside: a loop needs them far from the line.
    """
    extent = constant(size[::-1], curves)
    room = (extent - 2 * border).clamp(min=0)
    low, high = flatten(curves).aminmax(dim=-2, keepdim=True)
    squeeze = (room / (high - low).clamp(min=1e-6)).clamp(max=1)
    first = (extent - room) / 2
    return low.clamp(first, first + room - (high - low) * squeeze) + (curves - low) * squeeze
