"""What a doodle search gives back."""

from dataclasses import dataclass

from lit_adv.attacks.base import Case
from lit_adv.strokes.doodles import Doodles


@dataclass(frozen=True)
class Outcome:
    """The best `doodle` for `case`, which is `validated` if it passed the search's own test under jitter."""

    case: Case
    doodle: Doodles
    validated: bool
    passes: float
    starts: int
    stop_reason: str
    queries: int | None = None  # Of a black-box search, to the first model.
