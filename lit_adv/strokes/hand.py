"""A simulated hand that copies a doodle. Its errors are assumptions: they have not been fitted to people.

They are of other kinds than the search's jitter, which moves a whole doodle as one.
"""

import itertools
import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.freehand import Stroke
from lit_adv.strokes.shapes import lengths, scaled, turned

# Standard deviations. Lengths are in pixels at 224.
_OFFSET, _DEGREES, _SCALE = 3.0, 3.0, 0.05  # Of each stroke.
_WOBBLE, _WOBBLE_EVERY = 1.0, 25.0
_OVERSHOOT, _OVERSHOOT_SPREAD = 2.0, 2.0  # The mean and the deviation, at each end.
_WIDTH, _PIECES = 0.15, 4  # The pen's width varies by this share, between so many parts of a stroke.


def simulated_copy(doodle: Doodles, width: float, size: tuple[int, int], generator: torch.Generator) -> list[Stroke]:
    unit = math.sqrt(size[0] * size[1]) / 224

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    strokes = []
    for curve, colour in zip(doodle.control_points, doodle.colours.tolist(), strict=True):
        curve = scaled(turned(curve, _DEGREES / 360 * normal()), 1 + _SCALE * normal()) + _OFFSET * unit * normal(2)
        line = flatten(curve)
        knots = normal(1, 2, 2 + int(lengths(curve) / (_WOBBLE_EVERY * unit)))
        wobble = _WOBBLE * unit * interpolate(knots, len(line), mode="linear", align_corners=True)[0].T
        onwards = torch.nn.functional.normalize(line[[0, -1]] - line[[1, -2]], dim=1)
        line = line + wobble
        ends = line[[0, -1]] + onwards * unit * (_OVERSHOOT + _OVERSHOOT_SPREAD * normal(2, 1)).relu()
        line = torch.cat([ends[:1], line, ends[1:]])
        cuts = torch.linspace(0, len(line) - 1, _PIECES + 1).long().tolist()
        for first, last in itertools.pairwise(cuts):
            strokes.append(Stroke(line[first : last + 1], width * math.exp(_WIDTH * normal()), tuple(colour)))
    return strokes
