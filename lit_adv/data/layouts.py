"""Finding the images under a data root, and what their folders say about them."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from lit_adv.data import caltech
from lit_adv.errors import UserError, some
from lit_adv.files import is_written_by

# HEIC is here so that a phone's photos are named as unreadable rather than passed over in silence.
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
}
_KAGGLE_VAL = "ILSVRC/Data/CLS-LOC/val"
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "val"
)


@dataclass(frozen=True, slots=True)
class ImageFile:
    """`id` is the path under the data root. `class_name` and `split` are None where no folder gives one."""

    id: str
    path: Path
    class_name: str | None = None
    split: str | None = None

    @property
    def bytes(self) -> int:
        """0 for a broken link, which the reader will name."""
        return self.path.stat().st_size if self.path.exists() else 0


def locate(root: str | Path) -> Path:
    """The path that `--data.root` means. The name `caltech101` is downloaded, unless it is a path."""
    path = Path(root).expanduser()
    if path.exists():
        return path
    if str(root) == caltech.NAME:
        return caltech.download()
    raise UserError(
        f"The data root {root} does not exist.\n"
        f"Give --data.root an image, a folder of images, a folder of class folders, or {caltech.NAME}."
    )


def find_images(root: Path) -> list[ImageFile]:
    """Every image under `root`, in order of id.

    `root` is one image, a folder of images, class folders, class folders inside train, val and test folders,
    or a folder that holds Caltech-101 or Kaggle's ImageNet.
    """
    if root.is_file():
        return [ImageFile(root.name, root)]
    base = caltech.find_categories(root) or (root / _KAGGLE_VAL if (root / _KAGGLE_VAL).is_dir() else root)
    found = [(path, path.relative_to(base).parts[:-1]) for path in list_images(base)]
    found = [(path, folders) for path, folders in found if folders[:1] != (caltech.BACKGROUND,)]
    if not found:
        raise UserError(f"There are no images under {root}.\nPoint --data.root at JPEG, PNG or WebP files.")

    tops = {folders[0] if folders else path.name for path, folders in found}
    others = sorted(top for top in tops if top.lower() not in _SPLITS)
    if others and len(tops) - len(others) >= 2:  # One alone may be a class, such as "train".
        raise UserError(
            f"{root} has split folders, and beside them images that are in no split: {some(others)}.\n"
            "Move those away, or point --data.root at one split."
        )
    has_splits = not others
    files = []
    for path, folders in found:
        split, folders = (_SPLITS[folders[0].lower()], folders[1:]) if has_splits else (None, folders)
        files.append(ImageFile(path.relative_to(root).as_posix(), path, next(iter(folders), None), split))
    return sorted(files, key=lambda file: file.id)


def require_class_folders(files: list[ImageFile]) -> list[str]:
    """The sorted class names of `files`, all of which must have one."""
    if loose := [file.id for file in files if file.class_name is None]:
        raise UserError(
            f"Fine-tuning needs every image in a class folder, but these are in none: {some(loose)}.\n"
            "Lay the data out as ROOT/CLASS/IMAGE or ROOT/train/CLASS/IMAGE."
        )
    return class_names(files)


def class_names(files: list[ImageFile]) -> list[str]:
    return sorted({file.class_name for file in files if file.class_name is not None})


def caseless(name: str) -> str:
    """Alike for the spellings that file systems and people take as one name."""
    return unicodedata.normalize("NFC", name).casefold()


def is_image_name(name: str) -> bool:
    return PurePath(name).suffix.lower() in _SUFFIXES


def list_images(folder: Path) -> list[Path]:
    return sorted(_walk(folder))


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Data sets are often made of links, so these are followed, except in a circle."""
    if (real := folder.resolve()) in above:
        return
    for entry in os.scandir(folder):
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            if not is_written_by(path, "attack"):  # Or a run inside the data root would attack its own pictures.
                yield from _walk(path, above | {real})
        elif is_image_name(entry.name):
            yield path
