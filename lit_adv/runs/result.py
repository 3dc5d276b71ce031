"""What an attack found for one image."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

MISCLASSIFIED, ALREADY_TARGET, EXAMPLE, UNREADABLE = "misclassified", "already_target", "example", "unreadable"


@dataclass(frozen=True)
class Unreadable:
    """In place of a result, for a file that does not decode."""

    id: str
    cause: str
    stop_reason: str = UNREADABLE


@dataclass
class Result:
    """
    Attributes:
        id: The image's path under the data root.
        label: The true class, or the clean prediction if none was given.
        prediction: The class that the model gives `adversarial`, in float32.
        success: Whether that meets the goal. Never so for an image that was not attacked.
        stop_reason: Why the search ended, or why there was none: "misclassified", "already_target" or "example".
        clean_confidence: The probability of the predicted class for `clean`.
        confidence: The same for `adversarial`.
        clean: The input (3, H, W) in [0, 1], on 8-bit levels. `Attack.run` leaves both pictures empty
            for an image that was not attacked.
        adversarial: The same, attacked.
        details: The attack's own fields, as JSON values.
        svg: The doodle, if it is one.
        mask: The region (H, W) that a black-box attack was confined to, as booleans.
        digest: Of the image's file, or else of its pixels.
    """

    id: str
    label: int
    prediction: int
    success: bool
    stop_reason: str
    clean_confidence: float
    confidence: float
    clean: Tensor = field(repr=False)
    adversarial: Tensor = field(repr=False)
    details: dict[str, Any] = field(default_factory=dict)
    svg: str | None = field(default=None, repr=False)
    mask: Tensor | None = field(default=None, repr=False)
    digest: str = ""

    @property
    def attacked(self) -> bool:
        return self.stop_reason not in (MISCLASSIFIED, ALREADY_TARGET, EXAMPLE)
