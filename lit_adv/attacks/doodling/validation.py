"""Which of the default search's doodles count as robust, and which it keeps."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lit_adv.attacks.doodling.critic import Critic
from lit_adv.attacks.doodling.rounds import LOOK, Round
from lit_adv.attacks.slots import Slots
from lit_adv.data.images import size_of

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
            slots.put(rows, passes=some.passes)
        return loss, passed

    def doubts(self, slots: Slots, ended: Tensor) -> Tensor:
        """Which starts that have `ended` with less ink than earlier ones have a best doodle that fails new draws.

        Ink is shed until validation fails, so the last doodle to pass is the likeliest to have had luck.
        """
        doubted = torch.zeros_like(ended)
        if self.round.confirm and (rows := (ended & (slots.least_ink < slots.kept_ink)).nonzero().flatten().tolist()):
            some = slots.take(rows)
            margins = self.critic.margins(some, some.best[:, None], self.round.confirm)[:, 0]
            doubted[rows] = ~_clears(margins, _CONFIRMED)
            slots.put(rows, passes=some.passes)
        return doubted

    def keep(self, slots: Slots, ended: Tensor, doubted: Tensor) -> None:
        """Keeps an `ended` start's best doodle, or the spare of a `doubted` one, if it beats earlier starts' ink."""
        found = slots.spare.where(doubted, slots.best)
        ink = self.critic.pen.ink(found, size_of(slots.image))
        better = ended & slots.solved & (ink < slots.kept_ink)
        slots.kept, slots.kept_ink = found.where(better, slots.kept), torch.where(better, ink, slots.kept_ink)


def _clears(margins: Tensor, mark: float) -> Tensor:
    return margins.mean(1) + mark * margins.std(1) < 0
