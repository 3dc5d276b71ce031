"""The default doodle search, and its variants."""

import math
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from lit_adv import Classifier, Doodle, UserError
from lit_adv.attacks.doodling.promise import most_promising, worth_of_places
from lit_adv.attacks.doodling.validation import Validator
from lit_adv.data.images import quantise
from lit_adv.runs.folder import RunFolder
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles, Pen
from lit_adv.strokes.records import read_doodle
from lit_adv.strokes.sampling import random_like
from tests.toys import SIDE, Places, Spot, Watched, bright_images, darkness, save_image

SIZE = (64, 64)


def right_hand_model():
    return Places((0.75, 0.5, 0.2))


def always_wrong_model():
    return Places((0.5, 0.5, -1))


def reversed_model():
    """`right_hand_model` with names, and its classes the other way round."""

    def model(images):
        return right_hand_model()(images).flip(1)

    model.classes = ["Marked", "clean"]
    return model


def fooled(model, result):
    return bool(model(result.adversarial[None]).argmax() != result.label)


@pytest.mark.parametrize("colour", ["black", "#2040ff", "any"])
def test_the_record_describes_the_picture(colour):
    attack = Doodle(curves=2, points=5, width=2, max_passes=60, colour=colour)
    [result] = attack(Spot(0.5), bright_images(1, SIZE))
    doodle, pen = read_doodle(result.details)
    assert doodle.control_points.shape[1:] == (5, 2) and pen.width == 2
    assert result.details["area"] == pytest.approx(pen.coverage(doodle, SIZE).mean().item())
    assert (pen.draw(result.clean, doodle) - result.adversarial).abs().max() <= 0.02 + (colour == "any") * 0.25
    assert [path.get("stroke") for path in ElementTree.fromstring(result.svg)] == result.details["colours"]
    assert colour == "any" or set(result.details["colours"]) == {"#000000" if colour == "black" else colour}


@pytest.mark.parametrize("max_ink", [0.005, 0.02, 0.2])
@pytest.mark.parametrize("size", [SIZE, (40, 90)])
def test_a_doodle_stays_on_the_canvas_and_within_its_ink(max_ink, size):
    model = Watched(Places((0.0, 0.0, 2)))  # It wants all the ink that it can get, in a corner.
    [result] = Doodle(max_ink=max_ink, max_passes=300, jitter=0)(model, torch.ones(1, 3, *size))
    line = flatten(torch.tensor(result.details["control_points"]))
    assert line.min() >= 1.49 and (line <= torch.tensor(size[::-1]) - 1.49).all()
    assert 0.3 * max_ink < result.details["area"] <= max_ink
    assert max(1 - picture.mean() for picture in model.pictures[:-101]) <= max_ink


def test_ink_shrinks_until_it_cannot_and_needless_curves_go():
    model, image = Places((0.4, 0.6, 0.15)), bright_images(1, SIZE)
    [first], [last] = (Doodle(max_passes=passes, max_ink=0.15)(model, image) for passes in (40, 3000))
    assert first.success and last.details["robustness"] >= 0.8
    assert last.details["area"] < 0.5 * first.details["area"] and len(last.details["control_points"]) < 3
    assert last.stop_reason == "converged" and last.details["passes"] < 1500


def test_a_large_budget_buys_another_start_and_keeps_the_better():
    model, images = Places((0.4, 0.6, 0.15), (0.7, 0.3, 0.1)), bright_images(3, SIZE)
    for small, large in zip(*(Doodle(max_passes=passes)(model, images) for passes in (400, 5000)), strict=True):
        assert large.details["starts"] > small.details["starts"] == 1 and large.stop_reason == "converged"
        assert large.details["validated_after"] == small.details["validated_after"]
        assert large.details["area"] <= small.details["area"] and large.details["robustness"] >= 0.8


def test_a_doodle_that_passed_by_luck_yields_to_the_one_before(monkeypatch):
    """The luck is a validation that passes anything. Of a start's two doodles, only the first fools the model."""
    model, image = Places((0.5, 0.5, 0.1)), bright_images(1, SIZE)
    validate, rounds = Validator.validate, []

    def lucky(validator, slots):
        loss, passed = validate(validator, slots)
        rounds.append(passed)
        if len(rounds) == 2:
            slots.doodle = Doodles.of(torch.full_like(slots.doodle.control_points, 2))
        return loss, torch.tensor([len(rounds) == 2]) | (passed & (len(rounds) == 1))

    monkeypatch.setattr(Validator, "validate", lucky)
    [result] = Doodle(max_passes=200)(model, image)
    assert rounds[0] and result.success and result.details["robustness"] >= 0.8


