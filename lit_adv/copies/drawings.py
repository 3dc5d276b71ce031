"""Drawings that were made elsewhere: finding the image that each is of, and reading it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageColor
from torch import Tensor

from lit_adv.copies.scoring import visible_ink
from lit_adv.copies.svg_files import read_svg
from lit_adv.data.images import open_image, read_image, size_of, to_tensor
from lit_adv.data.layouts import caseless, is_image_name
from lit_adv.errors import UserError, some
from lit_adv.runs.copies import COPIES
from lit_adv.runs.folder import SUMMARY, WRITTEN, file_stem
from lit_adv.runs.measures import Record
from lit_adv.strokes.freehand import draw_strokes

GUIDES = "guides"  # The folder of the doodles to copy, among the sheets.
_OF_A_RUN = (*WRITTEN, "insights", "transfer", COPIES)
_ASPECT = 0.01


def find_drawings(root: Path) -> Iterator[Path]:
    """Not hidden files, guides, or the computer's own pictures in a run folder that lies under `root`."""

    def is_passed_over(place: Path) -> bool:
        in_a_run = (place.parent / SUMMARY).is_file() and place.name in _OF_A_RUN
        return place.name.startswith(".") or place.name == GUIDES or in_a_run

    for path in [root] if root.is_file() else sorted(root.rglob("*")):
        places = (place for place in (path, *path.parents) if root in place.parents)
        if (is_image_name(path.name) or path.suffix.lower() == ".svg") and not any(map(is_passed_over, places)):
            yield path


class Names:
    """A result goes by the stem of its files in the run, and by its image's own stem, with or without its folder."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)
        for record in records:
            path = PurePosixPath(record["id"])
            for name in (file_stem(record["id"]), path.stem, f"{path.parent.name}/{path.stem}"):
                self._records[caseless(name)][record["id"]] = record

    def match(self, path: Path) -> tuple[Record, Path]:
        """The result that `path` is of, and the folder that it lies in, above any folder of its class."""
        in_class = self._records.get(caseless(f"{path.parent.name}/{path.stem}"))
        if not (found := in_class or self._records.get(caseless(path.stem))):
            raise UserError("its name matches no image of the run")
        if len(found) > 1:
            raise UserError(f"its name matches {some(found)}: name it as lit-adv sheets does")
        return next(iter(found.values())), path.parent.parent if in_class else path.parent


def read_drawing(path: Path, clean: Tensor, colours: Sequence[str]) -> Tensor:
    """The picture (3, H, W) that `path` makes of `clean`. The original doodle has these `colours`."""
    size = size_of(clean)
    if path.suffix.lower() == ".svg":
        strokes, canvas = read_svg(path, size)
        _require_shape(canvas, size)
        picture, _ = draw_strokes(clean, strokes)
    else:
        image = open_image(path)
        _require_shape(image.size[::-1], size)
        layer = image.convert("RGBA") if image.has_transparency_data else read_image(path).convert("RGBA")
        # An average over areas undoes the sheets' enlargement exactly.
        rgba = to_tensor(layer.resize(size[::-1], Image.Resampling.BOX))
        picture = clean.lerp(rgba[:3], rgba[3])
    if not (ink := visible_ink(picture, clean)).any():
        raise UserError("nothing is drawn on it")
    erased = (picture.amin(0)[ink] > 0.9).float().mean() > 0.3 and all(min(ImageColor.getrgb(c)) < 200 for c in colours)
    if erased or ink.float().mean() > 0.3:
        raise UserError("too much of it differs from the image: draw on the image itself, or on a transparent layer")
    return picture


def _require_shape(found: Sequence[float], size: tuple[int, int]) -> None:
    if not np.isclose(found[1] / found[0], size[1] / size[0], rtol=_ASPECT):
        raise UserError(f"it is {found[1]:g}×{found[0]:g}, which is not the aspect ratio of {size[1]}×{size[0]}")
