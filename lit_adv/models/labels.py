"""Matching the names of class folders to a model's classes."""

import re
from collections import defaultdict
from collections.abc import Iterable

from timm.data import ImageNetInfo

from lit_adv.data.layouts import caseless
from lit_adv.errors import UserError, did_you_mean, some


def short_names(descriptions: Iterable[str]) -> list[str]:
    """ImageNet's classes come as lists of synonyms. This keeps the first, and leaves other names whole."""
    names = list(descriptions)
    return [name.partition(",")[0] for name in names] if len(names) >= 1000 else names


def imagenet_classes() -> list[str]:
    return short_names(ImageNetInfo().label_descriptions())


def infer_classes(folders: list[str]) -> list[str] | None:
    """The classes that sorted `folders` imply for a model that has no names. None if they are indices."""
    words = [folder for folder in folders if not _plain(folder).isdecimal()]
    if not words:
        return None
    if len(words) < len(folders) / 2:
        raise UserError(
            f"Most labels are class indices, but these are not: {some(words)}.\n"
            "Mend them, or give the model a `classes` attribute."
        )
    return imagenet_classes() if set(folders) <= set(ImageNetInfo().label_names()) else folders


def match_labels(folders: list[str], classes: list[str] | None, model: str, cure: str) -> dict[str, int]:
    """The class index of each folder, which is named by class name or, for ImageNet, by synset or index."""
    if classes is None:
        return {folder: int(_plain(folder)) for folder in folders}
    exact, loose = defaultdict(set), defaultdict(set)
    for index, name in enumerate(classes):
        exact[name].add(index)
        loose[_plain(name)].add(index)
    if _is_imagenet(classes):
        for index, synset in enumerate(ImageNetInfo().label_names()):
            loose[synset] = loose[str(index)] = {index}

    found = {folder: exact[folder] or loose[_plain(folder)] for folder in folders}
    if unknown := [folder for folder, indices in found.items() if not indices]:
        raise UserError(
            f"These labels are not classes of {model}: {some(unknown)}.{did_you_mean(unknown[0], classes)}\n"
            f"Its classes are {some(classes)}.\n{cure}"
        )
    if ambiguous := [folder for folder, indices in found.items() if len(indices) > 1]:
        raise UserError(
            f"{model} has more than one class named {some(ambiguous)}.\nName ImageNet folders by synset instead."
        )
    return {folder: min(indices) for folder, indices in found.items()}


def find_classes(names: list[str], classes: list[str]) -> list[int | None]:
    """Where each of one model's `names` is among another's `classes`. Bare numbers match by position.

    >>> find_classes(["sea_horse", "ant", "yak"], ["Ant", "sea horse"])
    [1, 0, None]
    """
    numbers = [str(index) for index in range(len(names))]
    if len(names) == len(classes) and (names == classes or numbers in (names, classes)):
        return list(range(len(names)))
    if _is_imagenet(names) and _is_imagenet(classes):
        return list(range(len(names)))
    indices = {_plain(name): index for index, name in enumerate(classes)}
    indices |= {name: index for index, name in enumerate(classes)}
    return [indices.get(name, indices.get(_plain(name))) for name in names]


def _plain(name: str) -> str:
    """Alike for the ways of writing one name, or one whole number.

    >>> [_plain(name) for name in ("Sea_Horse", "007", "7.0", "7.000e+00", "7.5")]
    ['sea horse', '7', '7', '7', '7.5']
    """
    if re.fullmatch(r"\d+(\.\d+)?([eE]\+\d+)?", name) and float(name).is_integer():
        return str(int(float(name)))
    return caseless(name).replace("_", " ").replace("-", " ")


def _is_imagenet(classes: list[str]) -> bool:
    """Publishers spell a few of the 1,000 names differently, and some give no names, only placeholders."""
    if len(classes) != 1000:
        return False
    spellings = zip(classes, imagenet_classes(), strict=True)
    return sum(_plain(a) in (_plain(b), f"label {n}") for n, (a, b) in enumerate(spellings)) > 900
