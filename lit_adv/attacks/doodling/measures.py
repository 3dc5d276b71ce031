"""How a finished doodle does when it is drawn a little off, and what random ones do in its place."""

import torch
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.attacks.screening import Case
from lit_adv.data.images import size_of
from lit_adv.hardware import images_at_once, in_batches
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits
from lit_adv.runs.measures import DRAWS
from lit_adv.seeding import generator_for
from lit_adv.strokes.doodles import Doodles, Pen
from lit_adv.strokes.jitter import sample_jitter
from lit_adv.strokes.sampling import random_like

CONTROLS = 10


def measure_robustness(models: list[Classifier], goal: Goal, case: Case, doodle: Doodles, pen: Pen, seed: int) -> float:
    """The share of 100 draws of the reference jitter that fool all `models`, whatever jitter the search used.

    The draws come from a stream that no search sees.
    """
    maps = sample_jitter(DRAWS, size_of(case.image), generator_for(seed, case.id, "robustness"))
    copies = doodle.map(lambda tensor: tensor.expand(DRAWS, *tensor.shape)).jittered(maps.to(case.image.device))
    return _share_that_fool(models, goal, case, copies, pen)


def measure_chance(models: list[Classifier], goal: Goal, case: Case, doodle: Doodles, pen: Pen, seed: int) -> float:
    """The share of 10 random doodles with the same ink that fool all `models`."""
    controls = random_like(doodle, CONTROLS, pen, size_of(case.image), generator_for(seed, case.id, "chance"))
    return _share_that_fool(models, goal, case, controls, pen)


def _share_that_fool(models: list[Classifier], goal: Goal, case: Case, doodles: Doodles, pen: Pen) -> float:
    at_once = images_at_once(case.image.device, size_of(case.image))

    def fooled(part: Doodles) -> Tensor:
        pictures = pen.draw(case.image, part)
        return torch.stack([goal.reached(exact_logits(model, pictures), case.label) for model in models]).all(0)

    return int(torch.cat(list(in_batches(fooled, doodles, at_once))).sum()) / len(doodles)
