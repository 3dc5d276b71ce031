"""Natural evolution strategies (Ilyas et al., 2018), in the L2 form of their later bandits paper."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from lit_adv.attacks.black_box import BlackBox
from lit_adv.attacks.perturbation import constrain, scaled_to
from lit_adv.attacks.slots import Slots
from lit_adv.errors import require_at_least, require_positive
from lit_adv.hardware import constant


@dataclass(eq=False, kw_only=True)
class NES(BlackBox):
    """Estimates the gradient from pairs of opposite random probes, and steps against it.

    Args:
        pairs: Pairs of probes in an estimate.
        probe: The length of a probe.
        step: The length of a step.
    """

    probes: ClassVar[int] = 2

    pairs: int = 5
    probe: float = 0.1
    step: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, pairs=self.pairs)
        require_positive(probe=self.probe, step=self.step)

    def begin(self, slots: Slots) -> None:
        slots.spread = slots.mask * self.probe / (3 * slots.mask.sum((1, 2, 3), keepdim=True)).sqrt()
        slots.gradient, slots.noise = torch.zeros_like(slots.image), torch.zeros_like(slots.image)
        slots.measured = torch.zeros_like(slots.label)

    def propose(self, slots: Slots) -> Tensor:
        slots.noise = slots.randn(*slots.image.shape[1:]).mul_(slots.spread)
        return slots.delta[:, None].addcmul(slots.noise[:, None], constant((1, -1), slots.noise).view(2, 1, 1, 1))

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        slots.gradient.addcmul_(slots.noise, (losses[:, 0] - losses[:, 1]).view(-1, 1, 1, 1))
        slots.measured = slots.measured + 1
        ready = (slots.measured % self.pairs == 0).view(-1, 1, 1, 1)
        stepped = slots.delta - scaled_to(slots.gradient, self.step * ready)
        slots.delta = constrain(stepped, slots.low, slots.high, self.max_l2)
        slots.gradient.mul_(~ready)
