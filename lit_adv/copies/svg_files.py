"""The strokes of an SVG file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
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
        if not (isinstance(svg, svgelements.SVG) and (svg.viewbox or "width" in svg.values)):
            raise UserError("it has no viewBox or width")
        box = svg.viewbox or svgelements.Viewbox(0, 0, svg.width, svg.height)
        to_page = svgelements.Matrix(svg.viewbox_transform if svg.viewbox else "")
        to_pixels = ~to_page * svgelements.Matrix(f"scale({size[1] / box.width}) translate({-box.x}, {-box.y})")
        strokes = _strokes(svg, to_pixels, size)
        return list(_counted(strokes)), (box.height, box.width)
    except UserError:
        raise
    except (ParseError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise UserError(f"it cannot be read as SVG ({gist(error)}): export it as a PNG") from error


def _strokes(
    element: Any, to_pixels: svgelements.Matrix, size: tuple[int, int], opacity: float = 1
) -> Iterator[Stroke]:
    own = str(element.values.get("attributes", {}).get("opacity", 1))
    opacity *= float(own.removesuffix("%")) / (100 if own.endswith("%") else 1)
    if element.values.get("tag") == "mask" or (isinstance(element, svgelements.Text) and element.text):
        raise UserError("it has text or a mask: export it as a PNG")
    if not opacity or element.values.get("visibility") == "hidden":
        return
    if isinstance(element, svgelements.Group | svgelements.Use):
        for child in element:
            yield from _strokes(child, to_pixels, size, opacity)
    elif isinstance(element, svgelements.Image):
        box = svgelements.Rect(element.x or 0, element.y or 0, element.width, element.height)
        if not np.allclose((box * element.transform * to_pixels).bbox(), [0, 0, *size[::-1]], atol=0.02 * max(size)):
            raise UserError("its photo does not fill the page: crop the page to it")
    elif isinstance(element, svgelements.Shape):
        shape = element * to_pixels
        lines = [_points(part) for part in abs(svgelements.Path(shape)).as_subpaths()]
        if _opacity(shape.fill) and any(1 < _area(line) < 0.95 * math.prod(size) for line in lines):
            raise UserError("it has filled shapes: export it as a PNG")
        if _opacity(shape.stroke) and shape.stroke_width:
            colour = tuple(level / 255 for level in (shape.stroke.red, shape.stroke.green, shape.stroke.blue))
            style = min(float(shape.implicit_stroke_width), max(size)), colour, opacity * _opacity(shape.stroke)
            yield from (Stroke(torch.tensor(line).float(), *style) for line in lines if len(line))


def _counted(strokes: Iterator[Stroke]) -> Iterator[Stroke]:
    count = 0
    for stroke in strokes:
        if (count := count + len(stroke.points)) > _MOST_POINTS:
            raise UserError("its strokes are too many or too long: export it as a PNG")
        yield stroke


def _points(subpath: svgelements.Subpath) -> np.ndarray:
    parts, length = [np.empty((0, 2))], 0.0
    for segment in (segment for segment in subpath if not isinstance(segment, svgelements.Move)):
        rough = np.linalg.norm(np.diff(segment.npoint(np.linspace(0, 1, 9)), axis=0), axis=1).sum()
        if not (length := length + rough) < _STEP * _MOST_POINTS:
            raise UserError("a stroke is far longer than the page")
        parts.append(np.asarray(segment.npoint(np.linspace(0, 1, 2 + int(rough / _STEP)))))
    return np.concatenate(parts)


def _area(line: np.ndarray) -> float:
    x, y = line.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def _opacity(paint: svgelements.Color | None) -> float:
    return 0 if paint is None or paint.value is None else paint.opacity
