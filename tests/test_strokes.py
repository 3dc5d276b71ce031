import importlib.util
import math
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, interpolate

from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.diffvg import rasterise_with_diffvg
from lit_adv.strokes.jitter import sample_jitter, transform
from lit_adv.strokes.raster import rasterise
from lit_adv.strokes.svg import to_svg
from tests.toys import SHARED, needs_shared


def random_points(*shape, low=0, high=64):
    return low + (high - low) * torch.rand(*shape, 2, generator=torch.Generator().manual_seed(1))


def soft_iou(a, b):
    return (torch.minimum(a, b).sum() / torch.maximum(a, b).sum()).item()


@needs_shared
@pytest.mark.parametrize("index", range(12))
def test_picture_and_gradient_match_diffvg(index):
    with np.load(SHARED / "reference/diffvg/renders.npz") as arrays:
        reference = {key: torch.tensor(arrays[key][index]).float() for key in arrays}
    points = reference["points"].requires_grad_()
    coverage = rasterise(points, (224, 224), 2 * reference["stroke_width"].item())
    (coverage * interpolate(reference["weights"][None, None], 224, mode="bicubic")).sum().backward()
    assert soft_iou(coverage, reference["alpha"] / 255) >= 0.95
    assert cosine_similarity(points.grad.flatten(), reference["finite_difference"].flatten(), dim=0) >= 0.95


@pytest.mark.parametrize("points", [2, 3, 4, 7])
def test_windows_miss_no_pixel(points):
    doodle = random_points(2, points, low=-30, high=90)
    centres = torch.cartesian_prod(torch.arange(40.0), torch.arange(56.0)).flip(1) + 0.5
    along = flatten(doodle, 4000).flatten(0, 1)
    distance = torch.cdist(centres.double(), along.double()).amin(1).view(40, 56)
    assert (rasterise(doodle, (40, 56), 3) - (2 - distance).clamp(0, 1)).abs().max() < 0.1


@pytest.mark.parametrize("width", [0.5, 1.5, 3, 8])
def test_ink_is_length_times_width(width):
    line = torch.tensor([[[10.0, 12.0], [50.0, 42.0]]])
    assert rasterise(line, (64, 64), width).sum() == pytest.approx(50 * width + math.pi * width**2 / 4, rel=0.03)


def test_gradient_moves_ink_up_a_ramp():
    line = torch.tensor([[[-5.0, 20.3], [69.0, 20.3]]], requires_grad=True)
    (rasterise(line, (64, 64), 3) * torch.arange(64.0)[:, None]).sum().backward()
    assert line.grad.sum((0, 1)).tolist() == pytest.approx([0, 64 * 3], abs=0.1)


def test_a_doodle_does_not_depend_on_its_batch():
    doodles = random_points(2, 3, 2, 4)
    doodles[1, 2] *= 50
    assert torch.equal(rasterise(doodles, (64, 64))[0, 1], rasterise(doodles[0, 1], (64, 64)))


@pytest.mark.parametrize(
    ("points", "inked"),
    [([[9.5, 9.5]] * 4, True), ([[2, 8], [8, 8], [8, 8], [20, 8]], True), ([[-90, 1], [-1e7, 1e7]], False)],
    ids=["equal points", "integer points", "off the canvas"],
)
def test_degenerate_strokes_stay_finite(points, inked):
    points = torch.tensor([points], dtype=torch.float32, requires_grad=True)
    coverage = rasterise(points, (24, 24))
    coverage.sum().backward()
    assert coverage.isfinite().all() and points.grad.isfinite().all()
    assert coverage.max() == inked


def test_nan_is_refused():
    with pytest.raises(ValueError, match="finite"):
        rasterise(torch.full((1, 4, 2), math.nan), (8, 8))


def test_autocast_does_not_round_coordinates():
    doodle = random_points(3, 4, high=224)
    with torch.autocast("cpu", torch.bfloat16):
        inside = rasterise(doodle, (224, 224))
    assert torch.equal(inside, rasterise(doodle, (224, 224)))


@pytest.mark.skipif(not importlib.util.find_spec("pydiffvg"), reason="diffvg is not installed")
@pytest.mark.parametrize("points", [2, 3, 4, 6])
def test_diffvg_back_end_agrees(points):
    pictures, gradients = [], []
    for back_end in (rasterise, rasterise_with_diffvg):
        doodles = random_points(2, 2, points).requires_grad_()
        pictures.append(back_end(doodles, (64, 80), 3))
        (pictures[-1] * (torch.arange(80) / 9).sin()).sum().backward()
        gradients.append(doodles.grad.flatten())
    assert soft_iou(*pictures) > 0.9
    assert cosine_similarity(*gradients, dim=0) > 0.9


def test_reference_jitter_fills_its_ranges():
    maps = sample_jitter(5000, (224, 224), torch.Generator().manual_seed(0))
    centre, right = transform(torch.tensor([[[112.0, 112.0], [113.0, 112.0]]]), maps)[:, 0].unbind(1)
    step = torch.view_as_complex((right - centre).contiguous())
    for values, low, high in [(centre, 108, 116), (step.abs(), 0.95, 1.05), (step.angle().rad2deg(), -3, 3)]:
        assert [values.min(), values.max()] == pytest.approx([low, high], abs=(high - low) / 100)


def test_no_jitter_is_the_identity():
    doodle = random_points(3, 4)
    assert torch.equal(transform(doodle, sample_jitter(1, (64, 48), torch.Generator(), amount=0))[0], doodle)


@pytest.mark.parametrize(("points", "command", "pairs"), [(2, "L", 2), (3, "Q", 3), (4, "C", 4), (5, "L", 97)])
def test_svg_has_the_curves(points, command, pairs):
    doodle = random_points(2, points)
    svg = ElementTree.fromstring(to_svg(doodle, (48, 64), 3.0))
    assert (svg.get("viewBox"), svg.get("stroke-width"), len(svg)) == ("0 0 64 48", "3", 2)
    _, first, letter, *rest = svg[1].get("d").split()
    drawn = torch.tensor([[float(n) for n in pair.split(",")] for pair in [first, *rest]])
    assert (letter, len(drawn)) == (command, pairs)
    assert torch.allclose(drawn[[0, -1]], doodle[1, [0, -1]], atol=1e-3)
