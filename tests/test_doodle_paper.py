import functools
import math

import pytest
import torch

from lit_adv import Classifier, Doodle, UserError
from lit_adv.strokes.jitter import sample_jitter, transform
from lit_adv.strokes.raster import draw, rasterise
from tests.toys import SIDE, Spot, bright_images

SIZE = (SIDE, SIDE)
Paper = functools.partial(Doodle, algorithm="paper", max_passes=1000, draws=4, lr=3)


def algorithm_1(model, image, doodle, jitters, area_weight):
    """The pseudocode, literally: one image, one draw at a time, and a validation pass of its own."""
    doodle = doodle.clone().requires_grad_()
    optimiser, best, least = torch.optim.Adam([doodle], 1), None, math.inf

    def logits(t):
        return model(draw(image, rasterise(transform(doodle, t), SIZE))[None])[0]

    for training, validation in zip(jitters, jitters[1:], strict=False):  # noqa: RUF007
        loss = sum(logits(t).log_softmax(0)[0] for t in training) / len(training)
        if least != math.inf:
            loss = loss + area_weight * rasterise(doodle, SIZE).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if all(logits(t).argmax() != 0 for t in validation) and rasterise(doodle, SIZE).mean() <= least:
            best, least = doodle.detach().clone(), rasterise(doodle, SIZE).mean().item()
    return best


def test_the_batched_loop_is_algorithm_1():
    generator = torch.Generator().manual_seed(3)
    model, images = Classifier(Spot()), bright_images(2)
    initial = SIDE * torch.rand(2, 1, 4, 2, generator=generator)
    jitters = sample_jitter(13 * 2 * 3, SIZE, generator).view(13, 2, 3, 2, 3)
    attack = Paper(curves=1, lr=1, area_weight=30)
    smallest, validated, *_ = attack.paper.optimise(model, images, torch.zeros(2).long(), initial, jitters)
    assert validated.any()
    for row in range(2):
        expected = algorithm_1(model, images[row], initial[row], jitters[:, row], 30)
        assert bool(validated[row]) == (expected is not None)
        assert expected is None or torch.allclose(smallest[row], expected, atol=0.05)


def test_ink_shrinks_after_the_first_success():
    def ink(area_weight):
        results = Paper(starts=1, steps=80, lr=0.5, area_weight=area_weight)(Spot(), bright_images(3))
        assert all(result.success for result in results)
        return sum(result.details["area"] for result in results)

    assert ink(100) < 0.8 * ink(0)


def test_ink_does_not_count_before_a_success():
    def doodle(area_weight):
        return Paper(steps=5, area_weight=area_weight)(Spot(-1.0), bright_images(1))[0].details["control_points"]

    assert doodle(1000) == doodle(0)


@pytest.mark.parametrize(
    ("threshold", "options", "starts", "reason"),
    [
        (0.9, {"steps": 5}, 1, "validated"),
        (-1.0, {"steps": 5}, 3, "starts"),
        (-1.0, {"steps": 5, "max_passes": 40}, 2, "budget"),
        (-1.0, {"max_passes": 7}, 1, "budget"),
        (-1.0, {"steps": 5, "jitter": 0}, 3, "starts"),
    ],
)
def test_starts_and_passes_are_what_the_model_saw(threshold, options, starts, reason):
    model = Spot(threshold)
    [result] = Paper(**options)(model, bright_images(1))
    outside_the_search = 1 + 1 + 100  # Screening, the closing check and robustness.
    assert result.details["passes"] == (model.images_seen - outside_the_search + model.images_differentiated) / 2
    assert result.details["passes"] <= options.get("max_passes", 1000)
    assert (result.details["starts"], result.stop_reason) == (starts, reason)
    assert result.success == (threshold > 0)
    assert result.details["robustness"] == (threshold > 0)


def test_robustness_is_measured_under_jitter_even_if_the_search_had_none():
    def robustness(jitter):
        attack = Paper(curves=1, starts=1, steps=100, draws=8, lr=0.5, area_weight=100, jitter=jitter)
        results = attack(Spot(0.8), bright_images(4))
        assert all(result.success for result in results)
        return sum(result.details["robustness"] for result in results) / 4

    assert robustness(0) < robustness(1) - 0.1


@pytest.mark.parametrize("options", [{"draws": 0}, {"max_passes": 3}, {"target": 1}, {"max_ink": 0.05}])
def test_impossible_settings_and_the_other_algorithms_are_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        Paper(**options)
