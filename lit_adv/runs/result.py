"""What an attack found for one image."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

MISCLASSIFIED = "misclassified"


@dataclass
class Result:
    """
    Attributes:
        id: The image's path under the data root.
        label: The true class, or the clean prediction if none was given.
        prediction: The class that the model gives `adversarial`, in float32.
        success: Whether that is not the label. Never so for an image that was misclassified to begin with.
        stop_reason: Why the search ended, or "misclassified" if there was none.
        clean_confidence: The probability of the predicted class for `clean`.
        confidence: The same for `adversarial`.
        clean: The input (3, H, W) in [0, 1], on 8-bit levels. `Attack.run` leaves both pictures empty
            for a misclassified image.
        adversarial: The same, attacked.
        details: The attack's own fields, as JSON values.
        svg: The doodle, if it is one.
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

    @property
    def attacked(self) -> bool:
        return self.stop_reason != MISCLASSIFIED
