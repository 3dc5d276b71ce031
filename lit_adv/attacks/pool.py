"""Running a black-box search on many images, with a finished image's place going to the next."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.perturbation import constrain, to_8_bits
from lit_adv.attacks.screening import Case
from lit_adv.attacks.slots import Slots, keep_full
from lit_adv.regions.rule import Region
from lit_adv.seeding import generator_for

# A win by less could be undone by the last bits that differ between batch sizes and machines.
_SAFE_MARGIN = 1e-4


class Search(Protocol):
    """See `BlackBox`."""

    probes: ClassVar[int]
    soft_loss: ClassVar[bool]
    max_l2: float | None

    def begin(self, slots: Slots) -> None: ...
    def propose(self, slots: Slots) -> Tensor: ...
    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None: ...


@dataclass(frozen=True)
class Outcome:
    """`delta` is in whole levels, and within the region and the bound."""

    case: Case
    region: Region
    delta: Tensor
    queries: int
    stop_reason: str


class Pool:
    """Query counts are heavy-tailed, so a fixed batch would spend most of its time waiting for one image."""

    def __init__(self, search: Search, oracle: Oracle, goal: Goal, size: int, seed: int) -> None:
        self.search, self.oracle, self.goal, self.size, self.seed = search, oracle, goal, size, seed
        self._accounts = itertools.count()

    def run(self, jobs: Iterator[tuple[Case, Region]]) -> Iterator[list[Outcome]]:
        return keep_full(itertools.starmap(self._admit, jobs), self.size, self._until_one_finishes)

    def _until_one_finishes(self, slots: Slots) -> dict[int, Outcome]:
        finished = self._spent(slots, slots.exhausted.tolist())
        while not finished:
            deltas, winners = self.step(slots)
            choices, exhausted = torch.stack([winners, slots.exhausted]).tolist()  # The host waits for a GPU here.
            self.oracle.check()
            wins = self._confirm(slots, {row: deltas[row, n] for row, n in enumerate(choices) if n >= 0})
            finished = self._spent(slots, exhausted) | {row: (delta, "fooled") for row, delta in wins.items()}
        return {
            row: Outcome(slots.case[row], slots.region[row], delta, self.oracle.close(slots.account[row]), reason)
            for row, (delta, reason) in finished.items()
        }

    def _admit(self, case: Case, region: Region) -> Slots:
        image, mask, account = case.image[None], region.mask[None, None], next(self._accounts)
        label = torch.tensor([case.label], device=image.device)
        slots = Slots(
            case=[case],
            region=[region],
            account=[account],
            generator=[generator_for(self.seed, case.id, "search", device=image.device)],
            image=image,
            label=label,
            mask=mask,
            low=-image * mask,
            high=(1 - image) * mask,
            delta=torch.zeros_like(image),
            loss=self.goal.loss(case.logits[None], label, self.search.soft_loss),
            logits=case.logits[None],
            least_margin=image.new_full((1,), -_SAFE_MARGIN),
            exhausted=torch.zeros_like(label, dtype=torch.bool),
        )
        self.oracle.open(account)
        self.search.begin(slots)
        return slots

    def step(self, slots: Slots) -> tuple[Tensor, Tensor]:
        """Queries each row's proposals. Returns them, and each row's winning one or -1, without waiting for a GPU."""
        deltas = constrain(self.search.propose(slots), slots.low[:, None], slots.high[:, None], self.search.max_l2)
        logits = self.oracle.ask(slots.account, slots.image[:, None] + deltas)
        margins = self.goal.loss(logits, slots.label[:, None], soft=False)
        losses = self.goal.loss(logits, slots.label[:, None], soft=True) if self.search.soft_loss else margins

        # After a win that rounding undid, only a clearer one is worth another look.
        margin, best = margins.min(1)
        winners = torch.where(margin < slots.least_margin, best, -1)
        slots.least_margin = torch.minimum(margin, slots.least_margin)

        slots.logits = logits[:, -1]
        self.search.update(slots, deltas, losses)
        return deltas, winners

    def _confirm(self, slots: Slots, deltas: dict[int, Tensor]) -> dict[int, Tensor]:
        """Those of the rows' `deltas` that still win in 8 bits. That takes a query, unless one was so already."""
        rounded = {row: to_8_bits(delta, self.search.max_l2) for row, delta in deltas.items()}
        wins = [row for row in deltas if (rounded[row] - deltas[row]).abs().max() < 1e-6]
        if rows := [row for row in deltas if row not in wins and self.oracle.left(slots.account[row])]:
            pictures = slots.image[rows] + torch.stack([rounded[row] for row in rows])
            logits = self.oracle.ask([slots.account[row] for row in rows], pictures[:, None])[:, 0]
            wins += itertools.compress(
                rows, (self.goal.loss(logits, slots.label[rows], False) < -_SAFE_MARGIN).tolist()
            )
        return {row: rounded[row] for row in wins}

    def _spent(self, slots: Slots, exhausted: list[bool]) -> dict[int, tuple[Tensor, str]]:
        """The rows that cannot take another step."""
        spent = {}
        for row, account in enumerate(slots.account):
            if exhausted[row] or self.oracle.left(account) < self.search.probes:
                delta = constrain(slots.delta[row], slots.low[row], slots.high[row], self.search.max_l2)
                spent[row] = to_8_bits(delta, self.search.max_l2), "directions" if exhausted[row] else "budget"
        return spent
