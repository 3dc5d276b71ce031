"""The processes of a Trainer, for work in which each goes at its own pace."""

import itertools
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch.distributed as dist
from lightning import Trainer

from lit_adv.errors import UserError

Value = TypeVar("Value")
# One process may search for hours after another has finished. One that dies is noticed at once.
_PATIENCE = timedelta(days=30)


class Team:
    """All processes make it together. It talks over the CPU, so it never holds up a GPU's queue."""

    def __init__(self, trainer: Trainer) -> None:
        self.rank, self.size = trainer.global_rank, trainer.world_size
        self._group: Any = dist.new_group(backend="gloo", timeout=_PATIENCE) if self.size > 1 else None
        self._numbers = itertools.count()
        self._key = self.gather(secrets.token_hex())[0]  # torchrun's store outlives a restart.

    def gather(self, value: Value) -> list[Value]:
        """Everyone's `value`. It waits for all."""
        values = [value] * self.size
        if self.size > 1:
            with _in_touch("Another process"):
                dist.all_gather_object(values, value, self._group)
        return values

    def announce(self, work: Callable[[], Value]) -> Value:
        """What `work` gives in the first process, or the error that it raises there."""
        try:
            outcome: Any = work() if self.rank == 0 else None
        except (UserError, OSError) as error:
            outcome = error
        if isinstance(outcome := self.gather(outcome)[0], Exception):
            raise outcome
        return outcome

    def draw_number(self) -> int:
        """0, 1, 2 and so on, each to one process only. It waits for none."""
        if self.size == 1:
            return next(self._numbers)
        with _in_touch("Process 0"):
            return self._group.get_group_store().add(self._key, 1) - 1

    def send(self, value: object) -> None:
        """To the first process."""
        with _in_touch("Process 0"):
            dist.send_object_list([value], 0, self._group)

    def receive(self, rank: int) -> Any:
        values = [None]
        with _in_touch(f"Process {rank}"):
            dist.recv_object_list(values, rank, self._group)
        return values[0]


@contextmanager
def _in_touch(who: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(f"{who} has stopped or cannot be reached. Finished work is kept.") from error
