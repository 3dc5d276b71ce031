"""What must hold for any input."""

import json
import tempfile
from pathlib import Path

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lit_adv.attacks import ATTACKS
from lit_adv.data.images import to_tensor
from lit_adv.regions.rule import background_control, object_region, random_control
from lit_adv.runs.folder import RESULTS, RunFolder
from lit_adv.runs.result import Result
from lit_adv.runs.run import Run
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.raster import rasterise
from tests.stored import store
from tests.toys import Spot, Watched, attack_named, bright_images

quickly = settings(derandomize=True, database=None, deadline=None, max_examples=40)
sizes = st.tuples(st.integers(1, 24), st.integers(1, 24))


def tensors(dtype, shape, elements=None):
    return arrays(dtype, shape, elements=elements).map(torch.from_numpy)


doodles = tensors("float32", st.tuples(st.integers(1, 3), st.integers(2, 5), st.just(2)), st.floats(-30, 50, width=32))
widths = st.floats(1, 8)


@quickly
@given(doodles, sizes, widths)
def test_coverage_is_what_the_distance_to_every_segment_gives(doodle, size, width):
    lines = flatten(doodle.double())
    starts, steps = lines[:, :-1].flatten(0, 1), lines.diff(dim=1).flatten(0, 1)
    pixels = torch.cartesian_prod(torch.arange(size[0]), torch.arange(size[1])).flip(1)[:, None] + 0.5
    along = (((pixels - starts) * steps).sum(2) / steps.square().sum(1).clamp(min=1e-30)).clamp(0, 1)
    distance = (pixels - starts - along[..., None] * steps).norm(dim=2).amin(1).view(size)
    assert (rasterise(doodle, size, width) - (width / 2 + 0.5 - distance).clamp(0, 1)).abs().max() < 1e-3


@quickly
@given(doodles, sizes, widths)
def test_a_picture_has_a_finite_gradient_and_does_not_depend_on_its_batch(doodle, size, width):
    alone = rasterise(doodle.requires_grad_(), size, width)
    assert torch.autograd.grad(alone.sum(), doodle)[0].isfinite().all()
    torch.testing.assert_close(rasterise(torch.stack([5 * doodle.flip(2), doodle]), size, width)[1], alone)


@quickly
@given(sizes.flatmap(lambda size: tensors(bool, (2, *size))), st.floats(1, 10))
def test_the_region_is_never_empty_and_keeps_enough_of_the_boxes(masks, activation):
    boxes, salient = masks
    region = object_region(boxes, salient, activation)
    assert region.mask.any()
    if boxes.any():
        assert not (region.mask & ~boxes).any() and not (boxes & salient & ~region.mask).any()
        assert activation * region.mask.sum() >= boxes.sum()
    for control in (random_control(region, torch.Generator()), background_control(region)):
        assert control.mask.sum() == region.mask.sum()


@quickly
@given(
    st.sampled_from([name for name in ATTACKS if name not in ("doodle", "guided", "object-simba")]),
    st.integers(1, 40),
    st.integers(1, 4),
    st.integers(1, 4),
    st.floats(0.9, 0.945),
)
def test_the_counted_queries_are_those_that_the_model_saw(name, budget, count, batch_size, threshold):
    model, attack = Watched(Spot(threshold)), attack_named(name, max_queries=budget, batch_size=batch_size, max_l2=1)
    details = [result.details for result in attack(model, bright_images(count, (12, 12)))]
    assert sum(each["queries"] + each["overhead_queries"] for each in details) == len(model.pictures)
    assert all(1 <= each["queries"] <= budget and each["l2"] <= 1 for each in details)


@quickly
@given(
    st.dictionaries(st.text(min_size=1, max_size=300), tensors("uint8", (2, 3, 5, 4)), min_size=1, max_size=4),
    st.floats(allow_nan=False, allow_infinity=False) | st.text() | st.none(),
    st.floats(0, 1),
)
def test_a_run_folder_gives_back_what_it_was_given_up_to_any_tear(pictures, note, share):
    results = [
        Result(id, 0, 1, True, "fooled", 0.9, 0.6, *(pair / 255), {"note": note}) for id, pair in pictures.items()
    ]
    with tempfile.TemporaryDirectory() as scratch:
        path = store(Path(scratch, "run"), results)
        whole = (path / RESULTS).read_bytes()
        (path / RESULTS).write_bytes(torn := whole[: round(share * len(whole))])
        kept = [json.loads(line)["id"] for line in whole.splitlines()[: torn.count(b"\n")]]
        assert RunFolder(path).done() == set(kept)

        run = Run.open(store(path, [result for result in results if result.id not in kept]).rename(f"{scratch}/moved"))
        assert (run.path / RESULTS).read_bytes() == whole
        for record in run.records:
            stored = [to_tensor(run.picture(record, kind)) for kind in ("clean", "adversarial")]
            assert torch.equal(torch.stack(stored), pictures[record["id"]] / 255) and record["note"] == note
