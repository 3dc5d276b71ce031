"""SimBA (Guo et al., 2019), and its object-attentional form."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lit_adv.attacks.black_box import BlackBox
from lit_adv.attacks.slots import Slots
from lit_adv.errors import require_positive


@dataclass(eq=False, kw_only=True)
class SimBA(BlackBox):
    """Steps along one random direction at a time, forwards and then backwards, and keeps a step that helps.

    This is the object-attentional paper's Algorithm 1, whose line numbers are in the comments. A direction is one
    channel of one pixel in the region.

    Args:
        step: The length of a step (μ).
    """

    max_l2: float | None = None
    step: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(step=self.step)

    def directions(self, slots: Slots) -> tuple[Tensor, Tensor]:
        """Q: the indices (rows, 3·H·W) of all directions in the order to try them, and how many to try (rows,)."""
        inside = slots.mask.expand_as(slots.image).flatten(1)
        return (slots.rand(inside.shape[1]) + 2 * ~inside).argsort(1), inside.sum(1)

    def stepped(self, slots: Slots, direction: Tensor, length: Tensor) -> Tensor:
        """The current perturbations plus a signed `length` (rows, 1) along each `direction` (rows, 1)."""
        return slots.delta.flatten(1).scatter_add(1, direction, length).view_as(slots.delta)

    def begin(self, slots: Slots) -> None:
        slots.order, slots.count = self.directions(slots)  # 3
        slots.tried = torch.zeros_like(slots.count)
        slots.backwards = torch.zeros_like(slots.exhausted)

    def propose(self, slots: Slots) -> Tensor:
        direction = slots.order.gather(1, slots.tried[:, None])  # 5
        length = torch.where(slots.backwards, -self.step, self.step)  # 6
        return self.stepped(slots, direction, length[:, None])[:, None]  # 7

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        better = slots.accept_if_better(deltas[:, 0], losses[:, 0])  # 8–10
        slots.backwards = ~better & ~slots.backwards  # 11
        slots.tried = slots.tried + ~slots.backwards  # 14
        slots.exhausted = slots.tried == slots.count


@dataclass(eq=False, kw_only=True)
class ObjectSimBA(SimBA):
    """SimBA on the pixels of the object: the paper's OA."""

    region: str = "object"
