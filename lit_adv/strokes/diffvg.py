"""diffvg (Li et al., 2020), the paper's rasteriser, as an optional back end."""

from types import ModuleType

import torch
from torch import Tensor

from lit_adv.errors import UserError, gist
from lit_adv.strokes.bezier import flatten

_SAMPLES = 2  # Along each side of a pixel, as in diffvg's own examples.


def load_diffvg() -> ModuleType:
    try:
        import pydiffvg
    except ImportError as error:
        raise UserError(
            f"The diffvg back end cannot be imported: {gist(error)}.\n"
            "Build it from https://github.com/BachiLi/diffvg, or use the default rasteriser, torch."
        ) from error
    return pydiffvg


def rasterise_with_diffvg(control_points: Tensor, size: tuple[int, int], width: float = 3.0) -> Tensor:
    """As `lit_adv.strokes.raster.rasterise`, a doodle at a time."""
    doodles = control_points.float().reshape(-1, *control_points.shape[-3:]).cpu()
    coverage = torch.stack([_render(curves, size, width) for curves in doodles])
    return coverage.view(*control_points.shape[:-3], *size).to(control_points.device)


def _render(curves: Tensor, size: tuple[int, int], width: float) -> Tensor:
    pydiffvg = load_diffvg()
    if 2 <= curves.shape[1] <= 4:
        inner_points = torch.tensor([curves.shape[1] - 2])
    else:  # diffvg stops at cubics.
        curves = flatten(curves)
        inner_points = torch.zeros(curves.shape[1] - 1, dtype=torch.int64)
    half_width = torch.tensor(width / 2)  # diffvg's stroke_width is measured from the middle of the line.
    paths = [pydiffvg.Path(inner_points, curve.contiguous(), False, half_width) for curve in curves]
    black = torch.tensor([0.0, 0.0, 0.0, 1.0])
    groups = [pydiffvg.ShapeGroup(torch.tensor([n]), None, stroke_color=black) for n in range(len(paths))]
    scene = pydiffvg.RenderFunction.serialize_scene(size[1], size[0], paths, groups)
    return pydiffvg.RenderFunction.apply(size[1], size[0], _SAMPLES, _SAMPLES, 0, None, *scene)[..., 3]
