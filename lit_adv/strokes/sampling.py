"""Random doodles."""

from collections.abc import Callable

import torch
from torch import Tensor

from lit_adv.hardware import constant
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles, Pen
from lit_adv.strokes.shapes import lengths, on_canvas, scaled

Uniform = Callable[..., Tensor]  # From a shape to uniform numbers (rows, *shape) in [0, 1).

# Standard deviations, as shares of the canvas's sides: of a curve's middle, and the range for those of its ends.
_SPREAD, _SMALL, _LARGE = 0.16, 0.1, 0.55
_SWING = 3  # Inner control points stray this much farther. That gives loops, which move a model far more than arcs.
_TRIES = 16


def random_doodles(uniform: Uniform, count: int, curves: int, points: int, size: tuple[int, int]) -> Doodles:
    """(rows, count) doodles of many sizes and colours, mostly near the middle. They may leave the canvas."""
    offsets = _SMALL * (_LARGE / _SMALL) ** uniform(count, curves, 1, 1) * normal(uniform(count, curves, points, 2))
    offsets[..., 1:-1, :] *= _SWING
    shares = offsets - flatten(offsets).mean(-2, keepdim=True) + 0.5 + _SPREAD * normal(uniform(count, curves, 1, 2))
    # The corners of the colour cube stand out most.
    return Doodles.of(shares * constant(size[::-1], shares), uniform(count, curves, 3).round())


def random_like(doodle: Doodles, count: int, pen: Pen, size: tuple[int, int], generator: torch.Generator) -> Doodles:
    """The control for one `doodle`: `count` random ones with its colours, its curves' proportions and its ink."""
    curves, points, _ = doodle.control_points.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator).to(doodle.control_points.device)

    tries = on_canvas(random_doodles(uniform, _TRIES, curves, points, size).control_points, size, pen.width / 2)
    # The first try that is long enough, or else the longest.
    shares = lengths(tries) / lengths(doodle.control_points)
    chosen = shares.clamp(max=1).argmax(1, keepdim=True)
    control = scaled(tries.take_along_dim(chosen[..., None, None], 1), 1 / shares.gather(1, chosen))[:, 0]
    others = doodle.colours.expand(count, -1, -1), doodle.drawn.expand(count, -1)
    # Lines that overlap cover less than their lengths say.
    ink, wanted = (pen.coverage(each, size).mean((-2, -1)) for each in (Doodles(control, *others), doodle))
    return Doodles(on_canvas(scaled(control, (wanted / ink.clamp(min=1e-9))[:, None]), size, pen.width / 2), *others)


def normal(uniform: Tensor) -> Tensor:
    """Standard normal numbers from uniform ones."""
    return torch.special.ndtri(uniform.clamp(1e-4, 1 - 1e-4))