@pytest.mark.parametrize("given", [None, torch.tensor([[[4.0, 4], [10, 6], [16, 10], [22, 16]]])])
def test_a_first_doodle_that_passed_by_luck_is_mended(monkeypatch, given):
    """The luck is a first validation that passes a doodle far from where the model looks."""
    validate, rounds = Validator.validate, []

    def lucky(validator, slots):
        loss, passed = validate(validator, slots)
        rounds.append(passed)
        if len(rounds) == 1:
            line = torch.linspace(2, SIZE[0] - 2, 4)[:, None] * torch.tensor([1, 0]) + torch.tensor([0, 2])
            slots.doodle = Doodles.of(line.expand_as(slots.doodle.control_points))
        return loss, (passed & ~slots.solved) | (len(rounds) == 1)

    monkeypatch.setattr(Validator, "validate", lucky)
    attack = Doodle(max_passes=450) if given is None else Doodle.refining(given, max_passes=450)
    [result] = attack(Places((0.5, 0.4, 0.2)), bright_images(1, SIZE))
    assert result.success and result.details["robustness"] >= 0.8
    assert result.details["starts"] == (given is None) and result.details["passes"] <= 450


def test_the_ink_allowed_starts_low_and_grows_to_the_bound():
    model = Watched(lambda images: torch.stack([images.mean((1, 2, 3)), 0 * images[:, 0, 0, 0]], dim=1))
    Doodle(jitter=0)(model, torch.ones(1, 3, 128, 128))
    inks = [1 - picture.mean() for picture in model.pictures[:-101]]
    assert max(inks[:60]) <= 0.04 and 0.07 < max(inks) <= 0.1


def promises_more(first, second, image, gradient):
    """Of two doodles of straight lines, whichever is tried first."""
    worth = worth_of_places(image[None, None], (0, 0, 0), None if gradient is None else gradient[None, None])
    tries = torch.tensor([[[first, second], [second, first]]], dtype=torch.float)
    return bool((most_promising(Doodles.of(tries), worth, image.shape[1:]).control_points == tries[0, 0, 0]).all())


def test_ink_promises_most_where_it_is_seen_and_not_crowded():
    left, middle, right = ([[x, 10], [x, 50]] for x in (20, 64, 108))
    white, dim_left = torch.ones(3, 60, 128), torch.linspace(0, 1, 128).expand(3, 60, 128)
    assert promises_more([right], [left], white, gradient=-dim_left)
    assert promises_more([left], [right], white, gradient=1 - dim_left)
    assert promises_more([right], [left], dim_left, gradient=white)
    assert promises_more([left, right], [middle, middle], white, gradient=white)
    for useless in (None, 0 * white, math.nan * white):
        assert promises_more([middle], [left], white, useless)


def test_the_first_doodles_go_where_the_model_looks():
    model = Watched(Places((0.8, 0.2, 2)))
    Doodle(max_passes=150)(model, torch.ones(1, 3, 128, 128))
    starts = torch.stack(model.pictures[2:22])
    assert darkness(starts, 0.8, 0.2).mean() > 3 * darkness(starts, 0.2, 0.8).mean()


def test_it_is_stronger_than_algorithm_1_with_less_ink():
    model, images = Places((0.3, 0.7, 0.25)), bright_images(4, SIZE)
    ours, papers = (Doodle(algorithm=name, max_passes=400)(model, images) for name in ("greedy", "paper"))
    assert all(result.success and result.details["robustness"] >= 0.8 for result in ours)
    assert sum(r.details["area"] for r in ours) < 0.5 * sum(r.details["area"] for r in papers)


@pytest.mark.parametrize("budget", [16, 50, 400])
@pytest.mark.parametrize("threshold", [0.92, -1.0])
def test_passes_are_what_the_model_saw(budget, threshold):
    model = Spot(threshold)
    [result] = Doodle(max_passes=budget)(model, bright_images(1))
    outside_the_search = 1 + 1 + 100  # Screening, the closing check and robustness.
    assert result.details["passes"] == (model.images_seen - outside_the_search + model.images_differentiated) / 2
    assert result.details["passes"] <= budget
    assert result.details["starts"] == 1 or budget == 400
    assert result.success == result.details["validated"] == (threshold > 0)


def test_a_hopeless_start_is_dropped():
    [result] = Doodle(max_passes=600)(Spot(-1.0), bright_images(1))
    assert result.details["starts"] > 1 and result.stop_reason == "budget"


def test_colours_fool_a_model_that_black_cannot():
    def model(images):  # It looks for green on the left, and for magenta on the right.
        left, right = darkness(images, 0.3, 0.5), darkness(images, 0.7, 0.5)
        score = torch.minimum(left[:, 0] - left[:, 1], right[:, 1] - right[:, 0]) + 0.2 * (left[:, 0] + right[:, 1])
        return torch.stack([0 * score, 10 * score - 1.5], dim=1)

    def attacked(colour):
        return Doodle(colour=colour, max_passes=500, max_ink=0.04)(model, torch.ones(1, 3, *SIZE))[0]

    assert not attacked("black").success and not attacked("lime").success
    assert attacked("any").success


def test_a_target_is_reached_past_a_nearer_class():
    model = Classifier(Places((0.5, 0.5, 0.12), (0.2, 0.2, 0.25)), ["true", "near", "far"])
    [plain], [targeted] = (Doodle(target=t, max_passes=300)(model, bright_images(1, SIZE)) for t in (None, "far"))
    assert (plain.prediction, targeted.prediction, targeted.details["target"]) == (1, 2, 2)
    assert targeted.success and targeted.details["robustness"] >= 0.8


