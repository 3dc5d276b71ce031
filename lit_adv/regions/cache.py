"""Keeping the maps of detectors and saliency models, which cost as much as many queries."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lit_adv.data.downloads import cache_folder
from lit_adv.data.images import file_digest, image_digest
from lit_adv.files import replacing
from lit_adv.seeding import stable_hash

_VERSION = 1  # Goes up when a model's map changes for the same weights.


class CachedMaps:
    """Score maps (count, H, W) in [0, 1] of images (count, 3, H, W), by the model that `load` makes of `source`.

    Maps are kept before any threshold, so that a sweep of thresholds computes them once. They are filed under
    the contents of the image, and of `source` if that is on disk. The model is loaded only if one is missing.
    """

    def __init__(self, source: str, load: Callable[[str], nn.Module]) -> None:
        self.source, self._load = source, load
        self._model: nn.Module | None = None

    def __call__(self, images: Tensor) -> Tensor:
        folder = cache_folder() / "regions" / f"{stable_hash(_VERSION, self.identity):016x}"
        paths = [folder / f"{image_digest(image)}.npz" for image in images]
        if missing := [index for index, path in enumerate(paths) if not path.exists()]:
            with torch.random.fork_rng(devices=[]):  # Building a network draws initial weights.
                self._model = self._model or self._load(self.source).eval()
            with torch.no_grad():
                maps = self._model.to(images.device)(images[missing]).half().cpu().numpy()
            for index, scores in zip(missing, maps, strict=True):
                with replacing(paths[index]) as file:
                    np.savez_compressed(file, scores=scores)
        return torch.stack([_read(path) for path in paths]).to(images.device).float()

    @cached_property
    def identity(self) -> str:
        path = Path(self.source).expanduser()
        files = path.iterdir() if path.is_dir() else [path, path.with_suffix(".cfg")] if path.is_file() else []
        return " ".join(file_digest(file) for file in sorted(files) if file.is_file()) or self.source


def _read(path: Path) -> Tensor:
    with np.load(path) as arrays:
        return torch.from_numpy(arrays["scores"])
