"""Our best search that needs nothing but the target's scores."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from lit_adv.attacks.black_box import BlackBox
from lit_adv.attacks.perturbation import scaled_to
from lit_adv.attacks.places import bump
from lit_adv.attacks.slots import Slots
from lit_adv.data.images import size_of
from lit_adv.errors import UserError, require_positive
from lit_adv.hardware import constant

# Each kind of wave: its colour, and its shortest and longest period at 224 px. ImageNet models respond
# many times more to these than to noise, and most to slow waves from green to magenta.
_WAVES = ((1, -2, 1, 18, 64), (1, 0, -1, 18, 64), (1, 1, 1, 4, 24), (1, 1, 1, 24, 160))
_FIRST_ODDS = (3, 1.2, 1.2, 0.3)  # The last kind is for models that are blind to colour and fine detail.
_WINDOW = 14 / 224  # A patch's standard deviation, as a share of the side.
_MIDDLE = 0.25  # The same for the first guess of where the model looks.
_CELLS = 28  # Along each side of the map of places.
_GREED = 3  # The power to which a place's or a kind's response raises its odds.
_FAINT, _STRONG = 0.6, 1.3  # Responses, as multiples of the usual one.
_COOLING = 30  # Queries. A step's square is halved after this many, and then falls as their inverse.


@dataclass(eq=False, kw_only=True)
class Adaptive(BlackBox):
    """Adds small patches of coloured waves, and learns which places and kinds of wave the model responds to.

    A patch that helps much is added again, and one that clearly harms is tried the other way round.

    Args:
        step: The length of the first steps, as a share of max_l2.
    """

    soft_loss: ClassVar[bool] = False

    max_l2: float = 5.0
    step: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(step=self.step)
        if self.max_l2 is None:
            raise UserError("This attack's steps are shares of the L2 bound, so it needs max_l2.")

    def begin(self, slots: Slots) -> None:
        rows, zeros = len(slots), slots.image.new_zeros
        middle = slots.image.new_full((rows, 2), 0.5)
        slots.prior = (bump(middle, _MIDDLE, _CELLS) * adaptive_avg_pool2d(slots.mask[:, 0].float(), _CELLS)).flatten(1)
        # The sums and counts of responses, with one usual response each to start from.
        slots.places, slots.kinds = 1 + zeros(rows, 2, _CELLS**2), 2 + zeros(rows, 2, len(_WAVES))
        slots.energy, slots.tried, slots.steps = zeros(rows), zeros(rows), zeros(rows)
        slots.direction, slots.centre, slots.kind = torch.zeros_like(slots.image), middle, torch.zeros_like(slots.label)
        slots.again = torch.zeros_like(slots.exhausted)

    def directions(self, slots: Slots) -> Tensor:
        """A direction (rows, 3, H, W) of each row's `kind`, at its `centre`. Rows that go `again` need none."""
        (height, width), random = size_of(slots.image), slots.rand(3)
        wave = constant(_WAVES, slots.image)[slots.kind]
        side = math.sqrt(height * width)
        period = (wave[:, 3] * (wave[:, 4] / wave[:, 3]) ** random[:, 0] * side / 224).clamp(min=2.5)
        frequency = torch.polar(2 * math.pi / period, math.pi * random[:, 1])

        def along(axis: int, pixels: int, radians: Tensor, phase: Tensor | float) -> Tensor:
            offsets = torch.arange(pixels, device=period.device) + 0.5 - pixels * slots.centre[:, axis, None]
            window = (-0.5 * (offsets / max(_WINDOW * side, 2)) ** 2).clamp(min=-30).exp()
            return torch.polar(window, offsets * radians[:, None] + phase)

        down, across = along(0, height, frequency.imag, 2 * math.pi * random[:, 2:]), along(1, width, frequency.real, 0)
        return wave[:, :3, None, None] * (down[:, None, :, None] * across[:, None, None]).real

    def propose(self, slots: Slots) -> Tensor:
        cell = _pick(slots, slots.prior, slots.places)
        slots.centre = (torch.stack([cell // _CELLS, cell % _CELLS], dim=1) + 0.5) / _CELLS
        slots.kind = _pick(slots, constant(_FIRST_ODDS, slots.image), slots.kinds)
        fresh = scaled_to(self.directions(slots) * slots.mask, 1)
        slots.direction = torch.where(slots.again.view(-1, 1, 1, 1), slots.direction, fresh)
        return slots.delta.addcmul(slots.direction, self.length(slots).view(-1, 1, 1, 1))[:, None]

    def learn(self, slots: Slots, slope: Tensor, rows: Tensor) -> Tensor:
        """Credits the places and kinds of `rows` with the size of their `slope`. Returns it against the usual one."""
        slots.energy, slots.tried = slots.energy + rows * slope**2, slots.tried + rows
        response = slope / (slots.energy / slots.tried.clamp(min=1)).sqrt().clamp(min=1e-12)
        # A normal variable's mean size is 0.8 of its root mean square.
        lesson = (torch.stack([response / 0.8, torch.ones_like(response)], dim=1) * rows[:, None])[..., None]
        slots.places = slots.places + lesson * bump(slots.centre, 1.3 * _WINDOW, _CELLS).flatten(1)[:, None]
        slots.kinds = slots.kinds.scatter_add(2, slots.kind.view(-1, 1, 1).expand_as(lesson), lesson)
        return response

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        slope = ((losses[:, 0] - slots.loss) / self.length(slots)).nan_to_num(0, 0, 0).abs()
        response = self.learn(slots, slope, ~slots.again)
        better = slots.accept_if_better(deltas[:, 0], losses[:, 0])
        slots.again = torch.where(better, response > _STRONG, ~slots.again & (response > _FAINT))
        slots.direction = slots.direction * torch.where(better, 1, -1).view(-1, 1, 1, 1)
        slots.steps = slots.steps + 1

    def length(self, slots: Slots) -> Tensor:
        """Of each row's next step."""
        return self.step * self.max_l2 / (1 + slots.steps / _COOLING).sqrt()


def _pick(slots: Slots, prior: Tensor, responses: Tensor) -> Tensor:
    """A random choice for each row, from the sums and counts of the choices' `responses` (rows, 2, choices)."""
    odds = (prior * (responses[:, 0] / responses[:, 1]) ** _GREED).cumsum(1)
    return torch.searchsorted(odds, (1 - slots.rand(1)) * odds[:, -1:])[:, 0]
