"""Caltech-101 (Fei-Fei, Fergus and Perona)."""

import tarfile
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from lit_adv.data.downloads import cache_folder, fetch

NAME = "caltech101"
BACKGROUND = "BACKGROUND_Google"  # Clutter that comes with the 101 classes, and is not one of them.
URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip"
MD5 = "3138e1922a9193bfa496528edbbc45d0"
_CATEGORIES = "101_ObjectCategories"


def find_categories(root: Path) -> Path | None:
    """The class folders' parent, where the archive or torchvision puts it under `root`."""
    places = (root / parent / _CATEGORIES for parent in ("", NAME, "caltech-101"))
    return next((place for place in places if place.is_dir()), None)


def download() -> Path:
    folder = cache_folder() / NAME
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / _CATEGORIES).is_dir():
            cure = "Check the connection, or unpack Caltech-101 yourself and pass its folder as --data.root."
            _unpack(fetch(URL, md5=MD5, cure=cure), folder)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as outer, tempfile.TemporaryDirectory(dir=folder) as scratch:
        name = next(name for name in outer.namelist() if Path(name).name == f"{_CATEGORIES}.tar.gz")
        with tarfile.open(fileobj=outer.open(name), mode="r|gz") as inner:
            # Not `filter=`, which Python 3.11 lacks before 3.11.4. The archive's checksum has been checked.
            inner.extraction_filter = getattr(tarfile, "data_filter", None)
            inner.extractall(scratch)
        (Path(scratch) / _CATEGORIES).rename(folder / _CATEGORIES)
