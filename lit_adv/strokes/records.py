"""A doodle as the JSON fields of a result."""

from typing import Any

import torch
from PIL import ImageColor

from lit_adv.strokes.doodles import Doodles, Pen


def record_doodle(doodle: Doodles, width: float) -> dict[str, Any]:
    """The drawn curves of one `doodle`."""
    levels = (255 * doodle.colours[doodle.drawn]).round().long().tolist()
    return {
        "control_points": doodle.control_points[doodle.drawn].tolist(),
        "colours": [f"#{bytes(colour).hex()}" for colour in levels],
        "width": width,
    }


def read_doodle(record: dict[str, Any], device: torch.device | str = "cpu") -> tuple[Doodles, Pen]:
    """The doodle, and a pen that draws it."""
    colours = torch.tensor([ImageColor.getrgb(colour)[:3] for colour in record["colours"]], device=device) / 255
    doodle = Doodles.of(torch.tensor(record["control_points"], dtype=torch.float32, device=device), colours)
    return doodle, Pen(record["width"], many_colours=len(set(record["colours"])) > 1)
