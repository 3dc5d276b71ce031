"""The base of the attacks that see only a model's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from lit_adv.attacks.base import Attack
from lit_adv.attacks.distortion import distortion
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.pool import Outcome, Pool
from lit_adv.attacks.screening import Attempt, Attempts, Case
from lit_adv.attacks.slots import Slots
from lit_adv.errors import require_at_least, require_positive
from lit_adv.hardware import images_at_once
from lit_adv.models.classifier import Classifier
from lit_adv.regions.finder import DETR, DINO, RegionFinder

_CLOSING_CHECK = 1  # The base class's look at the saved picture: all that the target sees beside the queries.


@dataclass(eq=False, kw_only=True)
class BlackBox(Attack):
    """A subclass proposes perturbations and hears their losses. The pool queries, bounds and stops for it.

    Args:
        max_queries: The budget for an image, the clean picture included.
        max_l2: The bound on the perturbation of the saved picture, with pixels in [0, 1].
        target: The class to reach, by index or name. By default, any but the label.
        region: Where pixels may change: whole, boxes, saliency, object, the controls random and background, a
            mask file, or a folder of them.
        detector: Gives the boxes: a Hugging Face detector, yolov4, or a darknet .weights file.
        saliency: Gives the saliency: a Hugging Face DINOv2, hvpnet, or a file of HVPNet's weights.
        confidence: The score that a box must exceed (P_t).
        activation: The object is its boxes once they are more than this many times their salient part (ε).
        batch_size: Images searched at once. By default it suits the device.
    """

    probes: ClassVar[int] = 1  # Queries of an image in a step.
    soft_loss: ClassVar[bool] = True  # Log-odds, as opposed to the margin.

    max_queries: int = 10_000
    max_l2: float | None = 5.0
    target: int | str | None = None
    region: str = "whole"
    detector: str = DETR
    saliency: str = DINO
    confidence: float = 0.3
    activation: float = 3.0
    batch_size: int | None = None

    def __post_init__(self) -> None:
        super().__init__()
        require_at_least(1, max_queries=self.max_queries, batch_size=self.batch_size)
        require_positive(max_l2=self.max_l2)
        self.finder = RegionFinder(self.region, self.detector, self.saliency, self.confidence, self.activation)

    def prepare(self, model: Classifier, size: tuple[int, int]) -> dict[str, Any]:
        """Called before a run, with the target, which it must not ask anything. Returns fields for every result."""
        return {}

    def begin(self, slots: Slots) -> None:
        """Adds the search's own state to new `slots`."""

    def propose(self, slots: Slots) -> Tensor:
        """The perturbations (rows, probes, 3, H, W) to query next."""
        raise NotImplementedError

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        """Learns from `losses` (rows, probes). `deltas` are the proposals as bounded and shown."""
        raise NotImplementedError

    def inputs(self) -> dict[str, str]:
        return self.finder.identities()

    def search(self, model: Classifier, cases: Iterator[Case], size: tuple[int, int], seed: int) -> Attempts:
        shared = {"max_queries": self.max_queries, "target": self.goal(model).target} | self.prepare(model, size)
        rows = self.rows(images_at_once(model.device, size) // self.probes)
        pool = Pool(self, Oracle(model, self.max_queries), self.goal(model), rows, seed)
        for outcomes in pool.run(self.finder.attach(cases, seed)):
            yield [_attempt(outcome, shared) for outcome in outcomes]


def _attempt(outcome: Outcome, shared: dict[str, Any]) -> Attempt:
    case, region = outcome.case, outcome.region
    attacked = case.image + outcome.delta
    details = {
        "queries": outcome.queries,
        "overhead_queries": _CLOSING_CHECK,
        **distortion(case.image, attacked),
        "region_rule": region.rule,
        "region_area": float(region.mask.float().mean()),
        **shared,
    }
    return Attempt(case, attacked, outcome.stop_reason, details, mask=region.mask)
