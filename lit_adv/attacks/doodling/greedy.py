"""The default doodle search.

It has Algorithm 1's two phases: fool the model under jitter, then shed ink. Gradients only polish a curve where it
is, so each round first tries other curves with forward passes alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from lit_adv.attacks.doodling.critic import Critic
from lit_adv.attacks.doodling.outcome import Outcome
from lit_adv.attacks.doodling.promise import most_promising, worth_of_places
from lit_adv.attacks.doodling.rounds import FINAL_DRAWS, Round
from lit_adv.attacks.doodling.settings import Settings
from lit_adv.attacks.doodling.validation import Validator
from lit_adv.attacks.screening import Case
from lit_adv.attacks.slots import Slots, keep_full
from lit_adv.data.images import size_of
from lit_adv.seeding import generator_for
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.mutation import REFINE, SHRINK, STRENGTHEN, mutate
from lit_adv.strokes.sampling import random_doodles

_AIM = 2.0  # Standard deviations of the margin under jitter, by which its mean is to lie below 0.
_SURPLUS = 0.1  # The worth of margin beyond the aim, against that of margin short of it.
# What ink costs, in clean margins: all that is allowed in the first phase, and the best doodle's in the second.
_FIRST_PRICE, _SECOND_PRICE = 0.08, 0.5
_FIRST_INK, _GROWTH = 0.04, 1.2  # What the first phase allows, and its growth in a round, up to max_ink.
_SHRINK = 0.9  # In the second phase, a doodle has at most this share of the best one's ink.
_PROGRESS = 0.05  # Of the clean margin.
_PATIENCE = 5  # Rounds without progress, after which the first phase starts afresh and the second ends.
_WORTH_MENDING, _WORTH_A_START = 2, 6  # Rounds that the budget must have left, to mend a doodle or to start again.
_COOLING, _SECOND_PACE = 0.35, 0.5  # The learning rate at the end of a round, and in the second phase.
_COLOUR_LR = 0.1
_TRIES = 8  # Doodles that are made up for each one that the model sees.


@dataclass(frozen=True)
class Greedy:
    """All rows go through a round together, and a finished image's place goes to the next between rounds."""

    attack: Settings
    critic: Critic
    round: Round
    batch_size: int
    seed: int

    def run(self, cases: Iterator[Case]) -> Iterator[Outcome]:
        return chain.from_iterable(keep_full(map(self._admit, cases), self.batch_size, self._round))

    @torch.no_grad()
    def _round(self, slots: Slots) -> dict[int, Outcome]:
        self._survey(slots)
        for _ in range(self.round.choices):
            self._choose(slots)
        self._descend(slots)
        self._advance(slots, *self._validator.validate(slots))
        return self._finish(slots)

    def _finish(self, slots: Slots) -> dict[int, Outcome]:
        """Ends the starts that have converged or spent the budget."""
        converged, to_beat = slots.solved & ((slots.stale >= _PATIENCE) | self._refining), _SHRINK * slots.kept_ink
        ended = converged | (self._rounds_left(slots.passes) < 1)
        doubted, rounds_left = self._validator.doubts(slots, ended), self._rounds_left(slots.passes)
        mended = doubted & (rounds_left >= _WORTH_MENDING)
        self._validator.keep(slots, ended & ~mended, doubted)
        # Starts on one image end at very different inks, so they go on for as long as each beats the last.
        again = converged & (slots.kept_ink < to_beat) & (rounds_left >= _WORTH_A_START) & (not self._refining)
        slots.update(again, **self._unstarted(slots.passes))
        self._mend(slots, mended)
        finished = (ended & ~again & ~mended).nonzero().flatten().tolist()
        return {row: self._outcome(slots, row, bool(converged[row])) for row in finished}

    def _mend(self, slots: Slots, rows: Tensor) -> None:
        """Takes the best doodle of those `rows` back to the first phase, with more ink."""
        slots.doodle = slots.best.where(rows, slots.doodle)
        anew = {"fresh": torch.zeros_like(rows), "allowed_ink": self._grown(slots.least_ink)}
        slots.update(rows, **self._unstarted(slots.passes) | anew)

    def _grown(self, ink: Tensor) -> Tensor:
        return (_GROWTH * ink).clamp(max=self.attack.ink_bound)

    def _outcome(self, slots: Slots, row: int, converged: bool) -> Outcome:
        validated = bool(slots.kept_ink[row].isfinite())
        counts = float(slots.first_passes[row]) if validated else None, float(slots.passes[row]), int(slots.starts[row])
        doodle, reason = (slots.kept if validated else slots.best)[row], "converged" if converged else "budget"
        return Outcome(slots.case[row], doodle, *counts, reason, self.critic.close(slots.case[row]))

    def _rounds_left(self, passes: Tensor) -> Tensor:
        assert self.attack.max_passes is not None
        return (self.attack.max_passes - passes - self.round.closing) / self.round.cost

    @property
    def _validator(self) -> Validator:
        return Validator(self.critic, self.round)

    @property
    def _refining(self) -> bool:
        return self.attack.given is not None

    def _admit(self, case: Case) -> Slots:
        shown = case.examples or (case,)
        label, zero = torch.tensor([case.label], device=case.image.device), case.image.new_zeros(1)
        clean = self.critic.goal.loss(torch.stack([each.logits for each in shown]), label, soft=False)
        slots = Slots(
            case=[case],
            worth=[None],  # Of each place, once it is surveyed.
            generator=[generator_for(self.seed, case.id, "search", device=label.device)],
            image=torch.stack([each.image for each in shown])[None],
            label=label,
            clean=clean.nan_to_num(posinf=1).mean(0, keepdim=True),
            noise=zero,  # The margin's standard deviation under jitter.
            kept_ink=zero + math.inf,  # Of the best doodle of the finished starts.
            starts=zero,
            passes=zero,
            first_passes=zero,  # Until the first validation.
            **self._unstarted(zero),
        )
        given = self.attack.given
        slots.doodle = self._random(slots, 1)[:, 0] if given is None else Doodles.of(given[None].to(zero))
        slots.best = slots.spare = slots.kept = slots.doodle  # The spare is the validated doodle before the best.
        self.critic.open(case)
        return slots

    def _unstarted(self, like: Tensor) -> dict[str, Tensor]:
        zero, bound = torch.zeros_like(like), self.attack.ink_bound
        # A small budget starts with more ink, so that its last round can have all.
        first_ink = (bound * _GROWTH ** (1 - self._rounds_left(zero).floor())).clamp(min=_FIRST_INK).clamp(max=bound)
        return {
            "solved": zero.bool(),  # Whether the row is in the second phase.
            "fresh": ~zero.bool(),  # Whether it needs a new start.
            "allowed_ink": zero + bound if self._refining else first_ink,
            "least_ink": zero + math.inf,
            "least_loss": zero + math.inf,
            "loss_to_beat": zero + math.inf,
            "stale": zero,
        }

    def _survey(self, slots: Slots) -> None:
        """Finds where ink promises most, for all new rows at once."""
        if rows := [row for row, worth in enumerate(slots.worth) if worth is None]:
            new = slots.take(rows)
            gradient = self.critic.clean_gradient(new) if self.round.steps else None
            slots.put(rows, passes=new.passes)
            for row, worth in zip(rows, worth_of_places(new.image, self.attack.rgb, gradient), strict=True):
                slots.worth[row] = worth

    def _candidates(self, slots: Slots) -> Doodles:
        """(rows, candidates): new starts, or else the current doodle, the best, and changes to one curve."""
        count, size = self.round.candidates, size_of(slots.image)
        aim = torch.where(slots.solved, SHRINK, REFINE if self._refining else STRENGTHEN)
        kept = Doodles.cat([slots.doodle[:, None], slots.best.where(slots.solved, slots.doodle)[:, None]], 1)
        changed = mutate(slots.doodle, aim, slots.rand, count - 2, _TRIES, size)
        going_on = Doodles.cat([kept.map(lambda each: each.repeat_interleave(_TRIES, dim=1)), changed], 1)
        tries = self._allowed(slots, self._random(slots, count * _TRIES).where(slots.fresh, going_on))
        return most_promising(tries.map(lambda each: each.unflatten(1, (count, -1))), torch.stack(slots.worth), size)

    def _choose(self, slots: Slots) -> None:
        """Screens the candidates with one draw. The best few get more."""
        slots.fresh = slots.fresh & (not self._refining)
        candidates, rows = self._candidates(slots), torch.arange(len(slots), device=slots.label.device)
        losses = self._loss(slots, candidates, draws=1)
        rivals = losses[:, 1:].topk(self.round.finalists - 1, largest=False).indices + 1
        finalists = torch.cat([torch.zeros_like(rivals[:, :1]), rivals], dim=1)  # The current doodle is always one.
        final = self._loss(slots, candidates[rows[:, None], finalists], FINAL_DRAWS)
        winner = (losses.gather(1, finalists) + FINAL_DRAWS * final).argmin(1)
        slots.doodle = candidates[rows, finalists[rows, winner]]
        slots.starts, slots.fresh = slots.starts + slots.fresh, torch.zeros_like(slots.fresh)

    def _descend(self, slots: Slots) -> None:
        """Adam, with one draw a step. It starts anew in each round, as the curves may be others."""
        points, colours = self.attack.hold(slots.doodle.control_points), slots.doodle.colours.clone().requires_grad_()
        optimiser = torch.optim.Adam([{"params": [points]}, {"params": [colours]}], betas=(0.8, 0.99))
        pace = torch.where(slots.solved, _SECOND_PACE, 1.0).view(-1, 1, 1, 1)
        for step in range(self.round.steps):
            with torch.enable_grad():
                loss = self._loss(slots, Doodles(points, colours, slots.doodle.drawn)[:, None], draws=1)
                gradients = torch.autograd.grad(loss.sum(), [points, colours])
            points.grad, colours.grad = (gradient.nan_to_num(0, 0, 0) for gradient in gradients)
            for group, lr in zip(optimiser.param_groups, (self.attack.lr, _COLOUR_LR), strict=True):
                group["lr"] = lr * _COOLING ** (step / self.round.steps)
            optimiser.step()
            moved = Doodles(slots.doodle.control_points.lerp(points, pace), colours, slots.doodle.drawn)
            slots.doodle = self._allowed(slots, moved)
            points.copy_(slots.doodle.control_points)
            colours.copy_(slots.doodle.colours)

    def _advance(self, slots: Slots, loss: Tensor, passed: Tensor) -> None:
        """Notes the best doodle of the start, and sets the next round's phase and ink."""
        ink = self.critic.pen.ink(slots.doodle, size_of(slots.image))
        smaller = passed & (ink < slots.least_ink)
        slots.spare = slots.best.where(slots.solved, slots.doodle).where(smaller, slots.spare)
        slots.best = slots.doodle.where(smaller | (~slots.solved & (loss <= slots.least_loss)), slots.best)
        slots.least_ink, slots.least_loss = torch.where(smaller, ink, slots.least_ink), loss.fmin(slots.least_loss)
        slots.first_passes = torch.where(slots.solved | slots.kept_ink.isfinite(), slots.first_passes, slots.passes)
        slots.solved = slots.solved | passed
        slots.allowed_ink = torch.where(slots.solved, _SHRINK * slots.least_ink, self._grown(slots.allowed_ink))

        progress = smaller | (~slots.solved & (loss < slots.loss_to_beat))
        slots.stale = torch.where(progress, 0, slots.stale + 1)
        slots.loss_to_beat = torch.where(progress, loss - _PROGRESS * slots.clean, slots.loss_to_beat)
        slots.fresh = ~slots.solved & (slots.stale >= _PATIENCE) & (slots.loss_to_beat > 0)
        slots.loss_to_beat = slots.loss_to_beat.masked_fill(slots.fresh, math.inf)

    def _loss(self, slots: Slots, doodles: Doodles, draws: int) -> Tensor:
        """(rows, k): the share of the way that is left to a safe margin, plus the price of the ink."""
        safety = (_AIM * slots.noise).view(-1, 1, 1)
        left = leaky_relu(self.critic.margins(slots, doodles, draws) + safety, _SURPLUS)
        price = torch.where(slots.solved, _SECOND_PRICE / slots.least_ink, _FIRST_PRICE / slots.allowed_ink)
        ink = self.critic.pen.ink(doodles, size_of(slots.image))
        return (left / (slots.clean.view(-1, 1, 1) + safety + 1e-6)).mean(2) + price[:, None] * ink

    def _random(self, slots: Slots, count: int) -> Doodles:
        return random_doodles(slots.rand, count, self.attack.curves, self.attack.points, size_of(slots.image))

    def _allowed(self, slots: Slots, doodles: Doodles) -> Doodles:
        """`doodles` (rows, ...) in the pen's colour, on the canvas, and within the ink."""
        bound = slots.allowed_ink.view(-1, *[1] * (doodles.drawn.ndim - 2))
        return self.critic.pen.within(doodles.coloured(self.attack.rgb), size_of(slots.image), bound)
