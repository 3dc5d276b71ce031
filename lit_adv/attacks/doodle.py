"""Adversarial Doodles: Bézier strokes that fool a model even when they are drawn a little off."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from lit_adv.attacks.base import Attack, Attempt, Case
from lit_adv.attacks.goal import Goal, log_confidence
from lit_adv.attacks.robustness import measure_robustness
from lit_adv.attacks.scoring import Precision, exact_logits, for_gradients, logits_of
from lit_adv.data.images import size_of
from lit_adv.errors import UserError, require_at_least, require_positive
from lit_adv.hardware import images_at_once
from lit_adv.models.classifier import Classifier
from lit_adv.seeding import generator_for
from lit_adv.strokes.diffvg import load_diffvg, rasterise_with_diffvg
from lit_adv.strokes.jitter import sample_jitter, transform
from lit_adv.strokes.raster import Rasteriser, draw, rasterise
from lit_adv.strokes.svg import to_svg

_SHORTEST_START = 50  # Steps. A small budget is better spent on fewer starts than on shorter ones.


@dataclass
class _Search:
    """One image's progress over its starts. `loss` is that of `doodle`, which is (L, N, 2)."""

    case: Case
    doodle: Tensor | None = None
    loss: float = math.inf
    validated: bool = False
    starts: int = 0


