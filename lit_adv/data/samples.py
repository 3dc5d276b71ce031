"""An image as an attack takes it."""

from dataclasses import dataclass

from torch import Tensor

from lit_adv.data.images import Preprocessing, image_digest


@dataclass(frozen=True)
class Photo:
    """The height and width of the photo that an image came from, how, and its file's digest.

    A mask of the photo goes the same way.
    """

    size: tuple[int, int]
    preprocessing: Preprocessing
    digest: str = ""


@dataclass(frozen=True)
class Sample:
    """An `image` (3, H, W) in [0, 1]. Its `id` seeds its attack. No `label` means the clean prediction."""

    id: str
    image: Tensor
    label: int | None = None
    photo: Photo | None = None


def digest_of(image: Tensor, photo: Photo | None) -> str:
    """Tells an input by its file, or else by its pixels."""
    return photo.digest if photo and photo.digest else image_digest(image.detach().float())
