"""Choosing the images to attack."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lit_adv.data.coco_reduced import keep_coco_reduced
from lit_adv.data.images import Preprocessing, file_digest
from lit_adv.data.label_files import apply_labels, find_label_file
from lit_adv.data.layouts import ImageFile, class_names, find_images, locate
from lit_adv.errors import require_at_least
from lit_adv.seeding import stable_hash

PHOTOS = Path(__file__).with_name("photos")


@dataclass
class AttackData:
    """The images to attack.

    Args:
        root: An image, a folder of images, class folders or caltech101. By default, the data that a
            checkpoint was fitted on, or else the bundled photos.
        limit: Attack a seeded sample of this many correctly classified images.
        labels: true takes labels from class folders or ImageNet's label files, a path takes them from that file,
            and false takes the model's clean predictions.
        classes: Which classes to attack: all, or those of COCO-Reduced-ImageNet.
        include_seen: Also attack a checkpoint's training and validation images, and ImageNet's train folder.
        image_size: The model's input, as a side or as [height, width]. By default, its own or 224.
        preprocessing: The model's own resize and crop, or the doodle paper's stretch to 256 and crop to 224.
        mean: For an ONNX file or function that takes normalised input: the mean of each channel.
        std: The same for the standard deviation.
    """

    root: str | None = None
    limit: int | None = None
    labels: bool | str = True
    classes: Literal["all", "coco-reduced"] = "all"
    include_seen: bool = False
    image_size: int | tuple[int, int] | None = None
    preprocessing: Literal["model", "paper"] = "model"
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        require_at_least(1, limit=self.limit, image_size=min(self._size or (1,)))

    @property
    def _size(self) -> tuple[int, int] | None:
        return (self.image_size,) * 2 if isinstance(self.image_size, int) else self.image_size

    def find(self, default_root: str | None) -> list[ImageFile]:
        root = default_root if self.root is None else self.root
        files = find_images(PHOTOS if root is None else locate(root))
        label_file = Path(self.labels).expanduser() if isinstance(self.labels, str) else find_label_file(files)
        if self.labels and label_file:
            files = apply_labels(files, label_file)
        return keep_coco_reduced(files) if self.classes == "coco-reduced" else files

    def folders(self, files: list[ImageFile]) -> list[str]:
        return class_names(files) if self.labels else []

    def preprocessing_for(self, own: Preprocessing) -> Preprocessing:
        size = self._size or own.size
        return Preprocessing.paper(size) if self.preprocessing == "paper" else own.at(size)

    def select(self, files: list[ImageFile], seen: Container[str], seed: int) -> list[ImageFile]:
        """`files` but those whose digests are `seen`, in a seeded order, so that any start is a fair sample."""
        if seen and not self.include_seen:
            files = [file for file in files if not _is_among(file, seen)]
        elif not self.include_seen and any(file.split in ("val", "test") for file in files):
            # No digests come with an ImageNet model, but it was trained on ImageNet's train folder.
            files = [
                file for file in files if file.split != "train" or not re.fullmatch(r"n\d{8}", str(file.class_name))
            ]
        return sorted(files, key=lambda file: stable_hash(seed, file.id))


def _is_among(file: ImageFile, digests: Container[str]) -> bool:
    try:
        return file_digest(file.path) in digests
    except OSError:  # A broken link, for one. The reader will name it.
        return False
