"""How well a finished doodle survives being drawn a little off."""

import torch
from torch import Tensor

from lit_adv.attacks.base import Case
from lit_adv.attacks.goal import Goal
from lit_adv.attacks.scoring import exact_logits
from lit_adv.data.images import size_of
from lit_adv.hardware import images_at_once
from lit_adv.models.classifier import Classifier
from lit_adv.seeding import generator_for
from lit_adv.strokes.jitter import sample_jitter, transform
from lit_adv.strokes.raster import draw, rasterise

DRAWS = 100


def measure_robustness(model: Classifier, case: Case, control_points: Tensor, width: float, seed: int) -> float:
    """The share of 100 draws of the reference jitter that fool the model, whatever jitter the search used.

    The draws come from a stream that no search sees.
    """
    size = size_of(case.image)
    maps = sample_jitter(DRAWS, size, generator_for(seed, case.id, "robustness")).to(model.device)
    logits = [
        exact_logits(model, draw(case.image, rasterise(doodles, size, width)))
        for doodles in transform(control_points, maps).split(images_at_once(model.device, size))
    ]
    return int(Goal().reached(torch.cat(logits), case.label).sum()) / DRAWS
