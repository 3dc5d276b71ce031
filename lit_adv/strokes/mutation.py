"""Random changes to one curve of a doodle."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lit_adv.hardware import constant
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.sampling import Uniform, normal, random_doodles
from lit_adv.strokes.shapes import continued, turned

STRENGTHEN, SHRINK, REFINE = range(3)
# The odds of each change, for each of those aims.
_ODDS = {
    "replace": (3.5, 1.0, 0.0),
    "copy": (1.2, 0.5, 0.0),
    "bend": (2.0, 0.5, 2.0),
    "move": (1.0, 1.5, 1.0),
    "trim": (0.7, 3.0, 0.5),
    "extend": (1.6, 0.4, 1.0),
    "drop": (0.0, 1.2, 0.0),
}
_RECOLOUR = 0.15  # The share of changes that also pick a new colour.


def mutate(doodles: Doodles, aim: Tensor, uniform: Uniform, changes: int, tries: int, size: tuple[int, int]) -> Doodles:
    """(rows, changes × tries) variants of `doodles` (rows,), each row towards its `aim`.

    The tries at a change come together, and share its kind, its curve and its amount.
    """

    def shared(*shape: int) -> Tensor:
        return uniform(changes, *shape).repeat_interleave(tries, dim=1)

    (rows, curves, points, _), count = doodles.control_points.shape, changes * tries
    odds = constant(tuple(_ODDS.values()), doodles.control_points).T.cumsum(1)[aim]
    change = torch.searchsorted(odds, shared() * odds[:, -1:])
    made = {name: change == index for index, name in enumerate(_ODDS)}

    # A change starts from a drawn curve. A new curve may take any place, and prefers an empty one.
    source = (shared(curves) + doodles.drawn[:, None]).argmax(-1)
    vacant = (shared(curves) + 0.5 * ~doodles.drawn[:, None]).argmax(-1)
    place = torch.where(made["replace"] | made["copy"], vacant, source)
    old = doodles[torch.arange(rows, device=source.device)[:, None], source]
    new = random_doodles(uniform, count, 1, points, size)[:, :, 0]

    curve = torch.where(uniform(count, 1, 1) < 0.5, old.control_points, old.control_points.flip(-2))
    amount = shared()
    step = (0.02 * min(size) * 5**amount)[..., None, None]
    shift = step * normal(uniform(count, 1, 2))
    outcomes = {
        "replace": new.control_points,
        "copy": curve + 1.5 * shift,
        "bend": curve + step * normal(uniform(count, points, 2)),
        "move": turned(curve, 0.03 * normal(uniform(count))) + 0.6 * shift,
        "trim": continued(curve, 0.92 - 0.45 * amount),
        "extend": continued(curve, 1.05 + 0.25 * amount),
        "drop": curve,
    }
    changed = Doodles(
        torch.stack([outcomes[name] for name in _ODDS], dim=2).take_along_dim(change[..., None, None, None], dim=2),
        torch.where((made["replace"] | (uniform(count) < _RECOLOUR))[..., None], new.colours, old.colours)[:, :, None],
        (~made["drop"] | (doodles.drawn.sum(1, keepdim=True) == 1))[..., None],
    )
    return changed.where(one_hot(place, curves).bool(), doodles[:, None])
