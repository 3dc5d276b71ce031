"""Finding the region that `--attack.region` names, for each image."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from lit_adv.data.images import size_of
from lit_adv.data.samples import Photo
from lit_adv.errors import UserError, did_you_mean, require_at_least
from lit_adv.hardware import images_at_once
from lit_adv.regions.cache import CachedMaps
from lit_adv.regions.detectors import load_detector
from lit_adv.regions.mask_files import MaskFiles
from lit_adv.regions.rule import Region, background_control, object_region, or_whole, random_control
from lit_adv.regions.saliency import load_saliency
from lit_adv.seeding import generator_for

DETR, DINO = "facebook/detr-resnet-50", "facebook/dinov2-small"
REGIONS = ("whole", "boxes", "saliency", "object", "random", "background")
_SALIENT = 0.5
_MODEL_SIZE = (448, 448)  # Roughly what the detectors and saliency models work at.


class _Picture(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def image(self) -> Tensor: ...
    @property
    def photo(self) -> Photo | None: ...


Picture = TypeVar("Picture", bound=_Picture)


class RegionFinder:
    """The arguments are `BlackBox`'s."""

    def __init__(self, region: str, detector: str, saliency: str, confidence: float, activation: float) -> None:
        require_at_least(1, activation=activation)
        if not 0 < confidence < 1:
            raise UserError(f"confidence is {confidence}, but must lie between 0 and 1.")
        if region not in REGIONS and not Path(region).expanduser().exists():
            raise UserError(
                f"There is no region or mask file {region}.{did_you_mean(region, REGIONS)}\n"
                f"--attack.region takes {', '.join(REGIONS)}, a mask file or a folder of them."
            )
        self.region, self.confidence, self.activation = region, confidence, activation
        self.files = None if region in REGIONS else MaskFiles(Path(region).expanduser())
        self.detector, self.saliency = CachedMaps(detector, load_detector), CachedMaps(saliency, load_saliency)

    def identities(self) -> dict[str, str]:
        region = self.region if self.files is None else self.files.identity()
        return {"region": region, "detector": self.detector.identity, "saliency": self.saliency.identity}

    def attach(self, pictures: Iterator[Picture], seed: int) -> Iterator[tuple[Picture, Region]]:
        for first in pictures:
            batch = [first, *itertools.islice(pictures, images_at_once(first.image.device, _MODEL_SIZE) - 1)]
            yield from zip(batch, self._find(batch, seed), strict=True)

    def _find(self, batch: list[Picture], seed: int) -> list[Region]:
        images = torch.stack([picture.image for picture in batch])
        if self.files is not None:
            masks = [self.files.read(picture.id, size_of(images), picture.photo) for picture in batch]
            return [or_whole(mask.to(images.device), "file", "empty mask") for mask in masks]
        if self.region == "whole":
            return [Region(torch.ones_like(image[0], dtype=torch.bool), "whole") for image in images]
        if self.region == "boxes":
            return [or_whole(mask, "boxes", "no detection") for mask in self.detector(images) > self.confidence]
        if self.region == "saliency":
            return [or_whole(mask, "saliency", "nothing salient") for mask in self.saliency(images) > _SALIENT]

        pairs = zip(self.detector(images) > self.confidence, self.saliency(images) > _SALIENT, strict=True)
        objects = [object_region(boxes, salient, self.activation) for boxes, salient in pairs]
        if self.region == "random":
            generators = [generator_for(seed, picture.id, "region") for picture in batch]
            return list(map(random_control, objects, generators))
        return list(map(background_control, objects)) if self.region == "background" else objects
