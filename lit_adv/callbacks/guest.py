"""What a callback needs in someone else's Trainer: the host's images in [0, 1], and the host as a Classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn

from lit_adv.errors import UserError, some
from lit_adv.models.classifier import Classifier
from lit_adv.models.normalise import Normalise

_LABEL_KEYS = ("label", "labels", "target", "targets", "y")
_SLACK = 0.25  # Bicubic resizing overshoots [0, 1] by a tenth. A wrong mean and std do so by far more.


class Guest(Callback):
    """
    Args:
        mean: What the host's data pipeline has subtracted from images in [0, 1].
        std: What it has then divided them by.
        image_key: The images' key or position in a batch. By default, the only tensor of shape (count, 3, H, W).
        label_key: The same for the labels. By default, those under label, target or y, or else the only
            tensor with a class for each image.
    """

    needs_images_of: ClassVar[str]  # The split. `lit-adv fit` would otherwise serve a frozen backbone's features.

    def __init__(
        self,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
        image_key: str | int | None = None,
        label_key: str | int | None = None,
    ) -> None:
        self.mean, self.std, self.image_key, self.label_key = mean, std, image_key, label_key
        self.normalise = Normalise(mean, std)

    def classifier(self, host: LightningModule) -> Classifier:
        classes = getattr(host, "classes", None)
        names = [str(name) for name in classes] if isinstance(classes, list | tuple) else None
        model = Classifier(_InOwnType(host), names, self.mean, self.std, name=type(host).__name__)
        model.normalise.to(host.device)
        return model

    def images_in(self, batch: Any) -> Tensor:
        """The batch's own tensor."""
        if self.image_key is not None:
            return self._item(batch, self.image_key)
        found = [value for value in _items(batch).values() if _is_images(value)]
        if len(found) != 1:
            raise UserError(
                f"{type(self).__name__} found {len(found)} float tensors of shape (count, 3, H, W) in a batch with "
                f"the items {some(_items(batch), 6)}.\nName the images with image_key."
            )
        return found[0]

    def labels_in(self, batch: Any) -> Tensor:
        """Class indices, also where the batch has one-hot rows."""
        items, count = _items(batch), len(self.images_in(batch))
        keys = [key for key in _LABEL_KEYS if key in items] or [key for key in items if _is_labels(items[key], count)]
        if self.label_key is None and len(keys) != 1:
            raise UserError(
                f"{type(self).__name__} found {len(keys)} tensors that could be the labels in a batch with the items "
                f"{some(items, 6)}.\nName the labels with label_key."
            )
        key = keys[0] if self.label_key is None else self.label_key
        if not _is_labels(labels := torch.as_tensor(self._item(batch, key)), count):
            raise UserError(f"Item {key!r} of a batch has no class for each image.\nName the labels with label_key.")
        return labels.argmax(1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.flatten().long()

    def in_unit_range(self, images: Tensor) -> Tensor:
        self.normalise.to(images.device)
        return images.detach().float() * self.normalise.std + self.normalise.mean

    def checked(self, images: Tensor) -> Tensor:
        """`in_unit_range`, for images that must lie in it."""
        images = self.in_unit_range(images)
        if not -_SLACK <= images.min() <= images.max() <= 1 + _SLACK:
            raise UserError(
                f"With mean {self.mean} and std {self.std}, the images would span [{images.min():.3g}, "
                f"{images.max():.3g}], not [0, 1].\nGive {type(self).__name__} the mean and std that your data uses."
            )
        return images.clamp(0, 1)

    def _item(self, batch: Any, key: str | int) -> Any:
        if key not in _items(batch):
            raise UserError(
                f"{type(self).__name__} found no {key!r} in a batch with the items {some(_items(batch), 6)}.\n"
                "Name the images and labels with image_key and label_key."
            )
        return _items(batch)[key]


class _InOwnType(nn.Module):
    """Under a Trainer's true 16-bit precision, the host's weights do not take float32."""

    def __init__(self, host: LightningModule) -> None:
        super().__init__()
        self.host = host

    def forward(self, images: Tensor) -> Any:
        return self.host(images.to(self.host.dtype))


def _items(batch: Any) -> Mapping[Any, Any]:
    return batch if isinstance(batch, Mapping) else dict(enumerate([batch] if isinstance(batch, Tensor) else batch))


def _is_labels(value: Any, count: int) -> bool:
    return isinstance(value, Tensor) and value.ndim in (1, 2) and len(value) == count


def _is_images(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim == 4 and value.shape[1] == 3
