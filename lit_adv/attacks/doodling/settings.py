"""What the searches take from the attack that runs them."""

from typing import Protocol

from torch import Tensor, nn

from lit_adv.strokes.doodles import Pen


class Settings(Protocol):
    """See `Doodle`."""

    curves: int
    points: int
    max_passes: int | None
    jitter: float
    lr: float
    ink_bound: float
    pen: Pen
    rgb: tuple[float, ...] | None
    given: Tensor | None

    def hold(self, control_points: Tensor) -> nn.Parameter: ...
