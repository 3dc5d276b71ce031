"""The user's own masks."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lit_adv.data.images import UnreadableImageError, file_digest, open_image
from lit_adv.data.layouts import list_images
from lit_adv.data.samples import Photo
from lit_adv.errors import UserError, some
from lit_adv.seeding import stable_hash


class MaskFiles:
    """One mask for all images, or a folder that has each image's under its path or its name, with any extension."""

    def __init__(self, root: Path) -> None:
        self.root, self.paths = root, [root] if root.is_file() else list_images(root)
        self._named: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._named[_without_suffix(path.relative_to(root).as_posix())].append(path)

    def identity(self) -> str:
        contents = stable_hash([(path.name, file_digest(path)) for path in self.paths])
        return f"{len(self.paths)} mask files (contents {contents:016x})"

    def read(self, id: str, size: tuple[int, int], photo: Photo | None) -> Tensor:
        """The mask of image `id` as booleans of `size`. The file has that size or the photo's."""
        path = self.root if self.root.is_file() else self._find(id)
        try:
            mask = _marked(open_image(path))
        except UnreadableImageError as error:
            raise UserError(f"The mask {path} is unreadable: {error}.\nSave it again as a PNG.") from error
        if photo is not None and mask.shape == photo.size:
            picture = Image.fromarray(mask).convert("RGB")
            return replace(photo.preprocessing, interpolation="nearest")(picture)[0] > 0.5
        if mask.shape != size:
            sizes = [f"the photo's {photo.size[1]}×{photo.size[0]}"] if photo else []
            raise UserError(
                f"The mask {path} is {mask.shape[1]}×{mask.shape[0]}, which does not fit {id}.\n"
                f"Make it {' or '.join([*sizes, f'the input size, {size[1]}×{size[0]}'])}."
            )
        return torch.from_numpy(mask)

    def _find(self, id: str) -> Path:
        for name in (id, _without_suffix(id), PurePosixPath(id).name, PurePosixPath(id).stem):
            if len(paths := self._named.get(name, [])) > 1:
                raise UserError(f"{id} has more than one mask: {some(paths)}.\nKeep one.")
            if paths:
                return paths[0]
        raise UserError(f"{self.root} has no mask for {id}.\nAdd {_without_suffix(id)}.png to it.")


def _without_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _marked(image: Image.Image) -> np.ndarray:
    """The opaque part of a cut-out, the non-zero part of a map of small labels, or else the bright part."""
    if image.has_transparency_data and (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() < 128:
        return alpha >= 128
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        return values > (values.max() / 2 if image.mode == "F" or values.max() > 255 else 0)
    values = np.asarray(image.convert("RGB")).max(2)
    return values >= (128 if values.max() >= 128 else 1)
