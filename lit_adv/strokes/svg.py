"""Doodles as SVG."""

from collections.abc import Sequence

from torch import Tensor

from lit_adv.strokes.bezier import flatten

_COMMANDS = {2: "L", 3: "Q", 4: "C"}


def to_svg(control_points: Tensor, size: tuple[int, int], width: float, colours: Sequence[str] = ()) -> str:
    """One doodle (L, N, 2) on a transparent canvas, black or in `colours` (#rrggbb).

    SVG stops at cubics: higher curves become polylines.
    """
    command = _COMMANDS.get(control_points.shape[1])
    curves = control_points if command else flatten(control_points)
    paths = ""
    for curve, colour in zip(curves.tolist(), colours or ["#000000"] * len(curves), strict=True):
        first, *rest = (f"{x:.3f},{y:.3f}" for x, y in curve)
        paths += f'  <path d="M {first} {command or "L"} {" ".join(rest)}" stroke="{colour}"/>\n'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[1]}" height="{size[0]}" '
        f'viewBox="0 0 {size[1]} {size[0]}" fill="none" stroke-width="{width:g}" '
        f'stroke-linecap="round" stroke-linejoin="round">\n{paths}</svg>\n'
    )
