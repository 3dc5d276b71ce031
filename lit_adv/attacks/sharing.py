"""Sharing images out among processes, so that together they attack those that one process would."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from lit_adv.data.reader import Reader
from lit_adv.data.samples import Sample
from lit_adv.team import Team

Item = TypeVar("Item")


def own_share(samples: Iterable[Sample], limit: int | None, team: Team) -> tuple[Iterable[Sample], int | None]:
    """This process's samples, and its part of `limit`.

    The first `limit` are dealt in turn. For each that cannot be attacked, a process takes the next that no one
    has taken. So the team stops at the very sample that one process would, and no process waits for another.
    """
    own_limit = None if limit is None else len(range(team.rank, limit, team.size))
    if not isinstance(samples, Reader):
        return itertools.chain(*_deal(iter(samples), limit, team)), own_limit
    dealt, spares = _deal(iter(samples.files), limit, team)
    # A spare that was read ahead, and then not needed, would be lost to the others.
    return itertools.chain(replace(samples, files=dealt), replace(samples, files=spares, ahead=0)), own_limit


def _deal(items: Iterator[Item], limit: int | None, team: Team) -> tuple[Iterator[Item], Iterator[Item]]:
    """The first must be used up before the second."""

    def spares() -> Iterator[Item]:
        wanted = team.draw_number()
        for place, item in enumerate(items):
            if place == wanted:
                yield item
                wanted = team.draw_number()

    first = enumerate(itertools.islice(items, limit))
    return (item for place, item in first if place % team.size == team.rank), spares()
