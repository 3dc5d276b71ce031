"""Drawings that were made elsewhere: finding the image that each is of, and reading it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lit_adv.copies.svg_files import read_svg
from lit_adv.data.images import open_image, read_image, size_of, to_tensor
from lit_adv.errors import UserError, some
from lit_adv.runs.folder import file_stem
from lit_adv.runs.measures import Record
from lit_adv.strokes.freehand import draw_strokes

GUIDES = "guides"  # The folder of the doodles to copy, among the sheets.
_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".svg")
_INKED = 0.25  # The change in a channel that is a stroke, and not JPEG or resampling.
_ASPECT = 0.01


def find_drawings(root: Path) -> Iterator[Path]:
    for path in [root] if root.is_file() else sorted(root.rglob("*")):
        parts = path.relative_to(root).parts
        if path.suffix.lower() in _SUFFIXES and GUIDES not in parts and not any(p.startswith(".") for p in parts):
            yield path


class Names:
    """A result goes by the stem of its files in the run, and by its image's own stem, with or without its folder."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)
        for record in records:
            path = PurePosixPath(record["id"])
            for name in (file_stem(record["id"]), path.stem, f"{path.parent.name}/{path.stem}"):
                self._records[_plain(name)][record["id"]] = record

    def match(self, path: Path) -> tuple[Record, Path]:
        """The result that `path` is of, and the folder that it lies in, above any folder of its class."""
        in_class = self._records.get(_plain(f"{path.parent.name}/{path.stem}"))
        if not (found := in_class or self._records.get(_plain(path.stem))):
            raise UserError("its name matches no image of the run")
        if len(found) > 1:
            raise UserError(f"its name matches {some(found)}: name it as lit-adv sheets does")
        return next(iter(found.values())), path.parent.parent if in_class else path.parent


def read_drawing(path: Path, clean: Tensor) -> tuple[Tensor, Tensor]:
    """The picture (3, H, W) that `path` makes of `clean`, and its ink (H, W)."""
    size = size_of(clean)
    if path.suffix.lower() == ".svg":
        strokes, canvas = read_svg(path, size)
        _require_shape(canvas, size)
        picture, ink = draw_strokes(clean, strokes)
    else:
        image = open_image(path)
        _require_shape(image.size[::-1], size)
        # An average over areas undoes the sheets' enlargement exactly.
        if image.has_transparency_data and (layer := image.convert("RGBA")).getchannel("A").getextrema() != (255, 255):
            rgba = to_tensor(layer.resize(size[::-1], Image.Resampling.BOX))
            picture, ink = clean.lerp(rgba[:3], rgba[3]), rgba[3]
        else:
            picture, ink = to_tensor(read_image(path).resize(size[::-1], Image.Resampling.BOX)), torch.ones(size)
        if ink.mean() > 0.5:  # The photo is in the file too, so the ink is what differs from it.
            ink = ((picture - clean).abs().amax(0) > _INKED).float()
    if not ink.any():
        raise UserError("nothing is drawn on it")
    if ink.mean() > 0.3:
        raise UserError("too much of it differs from the image: draw on the image itself, or on a transparent layer")
    return picture, ink


def _require_shape(found: Sequence[float], size: tuple[int, int]) -> None:
    if not np.isclose(found[1] / found[0], size[1] / size[0], rtol=_ASPECT):
        raise UserError(f"it is {found[1]:g}×{found[0]:g}, which is not the aspect ratio of {size[1]}×{size[0]}")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
