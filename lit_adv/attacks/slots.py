"""The state of the images that a search is working on."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from lit_adv.strokes.doodles import Doodles

Rows = Tensor | Doodles | list[Any]
Outcome = TypeVar("Outcome")


class Slots:
    """Attributes with a row for each image: tensors, or lists for what is not one. A search adds its own.

    All have `image`, `label` and `generator`. The rest is what the black-box pool starts with.

    Attributes:
        image: The clean images (rows, 3, H, W).
        label: Their classes (rows,).
        mask: Their regions (rows, 1, H, W), as booleans.
        low: The least perturbation of each value (rows, 3, H, W), which is 0 outside the region.
        high: The greatest.
        delta: The search's current perturbation (rows, 3, H, W), at first zero.
        loss: Its loss (rows,), at first the clean image's.
        logits: The target's answer (rows, classes) to the latest query.
        exhausted: Set by a search that has nothing left to try (rows,).
        generator: Each image's own random stream.
    """

    delta: Tensor
    loss: Tensor

    def __init__(self, **rows: Rows) -> None:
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
        indices = torch.tensor(rows, device=self.label.device)

        def taken(values: Rows) -> Rows:
            return [values[row] for row in rows] if isinstance(values, list) else values[indices]

        return Slots(**{name: taken(values) for name, values in vars(self).items()})

    def put(self, rows: list[int], **values: Tensor) -> None:
        """Sets those `rows` of attributes. It copies, as several attributes may be one tensor."""
        indices = torch.tensor(rows, device=self.label.device)
        for name, value in values.items():
            setattr(self, name, getattr(self, name).index_copy(0, indices, value))

    def update(self, where: Tensor, **values: Tensor) -> None:
        """Sets attributes (rows,) `where` that is true."""
        for name, value in values.items():
            setattr(self, name, torch.where(where, value, getattr(self, name)))

    @staticmethod
    def join(parts: Sequence["Slots"]) -> "Slots":
        def joined(values: list[Any]) -> Rows:
            if isinstance(values[0], list):
                return [row for part in values for row in part]
            return torch.cat(values) if isinstance(values[0], Tensor) else Doodles.cat(values)

        return Slots(**{name: joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def keep_full(
    waiting: Iterator[Slots], size: int, work: Callable[[Slots], dict[int, Outcome]]
) -> Iterator[list[Outcome]]:
    """Repeats `work` on up to `size` rows. It returns the rows that it has finished, whose places go to the next."""
    parts: list[Slots] = []
    while parts := parts + list(itertools.islice(waiting, size - sum(map(len, parts)))):
        slots = parts[0] if len(parts) == 1 else Slots.join(parts)
        finished = work(slots)
        if finished:
            yield list(finished.values())
        going_on = [row for row in range(len(slots)) if row not in finished]
        parts = [slots.take(going_on)] if going_on else []
