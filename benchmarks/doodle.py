"""The rasteriser against diffvg, and a step of Algorithm 1 against the plain recipe."""

import functools
import importlib.util
from collections.abc import Callable

import timm
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.inputs import LARGE_MODEL as MODEL
from benchmarks.inputs import SIZE, Inputs
from benchmarks.timing import DEVICE, seconds_in_turn
from lit_adv import Classifier, Doodle
from lit_adv.data.images import read_image
from lit_adv.data.selection import PHOTOS
from lit_adv.hardware import has_fast_bfloat16
from lit_adv.models.scoring import Precision, for_gradients
from lit_adv.strokes.diffvg import rasterise_with_diffvg
from lit_adv.strokes.jitter import sample_jitter
from lit_adv.strokes.raster import Rasteriser, rasterise

DRAWS, STEPS, ROUNDS = 10, 10, 3
HAS_DIFFVG = importlib.util.find_spec("pydiffvg") is not None


def time_rasterisers(curves: int, side: int, count: int = 2) -> None:
    doodles, weights = side * torch.rand(count, curves, 4, 2), torch.randn(side, side)

    def one_by_one(back_end: Rasteriser) -> None:
        for doodle in doodles:
            (back_end(doodle.clone().requires_grad_(), (side, side), 3) * weights).sum().backward()

    back_ends = {"ours": rasterise} | ({"diffvg": rasterise_with_diffvg} if HAS_DIFFVG else {})
    times = seconds_in_turn({name: functools.partial(one_by_one, f) for name, f in back_ends.items()}, ROUNDS)
    row = ", ".join(f"{name} {1000 * seconds / count:.2f} ms" for name, seconds in times.items())
    ratio = f": {times['diffvg'] / times['ours']:.0f}×" if HAS_DIFFVG else ""
    print(f"Rasteriser, {curves} curves at {side} px, forward and backward: {row}{ratio}")


def plain_recipe(image: Tensor, label: Tensor, initial: Tensor) -> Callable[[], None]:
    """diffvg, an affine warp of its picture, float32 and a separate validation pass.

    It is given every cheap saving: frozen weights, batched draws, and one rendering in a step.
    """
    model = timm.create_model(MODEL, pretrained=True).eval().requires_grad_(False).to(DEVICE)
    mean, std = (image.new_tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))

    def logits(ink: Tensor) -> Tensor:
        maps = (torch.eye(2, 3) + 0.04 * (2 * torch.rand(DRAWS, 2, 3) - 1)).to(DEVICE)
        grid = functional.affine_grid(maps, [DRAWS, 1, *SIZE], align_corners=False)
        warped = functional.grid_sample(ink.expand(DRAWS, 1, *SIZE), grid, align_corners=False)
        return model((image * (1 - warped) - mean) / std)

    def run() -> None:
        doodle = initial.clone().requires_grad_()
        optimiser = torch.optim.Adam([doodle], 1)
        ink = rasterise_with_diffvg(doodle, SIZE)
        for _ in range(STEPS):
            optimiser.zero_grad()
            (logits(ink).log_softmax(1)[:, label].mean() + ink.mean()).backward()
            optimiser.step()
            ink = rasterise_with_diffvg(doodle, SIZE)
            with torch.no_grad():
                bool((logits(ink).argmax(1) != label).all())

    return run


def time_steps() -> None:
    model = Classifier.load(MODEL).to(DEVICE).accelerated(SIZE)
    images = model.preprocessing(read_image(PHOTOS / "coffee.jpg"))[None].to(DEVICE)
    labels, initial = model(images).argmax(1), 224 * torch.rand(1, 3, 4, 2, device=DEVICE)
    jitters = sample_jitter((STEPS + 1) * DRAWS, SIZE, torch.Generator()).view(-1, 1, DRAWS, 2, 3).to(DEVICE)

    rivals = {"plain": plain_recipe(images[0], labels[0], initial[0])} if HAS_DIFFVG else {}
    precisions: tuple[Precision, ...] = ("bfloat16", "float32") if has_fast_bfloat16(DEVICE) else ("float32",)
    for precision in precisions:
        fast = for_gradients(model, SIZE, precision)
        rivals[precision] = functools.partial(
            Doodle(algorithm="paper", lr=1).paper.optimise, fast, images, labels, initial, jitters
        )
    step = {name: seconds / STEPS for name, seconds in seconds_in_turn(rivals, 1).items()}

    print(f"A step of Algorithm 1 ({MODEL}, B = {DRAWS}), in starts of {STEPS} steps with their last validation:")
    for name, seconds in step.items():
        ratio = f", {step['plain'] / seconds:.1f}× the plain recipe's rate" if HAS_DIFFVG else ""
        print(f"  {name}: {1000 * seconds:.0f} ms{ratio}", flush=True)


def against_diffvg(_: Inputs) -> None:
    torch.manual_seed(0)
    for shape in [(3, 224), (10, 512)]:
        time_rasterisers(*shape)
    time_steps()