class Doodle(Attack):
    """The paper's Algorithm 1, on many images at once.

    Args:
        curves: Bézier curves in a doodle (L).
        points: Control points in a curve (N).
        width: The line's thickness in pixels.
        max_passes: The budget for an image, over all its starts. A pass is one picture forward and backward
            through the classifier, and forward alone is half.
        starts: How many random starts an image may get. It gets the next only if none has passed validation.
        steps: Steps in a start (N_itr). By default the starts share max_passes, with 50 or more each.
        draws: Jittered copies in a step (B). A doodle passes validation when all of them fool the model.
        jitter: The strength of the jitter in the search. 1 is the reference, and 0 switches it off.
        lr: Adam's learning rate, in pixels.
        area_weight: The weight of the ink in the loss, from the first success on (α).
        rasteriser: Ours, or the paper's, which must be installed.
        precision: The classifier's during the search. auto is bfloat16 where the hardware has it, except for
            a user's own module. Success and robustness are always measured in float32.
        batch_size: Images searched at once. By default it suits the device.
    """

    def __init__(
        self,
        curves: int = 3,
        points: int = 4,
        width: float = 3.0,
        max_passes: int | None = 1000,
        starts: int = 3,
        steps: int | None = None,
        draws: int = 4,
        jitter: float = 1.0,
        lr: float = 3.0,
        area_weight: float = 1.0,
        rasteriser: Literal["torch", "diffvg"] = "torch",
        precision: Precision = "auto",
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        require_at_least(1, curves=curves, starts=starts, steps=steps, draws=draws, batch_size=batch_size)
        require_at_least(2, points=points)
        require_at_least(0, jitter=jitter, area_weight=area_weight)
        require_positive(width=width, lr=lr)
        self.curves, self.points, self.width = curves, points, width
        self.jitter, self.lr, self.area_weight = jitter, lr, area_weight
        self.draws = draws if jitter else 1  # Without jitter, all draws would be one picture.
        self.search_precision, self.batch_size = precision, batch_size
        self.starts, self.schedule = starts, self._schedule(max_passes, starts, steps)
        self.rasterise: Rasteriser = rasterise
        if rasteriser == "diffvg":
            load_diffvg()
            self.rasterise = rasterise_with_diffvg
        # V, for each image of the batch being searched: (images, L, N, 2), as (x, y) in pixels.
        self.control_points = nn.Parameter(torch.empty(0, curves, points, 2))

    def optimise(
        self, model: Classifier, images: Tensor, labels: Tensor, initial: Tensor, jitters: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One start of Algorithm 1. The numbers in the comments are its lines.

        Args:
            model: f.
            images: X, (images, 3, H, W).
            labels: s, (images,).
            initial: V at first, (images, L, N, 2).
            jitters: The draws t, (steps + 1, images, B, 2, 3).

        Returns:
            V*, whether there is one, the doodle of least loss, and that loss.
        """
        size, steps = size_of(images), len(jitters) - 1
        doodles = self.control_points = nn.Parameter(initial.clone())  # 4
        optimiser = torch.optim.Adam([doodles], self.lr)
        smallest, least_area = initial, images.new_full((len(images),), math.inf)  # 5
        strongest, least_loss = initial, least_area

        for step, maps in enumerate(jitters):  # 6
            # One forward pass both validates the previous update and trains the next.
            with torch.set_grad_enabled(step < steps):
                jittered = transform(doodles[:, None], maps)  # 10, 18
                coverage = self.rasterise(torch.cat([doodles[:, None], jittered], dim=1), size, self.width)
                logits = logits_of(model, draw(images[:, None], coverage[:, 1:]))
                loss = log_confidence(logits, labels[:, None]).mean(1)  # 11, 12
                area = coverage[:, 0].mean((1, 2))

            with torch.no_grad():
                if step > 0:
                    keep = Goal().reached(logits, labels[:, None]).all(1) & (area <= least_area)  # 17–22
                    smallest = torch.where(keep.view(-1, 1, 1, 1), doodles, smallest)  # 24
                    least_area = torch.where(keep, area, least_area)  # 25
                strongest = torch.where((loss < least_loss).view(-1, 1, 1, 1), doodles, strongest)
                least_loss = torch.fmin(loss, least_loss)

            if step < steps:
                loss = loss + self.area_weight * area * least_area.isfinite()  # 13, 14
                # A sum keeps each image's gradient independent of the size of the batch.
                doodles.grad = torch.autograd.grad(loss.sum(), doodles)[0].nan_to_num(0, 0, 0)
                optimiser.step()  # 15

        return smallest, least_area.isfinite(), strongest, least_loss  # 26

    def search(self, model: Classifier, cases: Iterator[Case], seed: int) -> Iterator[Attempt]:
        if (first := next(cases, None)) is None:
            return
        size = size_of(first.image)
        fast = for_gradients(model, size, self.search_precision)
        batch_size = self.batch_size or max(1, images_at_once(model.device, size) // self.draws)

        def after_start(searches: Iterator[_Search], start: int) -> Iterator[_Search]:
            """Lets the solved through, and gathers the rest into full batches."""
            batch = []
            for search in searches:
                if search.validated:
                    yield search
                    continue
                batch.append(search)
                if len(batch) == batch_size:
                    yield from self._start(model, fast, batch, start, seed)
                    batch = []
            if batch:
                yield from self._start(model, fast, batch, start, seed)

        searches: Iterator[_Search] = map(_Search, itertools.chain([first], cases))
        for start in range(len(self.schedule)):
            searches = after_start(searches, start)
        for search in searches:
            yield self._finish(model, search, seed)

    def _start(self, model: Classifier, fast: Classifier, batch: list[_Search], start: int, seed: int) -> list[_Search]:
        images = torch.stack([search.case.image for search in batch])
        labels = torch.tensor([search.case.label for search in batch], device=images.device)
        size, count = size_of(images), (self.schedule[start] + 1) * self.draws
        generators = [generator_for(seed, search.case.id, "start", start) for search in batch]
        initial = torch.stack([torch.rand(self.curves, self.points, 2, generator=g) for g in generators])
        initial = (initial * torch.tensor(size[::-1])).to(images.device)
        maps = [sample_jitter(count, size, g, self.jitter).view(-1, self.draws, 2, 3) for g in generators]
        jitters = torch.stack(maps, dim=1).to(images.device)

        smallest, validated, strongest, losses = self.optimise(fast, images, labels, initial, jitters)

        # The smallest doodle can sit so near the boundary that it fails unjittered, in 8 bits and float32.
        pictures = draw(images, self.rasterise(smallest, size, self.width))
        holds = validated & Goal().reached(exact_logits(model, pictures), labels)
        for row, search in enumerate(batch):
            search.starts, search.validated = start + 1, bool(validated[row])
            if search.validated or search.doodle is None or losses[row] < search.loss:
                search.doodle, search.loss = (smallest if holds[row] else strongest)[row], float(losses[row])
        return batch

    def _finish(self, model: Classifier, search: _Search, seed: int) -> Attempt:
        case, doodle, size = search.case, search.doodle, size_of(search.case.image)
        assert doodle is not None
        coverage = self.rasterise(doodle, size, self.width)
        details = {
            "control_points": doodle.tolist(),
            "width": self.width,
            "area": float(coverage.mean()),
            "robustness": measure_robustness(model, case, doodle, self.width, seed),
            "validated": search.validated,
            "passes": sum(map(self._cost, self.schedule[: search.starts])),
            "starts": search.starts,
        }
        reason = "validated" if search.validated else "starts" if search.starts == self.starts else "budget"
        return Attempt(case, draw(case.image, coverage), reason, details, to_svg(doodle, size, self.width))

    def _cost(self, steps: int) -> float:
        """The passes in a start: its steps, the validation of the last one, and the float32 check."""
        return steps * self.draws + self.draws / 2 + 0.5

    def _schedule(self, max_passes: int | None, starts: int, steps: int | None) -> list[int]:
        """The steps of each start that the budget pays for."""
        if max_passes is None:
            if steps is None:
                raise UserError("The search would never end.\nSet max_passes, steps or both.")
            return [steps] * starts
        require_at_least(math.ceil(self._cost(1)), max_passes=max_passes)

        def affordable(passes: float) -> int:
            return int((passes - self._cost(0)) // self.draws)

        steps = steps or max(_SHORTEST_START, affordable(max_passes / starts))
        lengths = [min(steps, affordable(max_passes - start * self._cost(steps))) for start in range(starts)]
        return [length for length in lengths if length > 0]
