"""A doodle in words, from its geometry."""

import math
from collections import Counter

import torch
from PIL import ImageColor
from torch import Tensor

from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles

_COLOURS = ("black", "white", "grey", "red", "orange", "yellow", "lime", "green", "cyan", "blue", "magenta", "purple")
_NUMBERS = ("a", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_THIRDS = (
    ("in the top left", "at the top", "in the top right"),
    ("on the left", "in the middle", "on the right"),
    ("in the bottom left", "at the bottom", "in the bottom right"),
)
_SHORT, _LONG, _SPANNING = 0.3, 0.8, 0.55  # Shares of the canvas's side.


def in_words(doodle: Doodles, size: tuple[int, int]) -> str:
    """
    >>> arc = torch.tensor([[[10.0, 80.0], [80.0, 0.0], [150.0, 0.0], [215.0, 80.0]]])
    >>> in_words(Doodles.of(arc), (224, 224))
    'a long curve across the upper half'
    """
    lines = flatten(doodle.control_points[doodle.drawn].cpu())
    colours = [_colour(colour) for colour in doodle.colours[doodle.drawn].cpu()]
    names = [
        (_length(line, size), "" if set(colours) == {"black"} else colour, _shape(line), _place(line, size))
        for line, colour in zip(lines, colours, strict=True)
    ]
    parts = []
    for (length, colour, shape, place), count in Counter(names).items():
        thing = " ".join(filter(None, [length, colour, shape + "s" * (count > 1)]))
        number = "an" if count == 1 and thing[0] in "oS" else _NUMBERS[count - 1] if count <= len(_NUMBERS) else count
        parts.append(f"{number} {thing} {place}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _length(line: Tensor, size: tuple[int, int]) -> str:
    share = line.diff(dim=0).norm(dim=1).sum() / math.sqrt(size[0] * size[1])
    return "short" if share < _SHORT else "long" if share > _LONG else ""


def _shape(line: Tensor) -> str:
    steps, chord = torch.view_as_complex(line.diff(dim=0)), torch.view_as_complex(line[-1] - line[0])
    if chord.abs() >= 0.96 * steps.abs().sum():
        slope = math.degrees(chord.angle()) % 180
        return "horizontal line" if not 25 < slope < 155 else "vertical line" if 65 < slope < 115 else "diagonal line"
    turns = (steps[1:] * steps[:-1].conj()).angle().rad2deg()
    if turns.sum().abs() > 215:
        return "loop"
    if min(turns.relu().sum(), (-turns).relu().sum()) > 45:
        return "S-curve"
    return "hairpin" if turns.sum().abs() > 140 else "curve"


def _place(line: Tensor, size: tuple[int, int]) -> str:
    shares = line / torch.tensor(size[::-1])
    (x, y), (wide, tall) = shares.mean(0).tolist(), (shares.amax(0) - shares.amin(0) > _SPANNING).tolist()
    if wide and tall:
        return "over the whole picture"
    if wide:
        return f"across the {'upper half' if y < 0.4 else 'lower half' if y > 0.6 else 'middle'}"
    if tall:
        return f"down the {'left side' if x < 0.4 else 'right side' if x > 0.6 else 'middle'}"
    return _THIRDS[(y > 1 / 3) + (y > 2 / 3)][(x > 1 / 3) + (x > 2 / 3)]


def _colour(rgb: Tensor) -> str:
    name = min(_COLOURS, key=lambda name: math.dist(ImageColor.getrgb(name), (255 * rgb).tolist()))
    return "green" if name == "lime" else name
