"""Which of the default search's doodles count as robust, and which it keeps."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lit_adv.attacks.doodling.critic import Critic
from lit_adv.attacks.doodling.rounds import LOOK, Round
from lit_adv.attacks.slots import Slots
from lit_adv.data.images import size_of
from lit_adv.strokes.doodles import Doodles

# Standard deviations of the margin under jitter, by which its mean must lie below 0. A robustness of 0.8 is 0.84.
_PASS_MARK, _CONFIRMED = 1.5, 1.1


@dataclass(frozen=True)
class Validator:
    critic: Critic
    round: Round

    def validate(self, slots: Slots) -> tuple[Tensor, Tensor]:
        """Each doodle's loss at a glance, and whether it passes. Those that seem to work get a closer look."""
        margins = self.critic.margins(slots, slots.doodle[:, None], self.round.glance)[:, 0]
        spread = margins.std(1).nan_to_num(0, 0, 0)
        slots.noise = torch.where(slots.noise > 0, slots.noise.lerp(spread, 0.4), spread)
        loss = margins.mean(1) + slots.noise
        passed = loss < 0
        if rows := passed.nonzero().flatten().tolist():
            some = slots.take(rows)
            margins = torch.cat([margins[rows], self.critic.margins(some, some.doodle[:, None], LOOK)[:, 0]], dim=1)
            passed[rows] = _clears(margins, _PASS_MARK) & (self.critic.exact_margins(some, some.doodle) < 0)
            slots.passes[rows] = some.passes
        return loss, passed

    def keep(self, slots: Slots, ended: Tensor) -> None:
        """Where a start has `ended`, keeps its best doodle if that has less ink than earlier starts'.

        Ink is shed until validation fails, so the last doodle to pass is the likeliest to have had luck. It gets new
        draws, and yields to the one before it if those do not bear it out.
        """
        leads = ended & (slots.least_ink < slots.kept_ink)
        holds = torch.ones_like(leads)
        if self.round.confirm and (rows := leads.nonzero().flatten().tolist()):
            some = slots.take(rows)
            holds[rows] = _clears(self.critic.margins(some, some.best[:, None], self.round.confirm)[:, 0], _CONFIRMED)
            slots.passes[rows] = some.passes
        found = slots.best.where(holds, slots.spare)
        better = leads & ((ink := self.ink(slots, found)) < slots.kept_ink)
        slots.kept, slots.kept_ink = found.where(better, slots.kept), torch.where(better, ink, slots.kept_ink)

    def ink(self, slots: Slots, doodles: Doodles) -> Tensor:
        return self.critic.pen.ink(doodles, size_of(slots.image))


def _clears(margins: Tensor, mark: float) -> Tensor:
    return margins.mean(1) + mark * margins.std(1) < 0
