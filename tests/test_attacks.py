"""The contract that every attack keeps."""

import copy
import functools
import random

import numpy as np
import pytest
import torch
from lightning import LightningModule, Trainer
from torch import nn

from lit_adv import Classifier, UserError
from lit_adv.attacks import ATTACKS
from lit_adv.data.images import to_picture, to_tensor
from lit_adv.data.samples import Sample
from tests.toys import Spot as _Spot
from tests.toys import attack_named, bright_images

Spot = functools.partial(_Spot, threshold=0.935)  # Close enough to the images' 0.95 for an L2 of 5.
pytestmark = pytest.mark.usefixtures("stand_ins")


@pytest.fixture(params=[*ATTACKS, "paper"])
def make(request):
    if request.param == "paper":
        return functools.partial(attack_named, "doodle", algorithm="paper", max_passes=100, draws=4, lr=3)
    options = {"max_passes": 100} if request.param == "doodle" else {"max_queries": 1500}
    return functools.partial(attack_named, request.param, **options)


def samples(count):
    return [Sample(f"{n}.png", image, 0) for n, image in enumerate(bright_images(count))]


def test_a_success_survives_saving(make):
    results = make()(Spot(), bright_images(3))
    assert all(result.success for result in results)
    for result in results:
        saved = to_tensor(to_picture(result.adversarial))
        assert torch.equal(saved, result.adversarial)
        assert Spot()(saved[None]).argmax() == result.prediction != result.label


def test_the_narrowest_win_is_judged_as_it_is_saved(make):
    [first] = make()(Spot(), bright_images(1))
    lead = float(Spot(threshold=0.0)(first.adversarial[None])[0, 0].detach()) / 10
    for threshold in (lead - 1e-6, lead + 1e-6):
        [result] = make()(model := Spot(threshold=threshold), bright_images(1))
        assert result.success == bool(model(to_tensor(to_picture(result.adversarial))[None]).argmax())


def test_normalised_input_is_refused_but_rounding_errors_are_not(make):
    images = bright_images(1)
    with pytest.raises(UserError, match=r"must lie in \[0, 1\]"):
        make()(Spot(), (images - 0.45) / 0.22)
    images[0, 0, 0, 0] = -3e-8
    assert make()(Spot(), images)[0].success


def test_screening_and_search_normalise_alike(make):
    model = Classifier(Spot(threshold=3.75), mean=[0.0] * 3, std=[0.25] * 3)  # Wrong on every image without it.
    assert all(result.success for result in make()(model, bright_images(2), [0, 0]))


def test_the_model_is_attacked_in_eval_mode_and_left_as_it_was(make):
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.5), Spot())
    model[2].eval()
    before = copy.deepcopy(model)
    [result] = make()(model, bright_images(1))
    assert [layer.training for layer in model.modules()] == [True, True, True, False]
    assert all(p.requires_grad and p.grad is None for p in model.parameters())
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert torch.equal(result.adversarial, make()(before.eval(), bright_images(1))[0].adversarial)


def test_it_works_in_inference_mode_and_under_autocast(make):
    model = Spot()
    [expected] = make()(model, bright_images(1))
    with torch.inference_mode(), torch.autocast("cpu"):
        [result] = make()(model, bright_images(1))
    assert result.success and torch.equal(result.adversarial, expected.adversarial)


def test_it_works_under_a_default_trainer_s_test(make):
    class Host(LightningModule):
        def test_step(self, images):
            self.log("fooled", float(make()(model, images)[0].success), batch_size=1)

    model, trainer = Spot(), Trainer(logger=False, devices=1, accelerator="cpu", enable_progress_bar=False)
    assert trainer.test(Host(), iter([bright_images(1)]), verbose=False) == [{"fooled": 1}]


def test_probabilities_are_as_good_as_logits(make):
    [from_logits] = make()(Spot(), bright_images(1))
    [from_probabilities] = make()(nn.Sequential(Spot(), nn.Softmax(1)), bright_images(1))
    assert from_probabilities.confidence == pytest.approx(from_logits.confidence, abs=0.01)
    # The default doodle search chooses among near ties, so the last bits can change a curve.
    tolerance = 5e-3 if getattr(make(), "algorithm", None) == "greedy" else 1e-3
    assert (from_probabilities.adversarial - from_logits.adversarial).abs().mean() < tolerance


def test_batch_and_order_do_not_change_a_result(make):
    alone = {result.id: result for result in make(batch_size=1).run(Spot(), samples(5))}
    together = list(make(batch_size=4).run(Spot(), samples(5)[::-1]))
    assert sorted(result.id for result in together) == sorted(alone)
    for result in together:
        assert (result.adversarial - alone[result.id].adversarial).abs().mean() < 1e-3
        assert all(result.details.get(key) == alone[result.id].details.get(key) for key in ("queries", "passes"))


def test_the_seed_changes_a_result(make):
    first, second = (make()(Spot(), bright_images(1), seed=seed)[0] for seed in (0, 1))
    assert not torch.equal(first.adversarial, second.adversarial)


@pytest.mark.parametrize("size", [(299, 299), (24, 61)])
def test_any_input_size(make, size):
    [result] = make()(Spot(threshold=0.7998), torch.full((1, 3, *size), 0.8))
    assert result.success and result.adversarial.shape == (3, *size)


def test_misclassified_images_are_no_successes_and_do_not_use_up_the_limit(make):
    [wrong] = make()(Spot(), bright_images(1), [1])
    assert (wrong.success, wrong.attacked, wrong.prediction) == (False, False, 0)
    mixed = [Sample(sample.id, sample.image, n % 2) for n, sample in enumerate(samples(9))]
    attacked = {result.id: result.attacked for result in make().run(Spot(), mixed, limit=2)}
    assert attacked == {"0.png": True, "1.png": False, "2.png": True}


def test_the_global_random_streams_are_untouched(make):
    def states():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            random.getstate(),
        )

    before = states()
    make()(Spot(), bright_images(1))
    assert states() == before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: Spot()(x) * torch.nan, "NaN"),
        (lambda x: Spot()(x)[:, 0], "shape"),
        (lambda x: {"scores": x}, "returned a dict"),
    ],
)
def test_a_broken_model_is_named(make, model, message):
    with pytest.raises(UserError, match=message):
        make()(model, bright_images(2))


def test_a_label_outside_the_classes_is_refused(make):
    with pytest.raises(UserError, match="label 2"):
        make()(Spot(), bright_images(1), [2])


def test_a_default_trainer_predicts_a_result_for_each_image(make):
    trainer = Trainer(logger=False, devices=1, enable_progress_bar=False)
    results = trainer.predict(make().bind(Spot(), samples(3)))
    assert sorted(result.id for result in results if result.success) == ["0.png", "1.png", "2.png"]


def test_arrays_are_refused(make):
    images = bright_images(1).numpy()
    for call in (lambda: make()(Spot(), images), lambda: list(make().run(Spot(), [Sample("a", images[0])]))):
        with pytest.raises(UserError, match="ndarray"):
            call()
