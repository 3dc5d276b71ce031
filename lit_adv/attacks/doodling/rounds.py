"""How the default search spends its passes."""

import math
from dataclasses import dataclass

from lit_adv.errors import UserError

FINAL_DRAWS, LOOK = 2, 12  # Draws for a finalist, and for a doodle that looks robust at a glance.


@dataclass(frozen=True)
class Round:
    """`choices` among `candidates` and their `finalists`, then gradient `steps`, then a `glance` of so many draws.

    A start's last round is followed by `confirm` draws.
    """

    choices: int
    candidates: int
    finalists: int
    steps: int
    glance: int
    confirm: int
    models: int

    @property
    def cost(self) -> float:
        """The most passes that it can take. The first round also has a gradient of the clean image."""
        forward = self.choices * (self.candidates + self.finalists * FINAL_DRAWS) + self.glance + LOOK + 1
        return self.models * (forward / 2 + self.steps + (self.steps > 0))

    @property
    def closing(self) -> float:
        return self.models * self.confirm / 2


def plan_round(max_passes: int, gradients: bool, models: int, images: int) -> Round:
    """The full round, or a smaller one if the budget would not pay for three. A doodle is for so many `images`."""
    full_confirm = min(max(32, 0.08 * max_passes / models), 64)  # A large budget buys a surer check.
    for share in (1, 0.7, 0.5, 0.3, 0.2):
        choices, steps = (1 if share < 0.5 else 2, math.ceil(8 * share)) if gradients else (2, 0)
        glance, confirm = min(max(4, images), 16), 0 if share < 0.5 else round(full_confirm * share)
        plan = Round(choices, round(20 * share), max(2, round(4 * share)), steps, glance, confirm, models)
        if 3 * plan.cost + plan.closing <= max_passes:
            return plan
    if plan.cost > max_passes:
        raise UserError(f"max_passes is {max_passes}, but a round of this search takes {math.ceil(plan.cost)}.")
    return plan
