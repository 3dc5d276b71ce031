"""Small models whose answers are known, and data for them."""

import math
import pydoc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from lit_adv.attacks import ATTACKS

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared reference data is not beside the checkout")
SIDE = 32
CORNER = "tests.toys:corner"


class Spot(nn.Module):
    """Class 0 while the middle of the image is bright, and class 1 once enough ink has gone there."""

    def __init__(self, threshold=0.7):
        super().__init__()
        self.threshold = nn.Parameter(torch.tensor(threshold))
        self.images_seen = self.images_differentiated = 0

    def forward(self, images):
        self.images_seen += len(images)
        self.images_differentiated += len(images) * images.requires_grad
        y, x = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[2:])
        weights = (-(y[:, None] ** 2 + x**2) * 6).exp()
        brightness = (images.mean(1) * weights).sum((1, 2)) / weights.sum()
        return 10 * torch.stack([brightness - self.threshold, self.threshold - brightness], dim=1)


class Watched(nn.Module):
    """Keeps every picture that it is shown. It turns to NaN after `healthy` of them."""

    def __init__(self, model, healthy=math.inf):
        super().__init__()
        self.model, self.healthy, self.pictures, self.batches = model, healthy, [], []

    def forward(self, images):
        self.pictures += images.detach().clone()
        self.batches.append(len(images))
        return self.model(images) * (1 if len(self.pictures) <= self.healthy else math.nan)


def attack_named(name, **options):
    return pydoc.locate(ATTACKS[name])(**options)


def spot():
    return Spot(0.82)


def darkness(images, x, y):
    """Of each channel (count, 3) around a place, which is given in shares of the sides."""
    down, across = (torch.linspace(0, 1, side) for side in images.shape[2:])
    weights = (-((down[:, None] - y) ** 2 + (across - x) ** 2) * 60).exp()
    return 1 - (images * weights).sum((2, 3)) / weights.sum()


class Places(nn.Module):
    """Class 0, until the k-th of `places` is darker than its threshold. Then class k."""

    def __init__(self, *places):
        super().__init__()
        self.places = places

    def forward(self, images):
        rivals = [darkness(images, x, y).mean(1) - threshold for x, y, threshold in self.places]
        return 10 * torch.stack([0 * rivals[0], *rivals], dim=1)


def corner():
    model = nn.Sequential(nn.AvgPool2d(1), Places((0.2, 0.2, 0.16)))  # The pooling gives Grad-CAM a map.
    model.classes = ["plain", "=marked"]
    return model


class Box(nn.Module):
    """Stands in for a detector or a saliency model: a score of 0.9 in a box, which is in shares of the image."""

    def __init__(self, top, bottom, left, right):
        super().__init__()
        self.box, self.images_seen = (top, bottom, left, right), 0

    def forward(self, images):
        self.images_seen += len(images)
        (top, bottom, left, right), (height, width) = self.box, images.shape[2:]
        maps = torch.zeros_like(images[:, 0])
        maps[:, int(top * height) : int(bottom * height), int(left * width) : int(right * width)] = 0.9
        return maps


def bright_images(count, size=(SIDE, SIDE)):
    return 0.9 + 0.1 * torch.rand(count, 3, *size, generator=torch.Generator().manual_seed(0))


def save_image(path, colour=(240, 240, 240)):
    """A noisy picture of one colour, different for each file name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list("/".join(path.parts[-3:]).encode())).integers(-12, 12, (SIDE, SIDE, 3))
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(path)
    return path


def save_colour_classes(root, each=10):
    for name, colour in {"blue": (20, 20, 230), "green": (20, 230, 20), "red": (230, 20, 20)}.items():
        for number in range(each):
            save_image(root / name / f"{number}.png", colour)
    return root


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}
