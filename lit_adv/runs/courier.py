"""Carrying what every process finds to the first, which alone writes, while all go on searching."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from lit_adv.team import Team

_BACKLOG = 16  # Items that may wait for the disk before their process does.


class Courier:
    """The first process calls `write` on each item that any process has `put`, one at a time.

    So only it needs the folder, and a process that outlives it cannot touch the files.
    """

    def __init__(self, team: Team, write: Callable[[Any], None]) -> None:
        self.team, self._write = team, write
        self._thread, self._waiting = ThreadPoolExecutor(1), deque[Future[None]]()
        self._lock, self._is_open = threading.Lock(), True
        self._has_finished = False
        self._errors: list[Exception] = []
        # Daemons, since nothing can interrupt their wait.
        others = range(1, team.size) if team.rank == 0 else ()
        self._listeners = [threading.Thread(target=self._listen, args=(rank,), daemon=True) for rank in others]
        for listener in self._listeners:
            listener.start()

    def put(self, item: object) -> None:
        """Raises any error that an earlier item has met."""
        self._waiting.append(self._thread.submit(self.team.send if self.team.rank else self._deliver, item))
        self._settle(_BACKLOG)

    def finish(self) -> None:
        """Waits until this process's items have arrived, and in the first process, until everyone's have."""
        if self.team.rank:
            self.put(None)
        self._has_finished = True
        self._settle(0)
        for listener in self._listeners:
            listener.join()
        self._settle(0)

    def close(self) -> None:
        """Delivers this process's waiting items if it can. Nothing is written after that."""
        if self.team.rank and not self._has_finished:
            self._thread.submit(
                self.team.send, ConnectionError(f"Process {self.team.rank} has stopped. Finished work is kept.")
            )
        self._has_finished = True
        self._thread.shutdown()
        with self._lock:
            self._is_open = False

    def _settle(self, most: int) -> None:
        while self._waiting and (len(self._waiting) > most or self._waiting[0].done()):
            self._waiting.popleft().result()
        if self._errors:
            raise self._errors[0]

    def _deliver(self, item: object) -> None:
        with self._lock:
            if self._is_open:
                try:
                    self._write(item)
                except BaseException:
                    self._is_open = False  # A full disk may have left half a line, which no other must follow.
                    raise

    def _listen(self, rank: int) -> None:
        try:
            while not isinstance(item := self.team.receive(rank), Exception | None):
                self._deliver(item)
            self._errors += [item] if item else []
        except Exception as error:
            self._errors.append(error)
