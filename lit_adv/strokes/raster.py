"""The differentiable rasteriser, the paper's φ.

Curves become short segments, and each segment measures its distance only to a small window of pixels
around itself. So the cost follows the length of the strokes rather than the area of the canvas.
"""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from lit_adv.strokes.bezier import flatten

_PIXELS_AT_ONCE = 1 << 22  # Bounds the memory that the windows of very long strokes take.
_NO_SEGMENT = torch.iinfo(torch.int64).max


class Rasteriser(Protocol):
    """What a back end provides: see `rasterise`."""

    def __call__(self, control_points: Tensor, size: tuple[int, int], width: float) -> Tensor: ...


def rasterise(control_points: Tensor, size: tuple[int, int], width: float = 3.0) -> Tensor:
    """Doodles (..., L, N, 2) as coverage (..., *size) in [0, 1]. `width` is the line's thickness in pixels.

    >>> line = torch.tensor([[[-9.0, 2.0], [9.0, 2.0]]])
    >>> rasterise(line, size=(5, 1), width=3).flatten().round(decimals=3).tolist()
    [0.5, 1.0, 1.0, 0.5, 0.0]
    """
    return rasterise_lines(flatten(control_points.float()), size, width)


def rasterise_lines(lines: Tensor, size: tuple[int, int], width: float) -> Tensor:
    """The same for drawings (..., L, P, 2) of lines through P points each."""
    batch, radius = lines.shape[:-3], width / 2
    polylines = lines.reshape(-1, *lines.shape[-3:]).movedim(-1, 0)
    segments = torch.cat([polylines[..., :-1], polylines.diff()]).flatten(2)
    pixels, nearest = _nearest_segments(segments.detach(), size, reach=radius + 1)

    x, y = pixels % size[1] + 0.5, pixels // size[1] % size[0] + 0.5
    distance = (_squared_distance(segments.flatten(1).index_select(1, nearest), x, y) + 1e-12).sqrt()
    canvas = distance.new_zeros(math.prod((*batch, *size)))
    return canvas.scatter_(0, pixels, _coverage(distance, radius)).view(*batch, *size)


def draw(images: Tensor, coverage: Tensor, colour: Tensor | None = None) -> Tensor:
    """Ink of `coverage` (..., H, W) on `images` (..., 3, H, W): the paper's equation 2, or in a `colour` (..., 3)."""
    ink = images.new_zeros(()) if colour is None else colour[..., None, None]
    return images.lerp(ink, coverage.unsqueeze(-3))


def _coverage(distance: Tensor, radius: float) -> Tensor:
    """The share of a pixel that a line covers, at `distance` from its middle.

    The value has a 1 px edge, which matches a supersampled picture. The slope of so sharp an edge aliases,
    so the gradient is that of a smooth 2 px edge.
    """
    fixed = distance.detach()
    value = (radius + 0.5 - fixed).clamp(0, min(1, 2 * radius))
    slope = (1 - radius - fixed).relu() - (1 - (fixed - radius).abs()).relu()
    return value + slope * (distance - fixed)


def _squared_distance(segments: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """From `segments` (4, ...), each a start and a step, to the points (x, y)."""
    start_x, start_y, step_x, step_y = segments
    x, y = x - start_x, y - start_y
    with torch.no_grad():  # At the closest point, sliding along the segment does not change the distance.
        scale = 1 / (step_x * step_x + step_y * step_y + 1e-12)
        along = (x * (step_x * scale) + y * (step_y * scale)).clamp_(0, 1)
    x, y = x - along * step_x, y - along * step_y
    return x * x + y * y


def _nearest_segments(segments: Tensor, size: tuple[int, int], reach: float) -> tuple[Tensor, Tensor]:
    """The pixels within `reach` of `segments` (4, doodles, S), and each one's nearest, as flat indices."""
    height, width = size
    _, doodles, per_doodle = segments.shape
    segments = segments.flatten(1)
    device, count = segments.device, segments.shape[1]

    # Every window is as large as the longest segment needs, and is slid onto the canvas.
    longest_x, longest_y = segments[2:].abs().amax(1).tolist()
    if not math.isfinite(longest_x + longest_y):
        raise ValueError("Control points must be finite.")
    columns = min(width, math.ceil(longest_x + 2 * reach))
    rows = min(height, math.ceil(longest_y + 2 * reach))
    left, top = (segments[:2] + segments[2:].clamp(max=0) + (0.5 - reach)).floor()
    # The segments run along the last axis, which is long enough for vector instructions.
    x = left.clamp(0, width - columns) + torch.arange(columns, device=device).view(1, -1, 1)
    y = top.clamp(0, height - rows) + torch.arange(rows, device=device).view(-1, 1, 1)
    index = torch.arange(count, device=device)
    row_starts = (index // per_doodle * height + y.long()) * width

    closest = torch.full((doodles * height * width,), _NO_SEGMENT, device=device)
    at_once = max(1, _PIXELS_AT_ONCE // (rows * columns))
    for first in range(0, count, at_once):
        part = (..., slice(first, first + at_once))
        squared = _squared_distance(segments[part], x[part] + 0.5, y[part] + 0.5)
        # Positive floats sort as their bits do, so one minimum finds both the distance and the segment.
        keys = index[part].add(squared.view(torch.int32), alpha=1 << 32)
        closest.scatter_reduce_(0, (row_starts[part] + x[part].long()).flatten(), keys.flatten(), "amin")
    within_reach = int(np.float32(reach * reach).view(np.int32)) << 32
    pixels = (closest < within_reach).nonzero().squeeze(1)
    return pixels, closest[pixels] & 0xFFFFFFFF
