"""The strokes of an SVG file."""

import math
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import svgelements
import torch

from lit_adv.errors import UserError, gist
from lit_adv.strokes.freehand import Stroke

_MOST_BYTES, _MOST_POINTS = 20_000_000, 100_000
_STEP = 1.0  # Pixels between the points that a curve becomes.


def read_svg(path: Path, size: tuple[int, int]) -> tuple[list[Stroke], tuple[float, float]]:
    """The strokes, scaled to a canvas as wide as `size`, and the height and width of the file's own.

    Embedded pictures and a rectangle that fills the page are the background, and are passed over.
    """
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"it is over {_MOST_BYTES // 1_000_000} MB: export it as a PNG")
    try:
        svg = svgelements.SVG.parse(str(path), reify=False, on_error="raise")
        if not (
            isinstance(svg, svgelements.SVG) and (svg.viewbox or "width" in svg.values) and svg.width and svg.height
        ):
            raise UserError("it has no viewBox, width or height")
    except (ParseError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(f"it cannot be read as SVG: {gist(error)}") from error
    scale, strokes, count = size[1] / svg.width, [], 0
    for shape in svg.elements():
        if isinstance(shape, svgelements.Text) and shape.text:
            raise UserError("it has text: export it as a PNG")
        if not isinstance(shape, svgelements.Shape) or shape.values.get("visibility") == "hidden":
            continue
        lines = [_points(part, scale) for part in abs(svgelements.Path(shape)).as_subpaths()]
        if (count := count + sum(map(len, lines))) > _MOST_POINTS:
            raise UserError("its strokes are too many or too long: export it as a PNG")
        if _opacity(shape, shape.fill) and any(1 < _area(line) < 0.95 * math.prod(size) for line in lines):
            raise UserError("it has filled shapes: export it as a PNG")
        if (opacity := _opacity(shape, shape.stroke)) and shape.stroke_width:
            colour = tuple(level / 255 for level in (shape.stroke.red, shape.stroke.green, shape.stroke.blue))
            width = min(scale * shape.implicit_stroke_width, max(size))
            strokes += [Stroke(torch.tensor(line).float(), width, colour, opacity) for line in lines if len(line)]
    return strokes, (svg.height, svg.width)


def _points(subpath: svgelements.Subpath, scale: float) -> np.ndarray:
    parts = [np.empty((0, 2))]
    for segment in (segment for segment in subpath if not isinstance(segment, svgelements.Move)):
        rough = np.linalg.norm(np.diff(segment.npoint(np.linspace(0, 1, 9)), axis=0), axis=1).sum() * scale
        if not rough < _STEP * _MOST_POINTS:
            raise UserError("a stroke is far longer than the page")
        parts.append(scale * np.asarray(segment.npoint(np.linspace(0, 1, 2 + int(rough / _STEP)))))
    return np.concatenate(parts)


def _area(line: np.ndarray) -> float:
    x, y = line.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def _opacity(shape: svgelements.Shape, paint: svgelements.Color | None) -> float:
    return 0 if paint is None or paint.value is None else paint.opacity * float(shape.values.get("opacity", 1))
