"""The doodle paper's Algorithm 1, on many images at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lit_adv.attacks.doodling.outcome import Outcome
from lit_adv.attacks.doodling.settings import Settings
from lit_adv.attacks.goal import Goal, log_confidence
from lit_adv.attacks.screening import Case
from lit_adv.data.images import size_of
from lit_adv.errors import require_at_least
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits, logits_of
from lit_adv.seeding import generator_for
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.jitter import sample_jitter, transform
from lit_adv.strokes.raster import draw


@dataclass
class _Progress:
    """One image's, over its starts. `loss` is that of `doodle`, which is (L, N, 2)."""

    case: Case
    doodle: Tensor | None = None
    loss: float = math.inf
    validated_after: float | None = None
    starts: int = 0


class Algorithm1:
    """The arguments are `Doodle`'s, and their defaults are the paper's."""

    def __init__(
        self, attack: Settings, starts: int = 3, steps: int = 10_000, draws: int = 10, area_weight: float = 1.0
    ) -> None:
        require_at_least(1, starts=starts, steps=steps, draws=draws)
        require_at_least(0, area_weight=area_weight)
        self.attack, self.starts, self.area_weight = attack, starts, area_weight
        self.draws = draws if attack.jitter else 1  # Without jitter, all draws would be one picture.
        self.schedule = self._schedule(attack.max_passes, steps)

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
            V*, the first step that passed validation or 0, the doodle of least loss, and that loss.
        """
        size, steps, pen = size_of(images), len(jitters) - 1, self.attack.pen
        doodles = self.attack.hold(initial)  # 4
        optimiser = torch.optim.Adam([doodles], self.attack.lr)
        smallest, least_area = initial, images.new_full((len(images),), math.inf)  # 5
        strongest, least_loss, first = initial, least_area, torch.zeros_like(labels)

        for step, maps in enumerate(jitters):  # 6
            # One forward pass both validates the previous update and trains the next.
            with torch.set_grad_enabled(step < steps):
                jittered = transform(doodles[:, None], maps)  # 10, 18
                coverage = pen.rasterise(torch.cat([doodles[:, None], jittered], dim=1), size, pen.width)
                logits = logits_of(model, draw(images[:, None], coverage[:, 1:]))
                loss = log_confidence(logits, labels[:, None]).mean(1)  # 11, 12
                area = coverage[:, 0].mean((1, 2))

            with torch.no_grad():
                if step > 0:
                    keep = Goal().reached(logits, labels[:, None]).all(1) & (area <= least_area)  # 17–22
                    smallest = torch.where(keep.view(-1, 1, 1, 1), doodles, smallest)  # 24
                    least_area = torch.where(keep, area, least_area)  # 25
                    first = torch.where(keep & (first == 0), step, first)
                strongest = torch.where((loss < least_loss).view(-1, 1, 1, 1), doodles, strongest)
                least_loss = torch.fmin(loss, least_loss)

            if step < steps:
                loss = loss + self.area_weight * area * least_area.isfinite()  # 13, 14
                # A sum keeps each image's gradient independent of the size of the batch.
                doodles.grad = torch.autograd.grad(loss.sum(), doodles)[0].nan_to_num(0, 0, 0)
                optimiser.step()  # 15

        return smallest, first, strongest, least_loss  # 26

    def run(
        self, model: Classifier, fast: Classifier, cases: Iterator[Case], batch_size: int, seed: int
    ) -> Iterator[Outcome]:
        """`fast` is `model` in the search's precision."""

        def after_start(searches: Iterator[_Progress], start: int) -> Iterator[_Progress]:
            """Lets the solved through, and gathers the rest into full batches."""
            batch = []
            for search in searches:
                if search.validated_after:
                    yield search
                    continue
                batch.append(search)
                if len(batch) == batch_size:
                    yield from self._start(model, fast, batch, start, seed)
                    batch = []
            if batch:
                yield from self._start(model, fast, batch, start, seed)

        searches: Iterator[_Progress] = map(_Progress, cases)
        for start in range(len(self.schedule)):
            searches = after_start(searches, start)
        for search in searches:
            assert search.doodle is not None
            passes = sum(map(self._cost, self.schedule[: search.starts]))
            reason = "validated" if search.validated_after else "starts" if search.starts == self.starts else "budget"
            yield Outcome(search.case, Doodles.of(search.doodle), search.validated_after, passes, search.starts, reason)

    def _start(
        self, model: Classifier, fast: Classifier, batch: list[_Progress], start: int, seed: int
    ) -> list[_Progress]:
        attack, images = self.attack, torch.stack([search.case.image for search in batch])
        labels = torch.tensor([search.case.label for search in batch], device=images.device)
        size, count = size_of(images), (self.schedule[start] + 1) * self.draws
        generators = [generator_for(seed, search.case.id, "start", start) for search in batch]
        initial = torch.stack([torch.rand(attack.curves, attack.points, 2, generator=g) for g in generators])
        initial = (initial * torch.tensor(size[::-1])).to(images.device)
        maps = [sample_jitter(count, size, g, attack.jitter).view(-1, self.draws, 2, 3) for g in generators]
        jitters = torch.stack(maps, dim=1).to(images.device)

        smallest, first, strongest, losses = self.optimise(fast, images, labels, initial, jitters)

        # The smallest doodle can sit so near the boundary that it fails unjittered, in 8 bits and float32.
        pictures = attack.pen.draw(images, Doodles.of(smallest))
        holds = (first > 0) & Goal().reached(exact_logits(model, pictures), labels)
        for row, search in enumerate(batch):
            search.starts = start + 1
            if first[row]:
                search.validated_after = sum(map(self._cost, [*self.schedule[:start], int(first[row])]))
            if first[row] or search.doodle is None or losses[row] < search.loss:
                search.doodle, search.loss = (smallest if holds[row] else strongest)[row], float(losses[row])
        return batch

    def _cost(self, steps: int) -> float:
        """The passes in a start: its steps, the validation of the last one, and the float32 check."""
        return steps * self.draws + self.draws / 2 + 0.5

    def _schedule(self, max_passes: int | None, steps: int) -> list[int]:
        """The steps of each start that the budget pays for."""
        if max_passes is None:
            return [steps] * self.starts
        require_at_least(math.ceil(self._cost(1)), max_passes=max_passes)
        left = (max_passes - start * self._cost(steps) - self._cost(0) for start in range(self.starts))
        return [min(steps, int(passes // self.draws)) for passes in left if passes >= self.draws]
