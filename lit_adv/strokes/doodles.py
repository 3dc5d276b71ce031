"""Batches of doodles with their colours, and the pen that draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lit_adv.data.images import size_of
from lit_adv.hardware import constant
from lit_adv.strokes.jitter import transform
from lit_adv.strokes.raster import Rasteriser, draw, rasterise
from lit_adv.strokes.shapes import lengths, on_canvas, scaled

_OFF_CANVAS = -1000.0


@dataclass(frozen=True)
class Doodles:
    """`control_points` (..., L, N, 2), RGB `colours` (..., L, 3) in [0, 1], and which curves are `drawn` (..., L).

    Indices and dimensions in the methods refer to the leading dimensions.
    """

    control_points: Tensor
    colours: Tensor
    drawn: Tensor

    @classmethod
    def of(cls, control_points: Tensor, colours: Tensor | None = None) -> "Doodles":
        """With all curves drawn, and black unless `colours` are given."""
        drawn = torch.ones_like(control_points[..., 0, 0], dtype=torch.bool)
        return cls(control_points, control_points.new_zeros(*drawn.shape, 3) if colours is None else colours, drawn)

    @staticmethod
    def cat(parts: Sequence["Doodles"], dim: int = 0) -> "Doodles":
        return Doodles(*(torch.cat(tensors, dim) for tensors in zip(*(vars(p).values() for p in parts), strict=True)))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Doodles":
        return Doodles(*map(function, vars(self).values()))

    def __len__(self) -> int:
        return len(self.drawn)

    def __getitem__(self, index: Any) -> "Doodles":
        return self.map(lambda tensor: tensor[index])

    def where(self, condition: Tensor, other: "Doodles") -> "Doodles":
        """These where `condition` holds, which is given for the first dimensions, and `other` elsewhere."""

        def chosen(mine: Tensor, theirs: Tensor) -> Tensor:
            return torch.where(condition.view(*condition.shape, *[1] * (mine.ndim - condition.ndim)), mine, theirs)

        return Doodles(*map(chosen, vars(self).values(), vars(other).values()))

    def coloured(self, rgb: Sequence[float] | None) -> "Doodles":
        """All in one colour. None leaves them as they are."""
        return (
            self if rgb is None else replace(self, colours=constant(tuple(rgb), self.colours).expand_as(self.colours))
        )

    def jittered(self, maps: Tensor) -> "Doodles":
        return Doodles(transform(self.control_points, maps), self.colours, self.drawn)


@dataclass(frozen=True)
class Pen:
    """Draws lines `width` pixels thick. Without `many_colours`, a doodle has its first curve's, which is faster."""

    width: float = 3.0
    many_colours: bool = False
    rasterise: Rasteriser = rasterise

    def coverage(self, doodles: Doodles, size: tuple[int, int]) -> Tensor:
        return self.rasterise(_visible(doodles), size, self.width)

    def draw(self, images: Tensor, doodles: Doodles) -> Tensor:
        """`doodles` on `images` (..., 3, H, W). Later curves lie over earlier ones."""
        curves = _visible(doodles)
        for index, layer in enumerate(curves.split(1, dim=-3) if self.many_colours else [curves]):
            images = draw(images, self.rasterise(layer, size_of(images), self.width), doodles.colours[..., index, :])
        return images

    def ink(self, doodles: Doodles, size: tuple[int, int]) -> Tensor:
        """The share (...) of the canvas that the lines would cover if none overlapped. It needs no rasteriser."""
        return ((lengths(doodles.control_points) * self.width + self.dot) * doodles.drawn).sum(-1) / math.prod(size)

    def within(self, doodles: Doodles, size: tuple[int, int], max_ink: Tensor) -> Doodles:
        """`doodles` moved onto the canvas, and shrunk to `max_ink` (...) or to a dot."""
        curves = on_canvas(doodles.control_points, size, self.width / 2)
        # If even the dots at the tips are too much ink, the later curves go.
        drawn = doodles.drawn & (
            doodles.drawn.cumsum(-1) <= (max_ink * math.prod(size) / self.dot).clamp(min=1)[..., None]
        )
        line = (max_ink * math.prod(size) - self.dot * drawn.sum(-1)) / self.width
        factor = (line / (lengths(curves) * drawn).sum(-1).clamp(min=1e-6)).clamp(0, 1)
        return Doodles(scaled(curves, factor[..., None]), doodles.colours.clamp(0, 1), drawn)

    @property
    def dot(self) -> float:
        """The pixels in a curve's two round ends, with their soft edge."""
        return math.pi * (self.width / 2 + 0.5) ** 2


def _visible(doodles: Doodles) -> Tensor:
    return torch.where(doodles.drawn[..., None, None], doodles.control_points, _OFF_CANVAS)
