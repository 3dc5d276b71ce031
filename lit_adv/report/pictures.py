"""Pictures that explain a result, and captioned sheets of them."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

FOOLED_RED = "#b3261e"
_SIDE, _GAP, _LINE = 224, 8, 18  # Pixels.


class Panel(NamedTuple):
    picture: Image.Image
    title: str
    note: str = ""
    colour: str = "black"


def data_url(picture: Image.Image | bytes, kind: str) -> str:
    """`kind` is PNG or JPEG for a picture, or the image type of a file's bytes."""
    if isinstance(picture, Image.Image):
        picture.save(file := io.BytesIO(), kind, quality=80, compress_level=1)
        picture = file.getvalue()
    return f"data:image/{kind.lower()};base64,{base64.b64encode(picture).decode()}"


def faded_outside(picture: Image.Image, mask: Image.Image) -> Image.Image:
    faded = Image.blend(picture, Image.new("RGB", picture.size, "white"), 0.7)
    return Image.composite(picture, faded, mask.convert("L"))


def enlarged_change(clean: Image.Image, attacked: Image.Image) -> Image.Image:
    """The perturbation around grey, scaled so that all but its last thousandth fits."""
    change = np.asarray(attacked, np.int16) - np.asarray(clean)
    at_most = np.bincount(np.abs(change).ravel()).cumsum()
    reach = max(1, np.searchsorted(at_most, 0.999 * change.size))
    return Image.fromarray((128 + change.clip(-reach, reach) * (127 / reach)).astype(np.uint8))


def with_heat(picture: Image.Image, heat: Tensor) -> Image.Image:
    """`heat` (h, w) in [0, 1], stretched over `picture`."""
    levels = Image.fromarray((255 * heat).byte().cpu().numpy()).resize(picture.size, Image.Resampling.BICUBIC)
    return Image.blend(
        picture.convert("L").convert("RGB"), ImageOps.colorize(levels, "navy", "yellow", "crimson"), 0.55
    )


def lay_out(groups: list[list[Panel]], columns: int) -> Image.Image:
    """Each group's panels side by side, and `columns` groups in a row."""
    columns = min(columns, len(groups))
    width, height = max(map(len, groups)) * (_SIDE + _GAP) + 2 * _GAP, _SIDE + 2 * _LINE + 3 * _GAP
    sheet = Image.new("RGB", (columns * width, -(-len(groups) // columns) * height), "white")
    canvas = ImageDraw.Draw(sheet)
    for index, group in enumerate(groups):
        row, column = divmod(index, columns)
        for place, panel in enumerate(group):
            left, top = column * width + int(1.5 * _GAP) + place * (_SIDE + _GAP), row * height + _GAP
            sheet.paste(ImageOps.pad(panel.picture, (_SIDE, _SIDE), color="white"), (left, top + _LINE))
            _write(canvas, (left, top), panel.title, 14, panel.colour)
            _write(canvas, (left, top + _LINE + _SIDE + 3), panel.note, 12, "#555555")
    return sheet


def _write(canvas: ImageDraw.ImageDraw, corner: tuple[int, int], text: str, size: int, colour: str) -> None:
    """One line, cut from the front to the width of a picture."""
    font = ImageFont.load_default(size)
    text = " ".join(text.encode(errors="replace").decode().split())[-100:]
    while canvas.textlength(text, font) > _SIDE:
        text = "…" + text[2:]
    canvas.text(corner, text, colour, font)
