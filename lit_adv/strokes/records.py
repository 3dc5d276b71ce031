"""A doodle as the JSON fields of a result."""

from typing import Any

import torch

from lit_adv.strokes.colours import to_hex, to_rgb
from lit_adv.strokes.doodles import Doodles, Pen


def record_doodle(doodle: Doodles, width: float) -> dict[str, Any]:
    """The drawn curves of one `doodle`."""
    return {
        "control_points": doodle.control_points[doodle.drawn].tolist(),
        "colours": [to_hex(rgb) for rgb in doodle.colours[doodle.drawn].tolist()],
        "width": width,
    }


def read_doodle(record: dict[str, Any], device: torch.device | str = "cpu") -> tuple[Doodles, Pen]:
    """The doodle, and a pen that draws it."""
    colours = torch.tensor([to_rgb(colour) for colour in record["colours"]], device=device)
    doodle = Doodles.of(torch.tensor(record["control_points"], dtype=torch.float32, device=device), colours)
    return doodle, Pen(record["width"], many_colours=len(set(record["colours"])) > 1)
