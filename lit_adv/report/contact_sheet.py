"""A run's first results on one picture."""

import itertools
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from lit_adv.data.images import read_image
from lit_adv.files import replacing
from lit_adv.runs.folder import CONTACT_SHEET, RunFolder
from lit_adv.runs.summary import Record

_MOST, _COLUMNS = 24, 3  # Pairs.
_SIDE, _GAP, _LINE = 224, 8, 18  # Pixels.
_PAIR = (2 * _SIDE + 4 * _GAP, _SIDE + 2 * _LINE + 3 * _GAP)


def write_contact_sheet(run: RunFolder) -> Path | None:
    """Each clean image beside its attack, with classes and confidences. None if nothing was attacked."""
    records, classes = list(itertools.islice(run.results(), _MOST)), run.summary().get("classes")
    if not records:
        return None
    columns = min(_COLUMNS, len(records))
    sheet = Image.new("RGB", (columns * _PAIR[0], -(-len(records) // columns) * _PAIR[1]), "white")
    for index, record in enumerate(records):
        row, column = divmod(index, columns)
        sheet.paste(_pair(run.path, record, classes), (column * _PAIR[0], row * _PAIR[1]))
    with replacing(run.path / CONTACT_SHEET) as file:
        sheet.save(file, "PNG")
    return run.path / CONTACT_SHEET


def _pair(folder: Path, record: Record, classes: list[str] | None) -> Image.Image:
    def verdict(index: int, confidence: float) -> str:
        return f"{classes[index] if classes else index}  {confidence:.0%}"

    outcome = "fooled" if record["success"] else "not fooled"
    if "robustness" in record:
        outcome += f", robustness {record['robustness']:.2f}, ink {record['area']:.1%}"
    if "l2" in record:
        outcome += f", {record['queries']:,} queries, L2 {record['l2']:.2f}"
    colour = "#b3261e" if record["success"] else "black"
    halves = [
        (record["clean"], verdict(record["label"], record["clean_confidence"]), "black", record["id"]),
        (record["adversarial"], verdict(record["prediction"], record["confidence"]), colour, outcome),
    ]
    pair = Image.new("RGB", _PAIR, "white")
    canvas = ImageDraw.Draw(pair)
    for half, (picture, title, ink, note) in enumerate(halves):
        left = int(1.5 * _GAP) + half * (_SIDE + _GAP)
        image = read_image(folder / picture)
        if half == 0 and "mask" in record:  # What lies outside the region is faded.
            faded = Image.blend(image, Image.new("RGB", image.size, "white"), 0.7)
            image = Image.composite(image, faded, read_image(folder / record["mask"]).convert("L"))
        pair.paste(ImageOps.pad(image, (_SIDE, _SIDE), color="white"), (left, _GAP + _LINE))
        _write(canvas, (left, _GAP), title, 14, ink)
        _write(canvas, (left, _GAP + _LINE + _SIDE + 3), note, 12, "#555555")
    return pair


def _write(canvas: ImageDraw.ImageDraw, corner: tuple[int, int], text: str, size: int, colour: str) -> None:
    """One line, cut from the front to the width of a picture."""
    font = ImageFont.load_default(size)
    text = " ".join(text.encode(errors="replace").decode().split())[-100:]
    while canvas.textlength(text, font) > _SIDE:
        text = "…" + text[2:]
    canvas.text(corner, text, colour, font)
