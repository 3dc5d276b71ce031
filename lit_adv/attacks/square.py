"""The L2 Square attack (Andriushchenko, Croce, Flammarion and Hein, 2020)."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lit_adv.attacks.black_box import BlackBox
from lit_adv.attacks.perturbation import norm, scaled_to
from lit_adv.attacks.slots import Slots
from lit_adv.errors import UserError
from lit_adv.hardware import constant

_HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)  # In a budget of 10,000, and in proportion otherwise.
_TILES = 5  # Along each side of the first perturbation.


@dataclass(eq=False, kw_only=True)
class Square(BlackBox):
    """Moves the perturbation's mass from one random square to another, and keeps a move that helps.

    Args:
        p_init: The share of the region that a square covers at first.
    """

    soft_loss: ClassVar[bool] = False

    max_l2: float = 5.0
    p_init: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_l2 is None:
            raise UserError("Square searches the surface of the L2 ball, so it needs max_l2.")
        if not 0 < self.p_init <= 1:
            raise UserError(f"p_init is {self.p_init}, but must lie in (0, 1].")

    def begin(self, slots: Slots) -> None:
        height, width = slots.image.shape[2:]
        side = max(1, min(height, width) // _TILES)
        down, across = height // side, width // side
        tiles = _signed_bumps(slots.rand(down, across, 4), torch.full_like(slots.label, side).view(-1, 1, 1), side)
        top, left = (height - down * side) // 2, (width - across * side) // 2
        mosaic = tiles.permute(0, 3, 1, 4, 2, 5).reshape(-1, 3, down * side, across * side)
        slots.delta[..., top : top + down * side, left : left + across * side] = mosaic
        slots.delta = scaled_to(slots.delta * slots.mask, self.max_l2)
        slots.loss = torch.full_like(slots.loss, math.inf)  # The first query is of this start, and is always kept.
        slots.moves = torch.full_like(slots.label, -1)
        slots.pixels_so_far = slots.mask.flatten(1).cumsum(1)

    def propose(self, slots: Slots) -> Tensor:
        height, width = slots.image.shape[2:]
        progress = (slots.moves * 10_000 // self.max_queries)[:, None]
        share = self.p_init * 0.5 ** (progress > constant(_HALVINGS, progress)).sum(1)
        largest = min(height, width, max(3, math.ceil(math.sqrt(self.p_init * height * width))) | 1)
        side = ((share * slots.pixels_so_far[:, -1]).sqrt().round().long().clamp(min=3) | 1).clamp(max=largest)
        random = slots.rand(6)
        gaining, inside = _window(slots, random[:, 0], side, largest)
        losing, inside_losing = _window(slots, random[:, 1], side, largest)

        delta = slots.delta.flatten(2).clone()
        old, taken = delta.gather(2, gaining) * inside, delta.gather(2, losing) * inside_losing
        delta.scatter_add_(2, losing, -taken)
        left_over = delta.gather(2, gaining) * inside
        # Each channel gets the mass of both windows, and a third of what clipping has left unused.
        unused = (self.max_l2**2 - norm(slots.delta)[..., 0].square()).relu() / 3
        mass = unused + taken.square().sum(2, keepdim=True) + left_over.square().sum(2, keepdim=True)
        bump = _signed_bumps(random[:, 2:], side, largest).flatten(2) * inside
        new = normalize(bump + normalize(old, dim=2), dim=2) * mass.sqrt()
        delta.scatter_add_(2, gaining, new - left_over)
        return scaled_to(delta.view_as(slots.delta), self.max_l2)[:, None]

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        slots.accept_if_better(deltas[:, 0], losses[:, 0])
        slots.moves = slots.moves + 1


def _window(slots: Slots, random: Tensor, side: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """A random square over a pixel of the region, padded to `largest` so that all rows have one shape.

    Returns its flat pixel indices (rows, 3, largest²), and which of them to use (rows, 1, largest²).
    """
    height, width = slots.image.shape[2:]
    rank = (random[:, None] * slots.pixels_so_far[:, -1:]).long()
    pixel = torch.searchsorted(slots.pixels_so_far, rank, right=True).clamp(max=height * width - 1)
    # The square covers that pixel and stays on the canvas. Without a region, every place is as likely.
    top = pixel // width * (height - side[:, None] + 1) // height
    left = pixel % width * (width - side[:, None] + 1) // width
    steps = torch.arange(largest, device=side.device)
    down, across = (top + steps).clamp(max=height - 1), (left + steps).clamp(max=width - 1)
    indices = (down[:, :, None] * width + across[:, None, :]).flatten(1)[:, None]
    within = (torch.maximum(steps[:, None], steps).flatten() < side[:, None]) & (slots.moves >= 0)[:, None]
    return indices.expand(-1, 3, -1), within[:, None] & slots.mask.flatten(2).gather(2, indices)


def _signed_bumps(random: Tensor, side: Tensor, largest: int) -> Tensor:
    """Bumps (..., 3, largest, largest), each turned and with signed channels as `random` (..., 4) says."""
    bumps = _bumps(largest, side.device)[side]
    bumps = torch.where(random[..., 0, None, None] < 0.5, bumps, bumps.mT)
    return bumps.unsqueeze(-3) * torch.where(random[..., 1:, None, None] < 0.5, 1.0, -1.0)


@lru_cache(maxsize=64)
def _bumps(largest: int, device: torch.device) -> Tensor:
    """The paper's η for each side up to `largest`: a peak above a trough, of unit norm, padded with zeros."""
    table = torch.zeros(largest + 1, largest, largest)
    for side in range(1, largest + 1):
        halves = torch.cat([_peak(side // 2, side), -_peak(side - side // 2, side)])
        table[side, :side, :side] = halves / halves.norm()
    return table.to(device)


def _peak(height: int, width: int) -> Tensor:
    """Nested rectangles, the k-th from the centre of height 1/k², with unit norm."""
    ring = torch.maximum((torch.arange(height) - height // 2).abs()[:, None], (torch.arange(width) - width // 2).abs())
    heights = (1 / torch.arange(1, max(height, width) // 2 + 2) ** 2).flip(0).cumsum(0).flip(0)
    return heights[ring] / heights[ring].norm()
