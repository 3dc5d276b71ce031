"""The state of the images that a black-box search is working on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor


class Slots:
    """Attributes with a row for each image: tensors, or lists for what is not one. A search adds its own.

    Attributes:
        image: The clean images (rows, 3, H, W).
        label: Their classes (rows,).
        mask: Their regions (rows, 1, H, W), as booleans.
        low: The least perturbation of each value (rows, 3, H, W), which is 0 outside the region.
        high: The greatest.
        delta: The search's current perturbation (rows, 3, H, W), at first zero.
        loss: Its loss (rows,), at first the clean image's.
        exhausted: Set by a search that has nothing left to try (rows,).
        generator: Each image's own random stream.
    """

    delta: Tensor
    loss: Tensor

    def __init__(self, **rows: Tensor | list[Any]) -> None:
        vars(self).update(rows)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def __len__(self) -> int:
        return len(self.generator)

    def rand(self, *shape: int) -> Tensor:
        """Uniform numbers (rows, *shape). A row's do not depend on the other rows."""
        numbers = self.image.new_empty(len(self), *shape)
        for row, generator in zip(numbers, self.generator, strict=True):
            row.uniform_(generator=generator)
        return numbers

    def randn(self, *shape: int) -> Tensor:
        """The same, from the standard normal distribution."""
        numbers = self.image.new_empty(len(self), *shape)
        for row, generator in zip(numbers, self.generator, strict=True):
            row.normal_(generator=generator)
        return numbers

    def accept_if_better(self, delta: Tensor, loss: Tensor) -> Tensor:
        """Moves the rows whose `loss` has fallen to `delta`, and returns which those are."""
        better = loss < self.loss
        self.delta = torch.where(better.view(-1, 1, 1, 1), delta, self.delta)
        self.loss = torch.where(better, loss, self.loss)
        return better

    def take(self, rows: list[int]) -> "Slots":
        def taken(values: Tensor | list[Any]) -> Tensor | list[Any]:
            return values[rows] if isinstance(values, Tensor) else [values[row] for row in rows]

        return Slots(**{name: taken(values) for name, values in vars(self).items()})

    @staticmethod
    def join(parts: Sequence["Slots"]) -> "Slots":
        def joined(values: list[Any]) -> Tensor | list[Any]:
            return torch.cat(values) if isinstance(values[0], Tensor) else [row for part in values for row in part]

        return Slots(**{name: joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})
