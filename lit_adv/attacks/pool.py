"""Running a black-box search on many images, with a finished image's place going to the next."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from lit_adv.attacks.base import Case
from lit_adv.attacks.goal import Goal
from lit_adv.attacks.oracle import Oracle
from lit_adv.attacks.perturbation import constrain, to_8_bits
from lit_adv.attacks.slots import Slots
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

    def run(self, jobs: Iterator[tuple[Case, Region]]) -> Iterator[Outcome]:
        parts: list[Slots] = []
        while parts := parts + [self._admit(*job) for job in itertools.islice(jobs, self.size - sum(map(len, parts)))]:
            slots = Slots.join(parts)
            finished = self._spent(slots)
            while not finished:
                fooled = self._step(slots)
                finished = self._spent(slots) | fooled
            for row, (delta, reason) in finished.items():
                queries = self.oracle.close(slots.account[row])
                yield Outcome(slots.case[row], slots.region[row], delta, queries, reason)
            going_on = [row for row in range(len(slots)) if row not in finished]
            parts = [slots.take(going_on)] if going_on else []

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

    def _step(self, slots: Slots) -> dict[int, tuple[Tensor, str]]:
        """Queries each row's proposals. Returns the rows that this has solved."""
        deltas = constrain(self.search.propose(slots), slots.low[:, None], slots.high[:, None], self.search.max_l2)
        logits = self.oracle.ask(slots.account, slots.image[:, None] + deltas)
        margins = self.goal.loss(logits, slots.label[:, None], soft=False)
        losses = self.goal.loss(logits, slots.label[:, None], soft=True) if self.search.soft_loss else margins

        # After a win that rounding undid, only a clearer one is worth another look.
        margin, best = margins.min(1)
        winners = (margin < slots.least_margin).nonzero().flatten().tolist()
        slots.least_margin = torch.minimum(margin, slots.least_margin)
        confirmed = {row: self._confirm(slots, row, deltas[row, best[row]]) for row in winners}

        slots.logits = logits[:, -1]
        self.search.update(slots, deltas, losses)
        return {row: (delta, "fooled") for row, delta in confirmed.items() if delta is not None}

    def _confirm(self, slots: Slots, row: int, delta: Tensor) -> Tensor | None:
        """`delta` in 8 bits, if it still wins like that. Finding out takes a query, unless it was so already."""
        rounded, account = to_8_bits(delta, self.search.max_l2), slots.account[row]
        if (rounded - delta).abs().max() < 1e-6:
            return rounded
        if self.oracle.left(account) == 0:
            return None
        logits = self.oracle.ask([account], (slots.image[row] + rounded)[None, None])[0, 0]
        return rounded if self.goal.loss(logits, slots.label[row], soft=False) < -_SAFE_MARGIN else None

    def _spent(self, slots: Slots) -> dict[int, tuple[Tensor, str]]:
        """The rows that cannot take another step."""
        spent = {}
        for row, (account, exhausted) in enumerate(zip(slots.account, slots.exhausted.tolist(), strict=True)):
            if exhausted or self.oracle.left(account) < self.search.probes:
                delta = constrain(slots.delta[row], slots.low[row], slots.high[row], self.search.max_l2)
                spent[row] = to_8_bits(delta, self.search.max_l2), "directions" if exhausted else "budget"
        return spent
