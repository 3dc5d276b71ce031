"""Coarse maps of an image, on which a search notes where it expects the model to respond."""

import torch
from torch import Tensor


def nearness(places: Tensor, spread: float, cells: int) -> Tensor:
    """A Gaussian (..., cells) along a side of the map, around `places` (...). Both are in shares of the side."""
    middles = (torch.arange(cells, device=places.device) + 0.5) / cells
    return (-0.5 * ((places[..., None] - middles) / spread) ** 2).clamp(min=-30).exp()  # Subnormal numbers are slow.


def bump(centres: Tensor, spread: float, cells: int) -> Tensor:
    """The same on the whole map (rows, cells, cells), around `centres` (rows, 2), which are down and across."""
    down, across = nearness(centres, spread, cells).unbind(1)
    return down[:, :, None] * across[:, None]
