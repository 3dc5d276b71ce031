"""A second model that answers in the terms of a first."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from lit_adv.data.images import size_of
from lit_adv.errors import UserError, some
from lit_adv.models.classifier import Classifier
from lit_adv.models.labels import find_classes


class Aligned(Classifier):
    """`model` for pictures of any size, with the scores of `classes` first, in that order, and then its other ones.

    Classes are matched by name, and one that `model` lacks scores minus infinity. None keeps its own order.
    """

    network: Classifier

    def __init__(self, model: Classifier, classes: list[str] | None) -> None:
        super().__init__(model, name=model.name)
        self.opaque, self.dtype, self.wanted = model.opaque, model.dtype, classes
        self._order: Tensor | None = None

    def forward(self, images: Tensor) -> Tensor:
        size = self.network.own_size or size_of(images)
        if size != size_of(images):
            images = interpolate(images, size, mode="bilinear", antialias=True)
        logits = self.network(images)
        if self.wanted is None:
            return logits
        if self._order is None:  # Only now: a function's classes are not known until it has answered.
            self._order = self._match(self.wanted, self.network.classes).to(logits.device)
        return pad(logits, (0, 1), value=-math.inf)[:, self._order]

    def accelerated(self, size: tuple[int, int], dtype: torch.dtype = torch.float32) -> "Aligned":
        return Aligned(self.network.accelerated(self.network.own_size or size, dtype), self.wanted)

    @torch.inference_mode(False)
    def _match(self, wanted: list[str], own: list[str]) -> Tensor:
        found = find_classes(wanted, own)
        if all(index is None for index in found):
            raise UserError(
                f"{self.name} has none of the classes {some(wanted)}: its own are {some(own)}.\n"
                "Use a model that was trained on the same classes."
            )
        others = sorted(set(range(len(own))) - set(found))
        return torch.tensor([len(own) if index is None else index for index in found] + others)
