"""What sets `adaptive` and `guided` apart."""

import statistics

import pytest
import torch
from torch import nn
from torch.nn.functional import interpolate

from lit_adv import Classifier, UserError
from lit_adv.attacks.perturbation import scaled_to
from tests.toys import attack_named

SIDE = 64
IMAGES = torch.full((5, 3, SIDE, SIDE), 0.5)


def pattern(seed, colour=(1, -2, 1)):
    """A smooth unit direction that lies in the top left quarter."""
    coarse = torch.randn(1, 1, 6, 6, generator=torch.Generator().manual_seed(seed))
    plane = nn.functional.pad(interpolate(coarse, SIDE // 2, mode="bicubic")[0], (0, SIDE // 2, 0, SIDE // 2))
    return scaled_to(plane * torch.tensor(colour).view(3, 1, 1), 1)


class Linear(nn.Module):
    """Fooled at `distance` along `direction`. Further classes never win."""

    def __init__(self, direction, distance=2.0, classes=2):
        super().__init__()
        self.direction, self.distance, self.outputs = direction, distance, classes

    def forward(self, images):
        along = ((images - 0.5) * self.direction).sum((1, 2, 3))
        return torch.stack([self.distance - along, *[0 * along - 9 * n for n in range(self.outputs - 1)]], dim=1)


def similar():
    return Linear(pattern(0) + pattern(1))


def similar_with_other_classes():
    return Linear(pattern(0) + pattern(1), classes=3)


def useless():
    return Linear(pattern(1).flip(1, 2))


def queries(name, model=None, **options):
    results = attack_named(name, max_queries=1000, **options)(model or Linear(pattern(0)), IMAGES)
    return statistics.median(result.details["queries"] for result in results)


def test_adaptive_needs_far_fewer_queries_than_square():
    assert queries("adaptive") < 0.5 * queries("square")


def test_adaptive_learns_places_and_colours(monkeypatch):
    model = Linear(pattern(0, colour=(1, 1, 1)), distance=1.0)
    learning = queries("adaptive", model)
    monkeypatch.setattr("lit_adv.attacks.adaptive._GREED", 0)
    assert learning < 0.6 * queries("adaptive", model)


@pytest.mark.parametrize("surrogate", ["similar", "similar_with_other_classes"])
def test_a_similar_surrogate_saves_most_queries(surrogate):
    assert queries("guided", surrogate=f"{__name__}:{surrogate}") <= 4 < queries("adaptive") / 4


def test_guided_falls_back_when_the_surrogate_is_useless():
    assert queries("guided", surrogate=f"{__name__}:useless") < 40 + 2 * queries("adaptive") < 1000


def test_the_surrogate_is_never_the_target(monkeypatch):
    monkeypatch.setattr("lit_adv.attacks.guided.SURROGATE", f"{__name__}:similar")
    monkeypatch.setattr("lit_adv.attacks.guided.SECOND_SURROGATE", f"{__name__}:useless")
    for name, surrogate in [("resnet18.tv_in1k", "similar"), ("microsoft/resnet-50", "useless")]:
        [result] = attack_named("guided", max_queries=3)(Classifier(similar(), name=name), IMAGES[:1])
        assert result.details["surrogate"] == f"{__name__}:{surrogate}"
    with pytest.raises(UserError, match="surrogate is the target"):
        attack_named("guided", surrogate=f"{__name__}:similar")(Classifier.load(f"{__name__}:similar"), IMAGES)
