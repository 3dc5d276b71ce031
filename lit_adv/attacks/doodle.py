"""Adversarial Doodles: Bézier strokes that fool a model even when they are drawn a little off."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lit_adv.attacks.base import Attack
from lit_adv.attacks.doodling.critic import Critic
from lit_adv.attacks.doodling.greedy import Greedy
from lit_adv.attacks.doodling.measures import measure_chance, measure_robustness
from lit_adv.attacks.doodling.outcome import Outcome
from lit_adv.attacks.doodling.paper import Algorithm1
from lit_adv.attacks.doodling.rounds import plan_round
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.screening import Attempt, Attempts, Case
from lit_adv.data.images import size_of
from lit_adv.errors import UserError, require_at_least, require_positive
from lit_adv.hardware import images_at_once
from lit_adv.models.aligned import Aligned
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import Precision, for_gradients
from lit_adv.runs.measures import DRAWS
from lit_adv.strokes.colours import to_rgb
from lit_adv.strokes.diffvg import load_diffvg, rasterise_with_diffvg
from lit_adv.strokes.doodles import Pen
from lit_adv.strokes.raster import rasterise
from lit_adv.strokes.records import read_doodle, record_doodle
from lit_adv.strokes.svg import to_svg

_OWN_OPTIONS = {
    "greedy": ("max_ink", "colour", "target", "also", "class_images", "gradients"),
    "paper": ("starts", "steps", "draws", "area_weight"),
}
_MAX_INK = 0.1
_CLOSING_QUERIES = 1 + DRAWS  # The check of the saved picture, and the draws that measure its robustness.


@dataclass(eq=False, kw_only=True)
class Doodle(Attack):
    """Looks for the strokes of least ink that fool a model under random misalignment.

    Args:
        algorithm: Our search, or the paper's Algorithm 1.
        curves: The most Bézier curves in a doodle (L).
        points: Control points in a curve (N).
        width: The line's thickness in pixels.
        max_passes: The budget for an image. A pass is one picture forward and backward through a classifier, and
            forward alone is half.
        jitter: The strength of the jitter in the search. 1 is the reference, and 0 switches it off.
        lr: Adam's learning rate, in pixels.
        max_ink: greedy: the greatest share of the image that a doodle may cover. By default 0.1.
        colour: greedy: the pen's, as a name or as #rrggbb. any lets the search pick one for each curve.
        target: greedy: the class to reach, by index or name. By default, any but the label.
        also: greedy: further models that the same doodle must fool, named as for --model.
        class_images: greedy: make one doodle for each class, on this many of its images, and score it on the rest.
        gradients: greedy: false makes it a black-box attack, which sees only the scores of 8-bit pictures. It
            takes up to 2 × max_passes queries, and 101 more to measure its result.
        starts: paper: the most random starts. By default 3.
        steps: paper: steps in a start (N_itr). By default 10,000.
        draws: paper: jittered copies in a step (B). By default 10.
        area_weight: paper: the weight of the ink, from the first success on (α). By default 1.
        rasteriser: Ours, or the paper's, which must be installed.
        precision: The classifier's during the search. auto is bfloat16 where the hardware has it, except for
            a user's own module. Success and robustness are always measured in float32.
        batch_size: Images searched at once. By default it suits the device.
    """

    algorithm: Literal["greedy", "paper"] = "greedy"
    curves: int = 3
    points: int = 4
    width: float = 3.0
    max_passes: int | None = 400
    jitter: float = 1.0
    lr: float = 2.5
    max_ink: float | None = None
    colour: str = "black"
    target: int | str | None = None
    also: list[str] | None = None
    class_images: int = 0
    gradients: bool = True
    starts: int | None = None
    steps: int | None = None
    draws: int | None = None
    area_weight: float | None = None
    rasteriser: Literal["torch", "diffvg"] = "torch"
    precision: Precision = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        super().__init__()
        require_at_least(1, curves=self.curves, batch_size=self.batch_size)
        require_at_least(2, points=self.points)
        require_at_least(0, jitter=self.jitter, class_images=self.class_images)
        require_positive(width=self.width, lr=self.lr)
        self.ink_bound = _MAX_INK if self.max_ink is None else self.max_ink
        if not 0 < self.ink_bound <= 1:
            raise UserError(f"max_ink is {self.max_ink}, but is a share of the image: 0.02 is 2%.")
        self.also = [self.also] if isinstance(self.also, str) else self.also
        self.rgb = _rgb(self.colour)
        if self.rasteriser == "diffvg":
            load_diffvg()
        self.pen = Pen(
            self.width, self.rgb is None, rasterise_with_diffvg if self.rasteriser == "diffvg" else rasterise
        )
        # V, for each image of the batch being searched: (images, L, N, 2), as (x, y) in pixels.
        self.control_points = nn.Parameter(torch.empty(0, self.curves, self.points, 2))
        self._ddp_params_and_buffers_to_ignore = ["control_points"]  # Each process has its own images.

        self.given: Tensor | None = None

        options = self._own_options()
        if self.algorithm == "paper":
            self.paper = Algorithm1(self, **options)
        elif self.max_passes is None:
            raise UserError("Without max_passes, the search would never give up on an image.\nSet one.")
        else:
            self.round = plan_round(self.max_passes, self.gradients, 1 + len(self.also or ()), self.class_images)

    @classmethod
    def refining(cls, control_points: Tensor, **options: Any) -> "Doodle":
        """Starts from these curves (L, N, 2), only bends and moves them, and stops at the first robust doodle."""
        attack = cls(curves=len(control_points), points=control_points.shape[1], **options)
        attack.given = control_points
        return attack

    def hold(self, control_points: Tensor) -> nn.Parameter:
        """Makes a copy of `control_points` the module's parameter."""
        self.control_points = nn.Parameter(control_points.clone())
        return self.control_points

    def inputs(self) -> dict[str, Any]:
        also = ", ".join(self.load(name).identity() for name in self.also or ())
        return {"also": also or None, "max_ink": self.ink_bound if self.algorithm == "greedy" else None}

    def others(self, model: Classifier, size: tuple[int, int]) -> list[Classifier]:
        return [Aligned(self.load(name).to(model.device), model.classes).accelerated(size) for name in self.also or ()]

    def search(self, model: Classifier, cases: Iterator[Case], size: tuple[int, int], seed: int) -> Attempts:
        models = [model, *self.others(model, size)]
        for outcome in self.find(models, cases, size, seed):
            yield [self._finish(models, outcome, seed)]  # Beside its robustness, one more picture is nothing.

    def find(
        self, models: list[Classifier], cases: Iterator[Case], size: tuple[int, int], seed: int
    ) -> Iterator[Outcome]:
        """The search alone, without the measures of what it finds."""
        fast = [for_gradients(each, size, self.precision) for each in models if self.gradients]
        at_once = images_at_once(models[0].device, size, (fast or models)[0].dtype)
        if self.algorithm == "paper":
            return self.paper.run(models[0], fast[0], cases, self.rows(at_once // self.paper.draws), seed)
        if self.pen.dot > self.ink_bound * size[0] * size[1]:
            raise UserError(f"One dot of width {self.width} is more ink than max_ink.\nRaise that, or thin the pen.")
        assert self.max_passes is not None
        oracles = [Oracle(each, 1 + 2 * self.max_passes // len(models)) for each in models if not self.gradients]
        critic = Critic(models, fast, oracles, self.goal(models[0]), self.pen, self.jitter, at_once)
        greedy = Greedy(self, critic, self.round, self.rows(at_once // len(models)), seed)
        return _by_class(greedy.run, cases) if self.class_images else greedy.run(cases)

    def _finish(self, models: list[Classifier], outcome: Outcome, seed: int) -> Attempt:
        case, goal, size = outcome.case, self.goal(models[0]), size_of(outcome.case.image)
        details = record_doodle(outcome.doodle, self.width)
        doodle, _ = read_doodle(details, case.image.device)  # What is measured is what is recorded.
        details |= {
            "area": float(self.pen.coverage(doodle, size).mean()),
            "robustness": measure_robustness(models, goal, case, doodle, self.pen, seed),
            "validated": outcome.validated_after is not None,
            "validated_after": outcome.validated_after,
            "passes": outcome.passes,
            "starts": outcome.starts,
            "target": goal.target,
        }
        if self.class_images:
            details["chance"] = measure_chance(models, goal, case, doodle, self.pen, seed)
        elif outcome.queries is not None:
            details |= {"queries": outcome.queries, "overhead_queries": _CLOSING_QUERIES}
        svg = to_svg(doodle.control_points, size, self.width, details["colours"])
        return Attempt(case, self.pen.draw(case.image, doodle), outcome.stop_reason, details, svg)

    def _own_options(self) -> dict[str, Any]:
        """Those that are set, of the chosen algorithm. One of the other's would have no effect, so it is refused."""
        if self.algorithm not in _OWN_OPTIONS:
            raise UserError(f"algorithm is {self.algorithm}, but must be {' or '.join(_OWN_OPTIONS)}.")
        options = {}
        for algorithm, names in _OWN_OPTIONS.items():
            for name in (name for name in names if getattr(self, name) != getattr(Doodle, name)):
                if algorithm != self.algorithm:
                    raise UserError(f"{name} is an option of algorithm {algorithm}.\nChoose that, or leave it out.")
                options[name] = getattr(self, name)
        return options


def _by_class(search: Callable[[Iterator[Case]], Iterator[Outcome]], cases: Iterator[Case]) -> Iterator[Outcome]:
    """Gives each case its class's doodle, which depends on the class's examples alone."""
    found: dict[int, Outcome] = {}
    for case in cases:
        if case.label not in found:
            [found[case.label]] = search(iter([replace(case.examples[0], examples=case.examples)]))
        yield replace(found[case.label], case=case)


def _rgb(colour: str) -> tuple[float, ...] | None:
    try:
        return None if colour == "any" else to_rgb(colour)
    except ValueError as error:
        raise UserError(
            f"There is no colour {colour}.\nGive a name such as red, a code as '#rrggbb', or any."
        ) from error
