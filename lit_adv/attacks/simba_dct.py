"""SimBA in the cosine basis (Guo et al., 2019)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lit_adv.attacks.perturbation import scaled_to
from lit_adv.attacks.simba import SimBA
from lit_adv.attacks.slots import Slots
from lit_adv.errors import require_at_least


@dataclass(eq=False, kw_only=True)
class SimBADCT(SimBA):
    """A direction is one wave of the whole image's DCT in one channel, cut to the region. Low ones come first.

    Args:
        frequencies: The side of the first block of frequencies. By default 28 at 224 px, and 38 at 299.
        stride: How much the block grows when it is used up. By default 7 at 224 px, and 9 at 299.
    """

    frequencies: int | None = None
    stride: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, frequencies=self.frequencies, stride=self.stride)

    def directions(self, slots: Slots) -> tuple[Tensor, Tensor]:
        height, width = slots.image.shape[2:]
        first = self.frequencies or math.ceil(max(height, width) / 8)
        stride = self.stride or max(1, round(max(height, width) / 32))
        down, across = (torch.arange(side, device=slots.image.device) for side in (height, width))
        block = ((torch.maximum(down[:, None], across) - first) // stride + 1).clamp(min=0)
        order = (2 * block + slots.rand(3, height, width)).flatten(1).argsort(1)
        return order, torch.full_like(slots.label, order.shape[1])

    def stepped(self, slots: Slots, direction: Tensor, length: Tensor) -> Tensor:
        height, width = slots.image.shape[2:]
        channel, down, across = direction[:, 0] // (height * width), direction // width % height, direction % width
        wave = _cosine(down, height)[:, None, :, None] * _cosine(across, width)[:, None, None, :] * slots.mask
        return slots.delta.addcmul(scaled_to(wave, length[..., None, None]), one_hot(channel, 3)[..., None, None])


def _cosine(frequency: Tensor, side: int) -> Tensor:
    return (math.pi / side * frequency * (torch.arange(side, device=frequency.device) + 0.5)).cos()
