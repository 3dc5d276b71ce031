"""COCO-Reduced-ImageNet, the object-attentional paper's second data set, as a reconstructed class list."""

import re
from pathlib import Path

from timm.data import ImageNetInfo

from lit_adv.data.layouts import ImageFile
from lit_adv.errors import UserError


def coco_reduced_synsets() -> set[str]:
    return set(re.findall(r"\bn\d{8}\b", Path(__file__).with_name("coco-reduced-imagenet.txt").read_text()))


def keep_coco_reduced(files: list[ImageFile]) -> list[ImageFile]:
    synsets = coco_reduced_synsets()
    indices = {str(index) for index, synset in enumerate(ImageNetInfo().label_names()) if synset in synsets}
    names = synsets | indices
    if kept := [file for file in files if file.class_name in names]:
        return kept
    raise UserError(
        "No image is of a COCO-Reduced-ImageNet class.\nIt needs images labelled by synset or ImageNet index."
    )
