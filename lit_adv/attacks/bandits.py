"""Bandits with time and data priors (Ilyas, Engstrom and Madry, 2019)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import interpolate, softplus

from lit_adv.attacks.black_box import BlackBox
from lit_adv.attacks.perturbation import constrain, scaled_to
from lit_adv.attacks.slots import Slots
from lit_adv.errors import require_at_least, require_positive


@dataclass(eq=False, kw_only=True)
class Bandits(BlackBox):
    """Keeps a coarse guess of the gradient, improves it with two probes, and steps along it.

    Args:
        tiles: The side of the guess, which is enlarged to the image.
        probe: The length of a probe.
        exploration: How far the two probes stray from the guess.
        prior_lr: The guess's learning rate.
        step: The length of a step.
    """

    probes: ClassVar[int] = 2

    tiles: int = 50
    probe: float = 0.01
    exploration: float = 0.01
    prior_lr: float = 0.1
    step: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, tiles=self.tiles)
        require_positive(probe=self.probe, exploration=self.exploration, prior_lr=self.prior_lr, step=self.step)

    def begin(self, slots: Slots) -> None:
        slots.prior = slots.image.new_zeros(len(slots), 3, self.tiles, self.tiles)
        slots.noise = torch.zeros_like(slots.prior)

    def propose(self, slots: Slots) -> Tensor:
        slots.noise = slots.randn(3, self.tiles, self.tiles) * self.exploration / math.sqrt(3 * self.tiles**2)
        guesses = torch.stack([slots.prior + slots.noise, slots.prior - slots.noise], dim=1)
        return _enlarged(guesses, slots, self.probe).add_(slots.delta[:, None])

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        # The rates are tuned to cross-entropy, which is this function of the log-odds.
        gain = softplus(-losses) if self.target is None else -softplus(losses)
        slope = (gain[:, 0] - gain[:, 1]) / (self.probe * self.exploration)
        slots.prior = slots.prior + self.prior_lr * slope.view(-1, 1, 1, 1) * slots.noise
        stepped = _enlarged(slots.prior[:, None], slots, self.step)[:, 0].add_(slots.delta)
        slots.delta = constrain(stepped, slots.low, slots.high, self.max_l2)


def _enlarged(guesses: Tensor, slots: Slots, length: float) -> Tensor:
    """`guesses` (rows, k, 3, tiles, tiles) as directions of `length` in the region."""
    pictures = interpolate(guesses.flatten(1, 2), slots.image.shape[2:]).mul_(slots.mask)
    return scaled_to(pictures.unflatten(1, (-1, 3)), length)
