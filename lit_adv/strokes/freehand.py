"""Strokes as a hand leaves them: lines through many points."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lit_adv.data.images import size_of
from lit_adv.strokes.bezier import bernstein, flatten
from lit_adv.strokes.raster import draw, rasterise_lines

_LONGEST_SEGMENT = 4.0  # Pixels.
_TOLERANCE = 5.0  # Pixels, between a stroke and the curves that are fitted to it.


@dataclass(frozen=True)
class Stroke:
    """`points` (P, 2) in pixels, the line's thickness, and its colour as RGB and opacity in [0, 1]."""

    points: Tensor
    width: float
    colour: tuple[float, ...] = (0, 0, 0)
    opacity: float = 1


def draw_strokes(image: Tensor, strokes: Sequence[Stroke]) -> tuple[Tensor, Tensor]:
    """`image` (3, H, W) with `strokes` on it, and their coverage (H, W), by the attacks' own rasteriser."""
    bare = torch.ones_like(image[0])
    for (width, colour, opacity), group in itertools.groupby(strokes, lambda s: (s.width, s.colour, s.opacity)):
        # A first point twice, so that a dot is a line too.
        segments = torch.cat([torch.cat([s.points[:1], s.points]).unfold(0, 2, 1).mT for s in group]).to(image.device)
        coverage = opacity * rasterise_lines(_shortened(segments), size_of(image), width)
        image, bare = draw(image, coverage, image.new_tensor(colour)), bare * (1 - coverage)
    return image, 1 - bare


def _shortened(segments: Tensor) -> Tensor:
    """`segments` (S, 2, 2) cut into short ones: the rasteriser gives each a window as large as the longest needs."""
    pieces = (segments.diff(dim=1).norm(dim=2)[:, 0] / _LONGEST_SEGMENT).ceil().clamp(min=1).long()
    whole = torch.repeat_interleave(pieces)
    place = torch.arange(len(whole), device=whole.device) - (pieces.cumsum(0) - pieces)[whole]
    shares = torch.stack([place, place + 1], dim=1) / pieces[whole, None]
    return segments[whole, :1].lerp(segments[whole, 1:], shares[..., None])


def fit_curves(strokes: Sequence[Stroke], most: int) -> Tensor:
    """Cubic curves (L, 4, 2) along `strokes`. The worst fit is halved until all are close, or there are `most`."""
    fits = [_fit(_evenly(stroke.points)) for stroke in strokes]
    while len(fits) < most:
        worst = max(range(len(fits)), key=lambda index: fits[index][2])
        points, _, error = fits[worst]
        if error <= _TOLERANCE:
            break
        middle = len(points) // 2
        fits[worst : worst + 1] = [_fit(_evenly(half)) for half in (points[: middle + 1], points[middle:])]
    return torch.stack([curve for _, curve, _ in fits])


def _evenly(points: Tensor, count: int = 33) -> Tensor:
    """`count` points at equal distances along a line."""
    points = torch.cat([points, points[-1:]])
    along = torch.cat([points.new_zeros(1), points.diff(dim=0).norm(dim=1) + 1e-4]).cumsum(0)
    wanted = np.linspace(0, float(along[-1]), count)
    return points.new_tensor(np.stack([np.interp(wanted, along, axis) for axis in points.T], axis=1))


def _fit(points: Tensor) -> tuple[Tensor, Tensor, float]:
    """`points`, their least-squares cubic, and its greatest distance from them."""
    curve = torch.linalg.lstsq(bernstein(3, len(points) - 1, points.device, points.dtype)[..., 0], points).solution
    return points, curve, float(torch.cdist(points, flatten(curve, 256)).amin(1).max())
