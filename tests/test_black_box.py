"""What every black-box attack promises beyond `test_attacks.py`, and what sets each apart."""

import functools
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import dctn

from lit_adv import Classifier, UserError
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.perturbation import scaled_to, to_8_bits
from lit_adv.attacks.pool import Pool
from lit_adv.data.images import quantise, read_image, to_tensor
from lit_adv.runs.folder import RunFolder
from tests.toys import SIDE, Spot, Watched, attack_named, bright_images, save_image

pytestmark = pytest.mark.usefixtures("stand_ins")
NAMES = [name for name in ATTACKS if name != "doodle"]
TOY = ["attack", "--model=tests.test_black_box:watched", f"--data.image_size={SIDE}", "--data.root=images", "--out=run"]


MODEL = {}


def watched():
    return MODEL["next"]


@pytest.fixture(params=NAMES)
def make(request):
    return functools.partial(attack_named, request.param)


def save_mask(path, rows, columns, size=(SIDE, SIDE)):
    mask = np.zeros(size, np.uint8)
    mask[rows, columns] = 255
    Image.fromarray(mask).save(path)
    return str(path)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("threshold", "budget"), [(0.92, 1500), (0.0, 7)], ids=["fooled", "out of budget"])
def test_the_contract_on_the_saved_files(cli, name, threshold, budget):
    for number in range(3):
        save_image(Path(f"images/{number}.png"))
    model = MODEL["next"] = Watched(Spot(threshold))
    cli(*TOY, f"--attack={name}", f"--attack.max_queries={budget}", "--attack.max_l2=2", "--attack.region=object")

    records = list(RunFolder("run").results())
    assert len(records) == 3 and sum(r["queries"] + r["overhead_queries"] for r in records) == len(model.pictures)
    for record in records:
        clean, attacked, mask = (
            to_tensor(read_image(Path("run", record[k]))) for k in ("clean", "adversarial", "mask")
        )
        shown = [picture for picture in model.pictures if torch.equal(picture[:, :4], clean[:, :4])]
        assert record["queries"] + record["overhead_queries"] == len(shown)
        assert record["queries"] <= budget and record["overhead_queries"] <= 4
        assert record["l2"] == pytest.approx((attacked - clean).norm().item(), abs=1e-4) and record["l2"] <= 2
        assert mask[0].sum() == 24 * 24 and record["region_rule"] == "intersection"
        for picture in [attacked, *shown]:
            assert torch.equal(picture[mask == 0], clean[mask == 0]) and 0 <= picture.min() <= picture.max() <= 1
        assert record["success"] == (threshold > 0) == bool(Spot(threshold)(attacked[None]).argmax())
        assert record["stop_reason"] == ("fooled" if record["success"] else "budget")
        if record["success"]:
            assert record["psnr"] == pytest.approx(-10 * (attacked - clean).square().mean().log10().item(), abs=1e-3)
            assert 0 < record["ssim"] < 1


@pytest.mark.parametrize("budget", [1, 2, 3])
def test_the_smallest_budgets(make, budget):
    model = Watched(Spot(0.0))
    [result] = make(max_queries=budget)(model, bright_images(1))
    assert result.details["queries"] == len(model.pictures) - 1 <= budget


def test_a_target_class_is_reached(make):
    def model(images):  # Class 1 is the nearer, in the other direction.
        darkness = Spot(0.95)(images)[:, 1]
        return torch.stack([0 * darkness, -darkness - 0.05, darkness - 0.1], dim=1)

    attack = make(target="far", max_queries=3000)
    [result] = attack(Classifier(model, ["true", "near", "far"]), bright_images(1))
    assert (result.success, result.prediction, result.details["target"]) == (True, 2, 2)
    [result] = make(target=0)(model, bright_images(1))
    assert (result.success, result.stop_reason) == (False, "already_target")
    with pytest.raises(UserError, match="not classes"):
        make(target=3)(model, bright_images(1))


def test_a_numpy_callable_of_probabilities_will_do(make):
    def model(images):
        return Spot(0.94)(torch.tensor(np.asarray(images).copy())).softmax(1).numpy()

    assert make()(model, bright_images(1))[0].success


@pytest.mark.parametrize(("rows", "columns"), [(slice(3, 5), slice(3, 5)), (16, slice(None))], ids=["2×2", "thin"])
def test_a_tiny_region_ends_with_a_reason(make, tmp_path, rows, columns):
    attack = make(region=save_mask(tmp_path / "mask.png", rows, columns), max_queries=1000)
    [result] = attack(Spot(0.0), bright_images(1))
    assert result.stop_reason in ("directions", "budget") and result.adversarial.isfinite().all()
    assert torch.equal(result.adversarial[:, ~result.mask], result.clean[:, ~result.mask])


