"""The one image reader, and the conversions between pictures and tensors."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from lit_adv.errors import UserError, gist

MAX_PIXELS = 250_000_000  # Phones take up to 200 million.
# Pillow tells a file by its contents, and would hand PostScript in a file named .png to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
_LONGEST = 16  # A photo's length, in widths, beyond which the centre crop sees nothing.
# Pillow's own guard has no setting for one call, and would warn of a phone's photo, or refuse it.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class UnreadableImageError(UserError):
    """A file that is named like an image but does not decode."""


def open_image(path: Path | BinaryIO) -> Image.Image:
    """The decoded file, upright, in its own mode."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:  # Known from the header, before any memory is taken.
                raise Image.DecompressionBombError
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"it is empty, damaged or none of {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableImageError(gist(error)) from error


def read_image(path: Path | BinaryIO) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, and with transparency over white."""
    image = open_image(path)
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255.
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UnreadableImageError("32-bit pixels have no agreed range: save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def file_digest(path: Path) -> str:
    """Tells a file by its bytes, whatever it is named and wherever it has been moved."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def image_digest(image: Tensor) -> str:
    """Tells an input by its 8-bit pixels."""
    levels = (image * 255).round().byte().cpu().numpy()
    return hashlib.sha256(repr(levels.shape).encode() + levels.tobytes()).hexdigest()[:32]


@dataclass(frozen=True)
class Preprocessing:
    """How a photo becomes a model's input: a resize, then a centre crop.

    Args:
        size: Height and width of the input.
        resize: Height and width before the crop. By default, `size`.
        stretch: Resize to exactly `resize`. Otherwise the photo keeps its shape and just covers `resize`.
        interpolation: The name of a Pillow resampling filter.
    """

    size: tuple[int, int] = (224, 224)
    resize: tuple[int, int] | None = None
    stretch: bool = False
    interpolation: str = "bilinear"

    @classmethod
    def paper(cls, size: tuple[int, int] = (224, 224)) -> "Preprocessing":
        """The doodle paper's stretch to 256 and crop to 224, in proportion for other sizes."""
        return cls((224, 224), (256, 256), stretch=True).at(size)

    def at(self, size: tuple[int, int]) -> "Preprocessing":
        """The same steps, in proportion, for an input of another size."""
        height, width = self.resize or self.size
        resize = round(height * size[0] / self.size[0]), round(width * size[1] / self.size[1])
        return replace(self, size=size, resize=resize)

    def __str__(self) -> str:
        (height, width), (down, across) = self.size, self.resize or self.size
        resize = f"{'stretch' if self.stretch else 'scale'} to {across}×{down} ({self.interpolation})"
        return f"{resize}, crop to {width}×{height}"

    def __call__(self, image: Image.Image) -> Tensor:
        """The input (3, *size) in [0, 1]."""
        height, width = self.resize or self.size
        if not self.stretch:
            if max(image.size) > _LONGEST * min(image.size):  # A thin strip would be enlarged to gigabytes.
                across, down = (max(0, side - _LONGEST * min(image.size)) // 2 for side in image.size)
                image = image.crop((across, down, image.width - across, image.height - down))
            if height * image.width >= width * image.height:
                width = height * image.width // image.height
            else:
                height = width * image.height // image.width
        image = image.resize((width, height), Image.Resampling[self.interpolation.upper()])
        top, left = round((height - self.size[0]) / 2), round((width - self.size[1]) / 2)
        return to_tensor(image.crop((left, top, left + self.size[1], top + self.size[0])))


def to_tensor(image: Image.Image) -> Tensor:
    # In NumPy, since torch would start a pool of threads in each of the reader's.
    return torch.from_numpy(np.asarray(image, np.float32) / 255).permute(2, 0, 1)


def to_picture(image: Tensor) -> Image.Image:
    return Image.fromarray((image * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def quantise(images: Tensor) -> Tensor:
    """`images` in [0, 1] as they come back from an 8-bit file."""
    return (images * 255).round() / 255


def size_of(images: Tensor) -> tuple[int, int]:
    return images.shape[-2], images.shape[-1]
