"""Files that give each image's class, as ImageNet's validation set comes with."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lit_adv.data.layouts import ImageFile, caseless, is_image_name
from lit_adv.errors import UserError, gist, some

DEVKIT_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_KNOWN = ("LOC_val_solution.csv", "val.txt", DEVKIT_TRUTH, f"ILSVRC2012_devkit_t12/data/{DEVKIT_TRUTH}")
_HEADERS = ("label", "class", "category")


def find_label_file(files: list[ImageFile]) -> Path | None:
    """The labels of a flat folder of ImageNet's validation images. Kaggle keeps them four folders up."""
    if not all(file.class_name is None and file.path.name.upper().startswith("ILSVRC2012_VAL_") for file in files):
        return None
    places = (folder / name for folder in files[0].path.absolute().parents[:5] for name in _KNOWN)
    return next((place for place in places if place.is_file()), None)


def apply_labels(files: list[ImageFile], path: Path) -> list[ImageFile]:
    """`files` with the classes that `path` gives them, by path or name, in any letter case."""
    wanted = {key for file in files for key in _keys(file)}
    labels: dict[str, str] = {}
    for name, label in _devkit_rows(path) if path.name == DEVKIT_TRUTH else _rows(path, wanted):
        if labels.setdefault(_key(name), label) != label:
            raise UserError(f"{path} gives {name} more than one label.\nKeep one.")

    def label_of(file: ImageFile) -> str | None:
        return next((labels[key] for key in _keys(file) if key in labels), None)

    labelled = [replace(file, class_name=label_of(file)) for file in files]
    if missing := [file.id for file in labelled if file.class_name is None]:
        raise UserError(
            f"{path} has no label for {some(missing)}.\n"
            "It needs a row for each image: its name, then its class, parted by a comma, semicolon, tab or space."
        )
    return labelled


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        raise UserError(f"There is no file {path}.\n--data.labels takes true, false or a file of labels.")
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip(' \t,;"')]
    except UnicodeError as error:
        raise UserError(f"Could not read the labels in {path}: {gist(error)}.\nSave them as UTF-8 text.") from error


def _key(name: str) -> str:
    return caseless(name).replace("\\", "/").removeprefix("./")


def _keys(file: ImageFile) -> tuple[str, ...]:
    """What a row may call `file`, from the most to the least exact."""
    id = PurePosixPath(_key(file.id))
    return str(id), str(id.with_suffix("")), id.name, id.stem


def _cells(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), " ")
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    if delimiter != " ":
        return cells
    end = next((n for n, cell in enumerate(cells) if is_image_name(cell)), 0) + 1  # A name may have spaces too.
    return [" ".join(cells[:end]), " ".join(cells[end:])]


def _rows(path: Path, wanted: set[str]) -> Iterator[tuple[str, str]]:
    """The name and the label of each row that names a `wanted` image. The columns come in any order."""
    column = None
    for cells in map(_cells, _lines(path)):
        names = [n for n, cell in enumerate(cells) if _key(cell) in wanted]
        if not names:  # A title, a header, or an image that is not here.
            column = next((n for n, cell in enumerate(cells) if cell.casefold() in _HEADERS), column)
            continue
        name = max(names, key=lambda n: is_image_name(cells[n]))
        others = [cell for n, cell in enumerate(cells) if cell and n != name and column in (None, n)]
        if len(others) > 1:
            raise UserError(
                f"{path} has several values for {cells[name]}: {some(others)}.\n"
                "Add a header row that calls one column label."
            )
        for label in others:
            synset = re.match(r"n\d{8}\b", label, re.IGNORECASE)  # Kaggle's is followed by boxes.
            yield cells[name], synset[0].lower() if synset else label


def _devkit_rows(path: Path) -> Iterator[tuple[str, str]]:
    """The devkit numbers the classes in an order of its own, which only its meta.mat explains."""
    from scipy.io import loadmat  # Slow to import.

    meta = path.with_name("meta.mat")
    if not meta.is_file():
        raise UserError(f"{path} needs the devkit's meta.mat beside it: its numbers are not class indices.")
    synsets = {str(entry["ILSVRC2012_ID"]): entry["WNID"] for entry in loadmat(meta, simplify_cells=True)["synsets"]}
    for number, line in enumerate(_lines(path), 1):
        if line not in synsets:
            raise UserError(f"Entry {number} of {path} is {line}, which is no class of {meta}.\nGet a new copy.")
        yield f"ILSVRC2012_val_{number:08d}", synsets[line]