def test_without_gradients_the_model_sees_only_counted_8_bit_pictures():
    model = Watched(lambda images: right_hand_model()(torch.tensor(images.numpy())).softmax(1).numpy())
    [result] = Doodle(gradients=False, max_passes=200)(model, bright_images(1, SIZE))
    assert result.success and result.details["robustness"] >= 0.8
    assert result.details["queries"] + result.details["overhead_queries"] == len(model.pictures)
    assert result.details["queries"] == 1 + 2 * result.details["passes"] <= 401
    assert all(torch.equal(picture, quantise(picture)) for picture in model.pictures)


@pytest.mark.parametrize("second", ["right_hand_model", "reversed_model"])
def test_one_doodle_fools_several_models(second):
    left, image = Classifier(Places((0.25, 0.5, 0.2)), ["clean", "marked"]), bright_images(1, SIZE)
    [alone], [both] = (Doodle(also=also, max_passes=500)(left, image) for also in (None, [f"{__name__}:{second}"]))
    assert alone.success and not fooled(right_hand_model(), alone)
    assert both.success and fooled(left, both) and fooled(right_hand_model(), both)
    assert both.details["passes"] <= 500 and both.details["robustness"] >= 0.8


def test_several_models_must_all_be_right_before_and_wrong_after():
    image = bright_images(1, SIZE)
    [result] = Doodle(also=[f"{__name__}:always_wrong_model"])(right_hand_model(), image)
    assert (result.success, result.stop_reason) == (False, "misclassified")
    [result] = Doodle(also=["tests.toys:spot"], max_passes=100, max_ink=0.01)(Spot(0.945), image)
    assert (result.success, result.prediction, result.details["robustness"]) == (False, 1, 0)
    with pytest.raises(UserError, match="none of the classes"):
        Doodle(also=[f"{__name__}:reversed_model"])(Classifier(Spot(), ["cat", "dog"]), image)


def test_a_class_wide_doodle_works_on_images_that_it_never_saw():
    images = bright_images(8, SIZE)
    images[0, :, 20:44, 36:60] -= 0.1  # A doodle for this image alone would be too faint for the rest.
    model = Watched(right_hand_model())
    results = Doodle(class_images=3, max_passes=400)(model, images)
    assert [result.stop_reason for result in results[:3]] == ["example"] * 3
    assert len({str(result.details["control_points"]) for result in results[3:]}) == 1
    assert all(result.success and result.details["chance"] < 0.5 for result in results[3:])
    seen = [sum(torch.equal(p[:, -1], quantise(image)[:, -1]) for p in model.pictures) for image in images]
    assert min(seen[:3]) > 30 and max(seen[3:]) <= 1 + 1 + 100 + 10


def test_a_resumed_class_wide_run_keeps_its_examples_and_its_doodle(cli):
    for number in range(6):
        save_image(Path(f"images/{number}.png"))
    command = ["attack", "--model=tests.toys:spot", f"--data.image_size={SIDE}", "--data.root=images", "--out=run"]
    command += ["--attack.class_images=2", "--attack.max_passes=50"]
    cli(*command, "--trainer.limit_predict_batches=3")
    assert RunFolder("run").summary()["attacked"] == 1
    assert "Chance" in cli(*command).out
    summary = RunFolder("run").summary()
    assert (summary["attacked"], summary["examples"], summary["finished"]) == (4, 2, True)
    assert len({str(record["control_points"]) for record in RunFolder("run").results()}) == 1


@pytest.mark.parametrize("scale", [0.2, 1.0])
def test_the_random_control_has_the_same_ink(scale):
    curves = scale * torch.tensor(
        [[[20, 20], [200, 30], [200, 200], [30, 150]], [[50, 90], [60, 60], [90, 70], [99, 99]]]
    )
    doodle, pen, size = Doodles.of(curves), Pen(), (224, 224)
    controls = random_like(doodle, 20, pen, size, torch.Generator().manual_seed(0))
    ratios = pen.coverage(controls, size).mean((1, 2)) / pen.coverage(doodle, size).mean()
    assert (ratios - 1).abs().max() < 0.1 and abs(ratios.mean() - 1) < 0.02
    assert controls.control_points.std(0).min() > 10


@pytest.mark.parametrize(
    "model",
    [lambda x: Spot()(x.detach()).detach(), lambda x: Spot()(torch.tensor(x.numpy())), lambda x: Spot()(x.detach())],
    ids=["detached", "numpy", "trainable head"],
)
def test_a_model_without_gradients_is_refused(model):
    with pytest.raises(UserError, match="no gradients"):
        Doodle(max_passes=20)(model, bright_images(1))


@pytest.mark.parametrize(
    "options",
    [
        *({"curves": 0}, {"points": 1}, {"width": 0}, {"lr": math.nan}, {"max_passes": 3}, {"max_passes": None}),
        *({"max_ink": 2}, {"max_ink": 0.0001}, {"colour": "blurple"}, {"steps": 5}, {"algorithm": "best"}),
    ],
)
def test_impossible_settings_are_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        Doodle(**options)(Spot(), bright_images(1))
