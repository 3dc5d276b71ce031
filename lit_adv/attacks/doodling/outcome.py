"""What a doodle search gives back."""

from dataclasses import dataclass

from lit_adv.attacks.screening import Case
from lit_adv.strokes.doodles import Doodles


@dataclass(frozen=True)
class Outcome:
    """The best `doodle` for `case`, and the passes after which one first passed the search's own test, if any did."""

    case: Case
    doodle: Doodles
    validated_after: float | None
    passes: float
    starts: int
    stop_reason: str
    queries: int | None = None  # Of a black-box search, to the first model.
