"""From boxes and saliency to a region. All masks are booleans (H, W)."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Region:
    """A `mask` that is never empty, and the `rule` or fallback that gave it."""

    mask: Tensor
    rule: str


def or_whole(mask: Tensor, rule: str, fallback: str) -> Region:
    return Region(mask, rule) if mask.any() else Region(~mask, f"whole ({fallback})")


def object_region(boxes: Tensor, salient: Tensor, activation: float) -> Region:
    """The paper's Algorithm 2. It leaves open an image without boxes, which gets its salient part."""
    if not boxes.any():
        return or_whole(salient, "saliency (no detection)", "no detection, nothing salient")
    both = boxes & salient
    if boxes.sum() > activation * both.sum():  # Equation 6, multiplied out so that it covers an empty intersection.
        return Region(boxes, "boxes (incomplete saliency)")
    return Region(both, "intersection")


def random_control(region: Region, generator: torch.Generator) -> Region:
    """The same shape at a random place, wrapped around the edges."""
    shifts = [int(torch.randint(side, (), generator=generator)) for side in region.mask.shape]
    return Region(region.mask.roll(shifts, (0, 1)), f"random, for {region.rule}")


def background_control(region: Region) -> Region:
    """As many pixels, as far from the object as can be. An object of over half the image leaves too few."""
    mask, area = region.mask, int(region.mask.sum())
    axes = (torch.linspace(0, 1, side, device=mask.device) for side in mask.shape)
    down, across = ((-20 * (axis[:, None] - axis) ** 2).softmax(1) for axis in axes)  # A wide Gaussian blur.
    nearness = mask + down @ mask.float() @ across.T
    farthest = nearness.flatten().argsort(stable=True)[:area]
    control = torch.zeros_like(mask).flatten().index_fill(0, farthest, True).view_as(mask)
    name = "overlapping background" if 2 * area > mask.numel() else "background"
    return Region(control, f"{name}, for {region.rule}")