def test_simba_tries_each_direction_once_and_backwards_only_if_needed(tmp_path):
    def model(images):  # Falls as green rises and as the others fall.
        lead = 50 + (images * torch.tensor([1, -1, 1]).view(3, 1, 1))[..., :2, :2].sum((1, 2, 3))
        return torch.stack([lead, 0 * lead], dim=1)

    attack = attack_named("simba", region=save_mask(tmp_path / "mask.png", slice(2), slice(2)))
    [result] = attack(model, torch.full((1, 3, SIDE, SIDE), 0.4))
    assert (result.stop_reason, result.details["queries"]) == ("directions", 1 + 4 * 1 + 8 * 2)
    assert torch.allclose(result.adversarial[:, :2, :2], torch.tensor([0.2, 0.6, 0.2]).view(3, 1, 1))


def test_simba_dct_starts_with_orthonormal_low_frequencies():
    model = Watched(lambda images: torch.tensor([[1.0, 0.0]]).repeat(len(images), 1))
    attack_named("simba-dct", frequencies=2, max_queries=25)(model, torch.full((1, 3, SIDE, SIDE), 0.4))
    steps = torch.stack(model.pictures[1:25:2]) - 0.4
    spectra = torch.tensor(dctn(steps.numpy(), axes=(2, 3), norm="ortho"))
    assert torch.allclose(spectra[..., :2, :2].flatten(1).sum(0), torch.tensor(0.2), atol=1e-4)
    assert torch.allclose(spectra.flatten(1).amax(1), steps.flatten(1).norm(dim=1), atol=1e-4)


def test_square_stays_on_the_sphere():
    model = Watched(Spot(0.0))
    attack_named("square", max_l2=1, max_queries=60)(model, torch.full((1, 3, SIDE, SIDE), 0.4))
    distances = (torch.stack(model.pictures[1:-1]) - 0.4).flatten(1).norm(dim=1)
    assert torch.allclose(distances, torch.tensor(1.0), atol=1e-3)


def test_a_win_that_rounding_undoes_is_no_success():
    def model(images):  # Fooled by any picture that 8 bits cannot hold.
        off_grid = (images - quantise(images)).flatten(1).abs().amax(1) > 1e-5
        return torch.stack([~off_grid, off_grid], dim=1) * 3.0

    [result] = attack_named("square", max_queries=20)(model, bright_images(1))
    assert (result.success, result.stop_reason, result.details["queries"]) == (False, "budget", 20)


@pytest.mark.parametrize("bound", [0.003, 0.15, 0.3, 5])
def test_rounding_keeps_within_the_bound_and_wastes_little_of_it(bound):
    delta = scaled_to(torch.randn(3, 50, 50, generator=torch.Generator().manual_seed(0)), bound)
    rounded = to_8_bits(delta, bound)
    assert torch.equal(rounded, quantise(rounded)) and (rounded - delta).abs().max() < 1 / 255
    assert min(bound, quantise(delta).norm()) - 0.005 <= rounded.double().norm() <= bound


def test_the_pool_stays_full_while_images_wait(monkeypatch):
    images = torch.cat([bright_images(1) - 0.002 * (n % 5) for n in range(12)])
    step, steps = Pool.step, []
    monkeypatch.setattr(Pool, "step", lambda pool, slots: steps.append(len(slots)) or step(pool, slots))
    attack_named("simba", batch_size=3)(Spot(0.94), images)
    assert steps == sorted(steps, reverse=True) and steps.count(3) > 2 * steps.count(2)


def test_the_oracle_refuses_to_overspend():
    model = Spot()
    oracle = Oracle(Classifier(model), budget=2)
    oracle.open(0)
    with pytest.raises(RuntimeError, match="budget"):
        oracle.ask([0], bright_images(2)[None])
    assert model.images_seen == 0


def test_finished_images_outlast_a_model_that_breaks_and_failures_count_at_the_budget(cli):
    for number in range(3):
        save_image(Path(f"images/{number}.png"))
    region = save_mask("mask.png", 0, 0)
    command = [*TOY, "--attack=simba", "--attack.max_queries=50", "--attack.batch_size=1", f"--attack.region={region}"]
    MODEL["next"] = Watched(Spot(0.0), healthy=13)
    assert "NaN" in cli(*command, status=2).err
    assert [RunFolder("run").summary()[key] for key in ("attacked", "finished")] == [1, False]

    MODEL["next"] = Watched(Spot(0.0))
    cli(*command)
    summary = RunFolder("run").summary()
    assert [summary[key] for key in ("attacked", "median_queries", "median_queries_of_successes")] == [3, 50, None]
    MODEL["next"] = Watched(Spot(0.0))
    cli(*command)
    assert MODEL["next"].pictures == []
    save_mask("mask.png", 1, 1)
    assert "attack.region: 1 mask files" in cli(*command, status=2).err
