"""These need CUDA."""

import warnings

import pytest
import torch

from lit_adv import Classifier, Doodle
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.pool import Pool
from lit_adv.data.images import to_picture, to_tensor
from lit_adv.models import compiling
from lit_adv.models.scoring import float32_logits
from lit_adv.runs.folder import RunFolder
from lit_adv.strokes.raster import rasterise
from tests.processes import finish, start
from tests.toys import SIDE, Spot, attack_named, bright_images

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.usefixtures("stand_ins"),
]


@pytest.mark.parametrize("name", ATTACKS)
def test_a_success_on_the_gpu_holds_on_the_cpu(name):
    for result in attack_named(name)(Spot(0.935).cuda(), bright_images(3).cuda()):
        assert result.success and Spot(0.935)(to_tensor(to_picture(result.adversarial))[None]).argmax() == 1


def test_the_rasteriser_agrees_with_the_cpu_s():
    points = 224 * torch.rand(4, 3, 4, 2, generator=torch.Generator().manual_seed(0))
    assert (rasterise(points.cuda(), (224, 224)).cpu() - rasterise(points, (224, 224))).abs().max() < 1e-2


@pytest.mark.parametrize("name", [name for name in ATTACKS if name not in ("doodle", "guided")])
def test_a_step_does_not_synchronise(name, monkeypatch):
    step, model, images = Pool.step, Spot(0.1).cuda(), bright_images(2).cuda()
    attack_named(name, max_queries=9)(model, images)

    def strict_step(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Pool, "step", strict_step)
    assert all(result.details["queries"] == 9 for result in attack_named(name, max_queries=9)(model, images))


def test_the_compiled_model_scores_the_same_and_gives_gradients(checkpoint, monkeypatch):
    plain, images = Classifier.load(checkpoint), bright_images(4)
    monkeypatch.setitem(compiling.AFTER, "cuda", 0)
    fast = Classifier.load(checkpoint).cuda().accelerated((SIDE, SIDE))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*uncompiled")
        torch.testing.assert_close(float32_logits(fast, images.cuda()).cpu(), plain(images), atol=1e-3, rtol=1e-3)
        assert all(result.details["passes"] > 0 for result in Doodle(max_passes=60)(fast, images))


def test_fit_and_attack_on_every_gpu(tiny_fit, tmp_path):
    finish(start([*tiny_fit, "--out=out", "--trainer.devices=-1"], tmp_path))
    finish(start(["attack", "--model=out/best.ckpt", "--out=run", "--trainer.devices=-1"], tmp_path))
    assert [RunFolder(tmp_path / "run").summary()[key] for key in ("attacked", "finished")] == [6, True]
