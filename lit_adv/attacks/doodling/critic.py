"""Scoring doodles for the default search. All that its variants change about the question is here."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.screening import Case
from lit_adv.attacks.slots import Slots
from lit_adv.data.images import quantise, size_of
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits, logits_of
from lit_adv.strokes.doodles import Doodles, Pen
from lit_adv.strokes.jitter import jitter_from


@dataclass(frozen=True)
class Critic:
    """Gives margins, which are negative where a picture fools every model, and charges them to `slots.passes`.

    Args:
        models: In float32.
        fast: The same in the search's precision.
        oracles: For a black-box search, in place of `fast`. Then all pictures go through them, in 8 bits.
        goal: What fooling them means.
        pen: Draws the doodles.
        jitter: Its strength.
        at_once: The most pictures in a call to a model.
    """

    models: list[Classifier]
    fast: list[Classifier]
    oracles: list[Oracle]
    goal: Goal
    pen: Pen
    jitter: float
    at_once: int

    def open(self, case: Case) -> None:
        for oracle in self.oracles:
            oracle.open(id(case))

    def close(self, case: Case) -> int | None:
        """The queries to the first model, in a black-box search."""
        queries = [oracle.close(id(case)) for oracle in self.oracles]
        return queries[0] if queries else None

    def margins(self, slots: Slots, doodles: Doodles, draws: int) -> Tensor:
        """(rows, k, draws) for `doodles` (rows, k). A draw is a jitter and one of the row's images.

        A row's k doodles share their draws, so the luck of those cancels when they are compared.
        """
        maps, images = jitter_from(slots.rand(1, draws, 4), size_of(slots.image), self.jitter), slots.image.shape[1]
        in_turn = ((slots.rand(1, 1) * images).long() + torch.arange(draws, device=maps.device)) % images
        return self._margins(slots, doodles[:, :, None].jittered(maps), in_turn, exact=False)

    def exact_margins(self, slots: Slots, doodles: Doodles) -> Tensor:
        """(rows,) for `doodles` (rows,) as they would be saved, on each row's first image."""
        first = torch.zeros_like(slots.label).view(-1, 1, 1)
        return self._margins(slots, doodles[:, None, None], first, exact=True)[:, 0, 0]

    @torch.enable_grad()
    def clean_gradient(self, slots: Slots) -> Tensor:
        """The margin's, by `slots.image`, with nothing drawn. It takes one of each row's images."""
        blank = replace(slots.doodle, drawn=torch.zeros_like(slots.doodle.drawn))
        images, slots.image = slots.image, slots.image.detach().requires_grad_()
        [gradient] = torch.autograd.grad(self.margins(slots, blank[:, None], draws=1).sum(), slots.image)
        slots.image = images
        return gradient

    def _margins(self, slots: Slots, doodles: Doodles, image_index: Tensor, exact: bool) -> Tensor:
        shape = doodles.control_points.shape[:3]
        flat = doodles.map(lambda tensor: tensor.expand(*shape, *tensor.shape[3:]).flatten(0, 2))
        rows = torch.arange(len(slots), device=image_index.device).repeat_interleave(shape[1] * shape[2])
        image_index = image_index.expand(shape).flatten()
        margins = []
        for first in range(0, len(rows), self.at_once):
            part = slice(first, first + self.at_once)
            pictures = self.pen.draw(slots.image[rows[part], image_index[part]], flat[part])
            each = self._logits(slots, rows[part], pictures, exact)
            worst = torch.stack([self.goal.loss(logits, slots.label[rows[part]], soft=False) for logits in each])
            margins.append(worst.amax(0))
        cost = 1 if margins[0].requires_grad else 0.5
        slots.passes = slots.passes + cost * len(self.models) * shape[1] * shape[2]
        return torch.cat(margins).view(shape)

    def _logits(self, slots: Slots, rows: Tensor, pictures: Tensor, exact: bool) -> list[Tensor]:
        if self.oracles:
            accounts = [id(slots.case[row]) for row in rows.tolist()]
            answers = [oracle.ask(accounts, quantise(pictures)[:, None])[:, 0] for oracle in self.oracles]
            for oracle in self.oracles:
                oracle.check()
            return answers
        if exact:
            return [exact_logits(model, pictures) for model in self.models]
        return [logits_of(model, pictures) for model in self.fast]
