"""The time that some work takes, beside the time that the bare models would take for the same pictures.

A bare model is the folded, channels-last network alone, at the same precision and its best batch size. On a GPU it
is compiled as well.
"""

import contextlib
import io
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters

from benchmarks.timing import DEVICE, now, seconds_in_turn
from lit_adv import Classifier, cli
from lit_adv.hardware import images_at_once
from lit_adv.models.scoring import unchecked_logits


class Kind(NamedTuple):
    model: str
    dtype: torch.dtype
    size: tuple[int, int]
    gradients: bool


class EnoughError(BaseException):
    """Not an Exception, so that the code being timed lets it through."""


@dataclass(frozen=True)
class Reading:
    seconds: float
    bare_seconds: float
    pictures: int

    def __str__(self) -> str:
        share = f", {self.bare_seconds / self.seconds:.0%} of the bare rate"
        return f"{self.seconds:.1f} s" + share * bool(self.pictures)


_LAP = 2.0  # Seconds.
_bare: dict[Kind, tuple[Callable[[], object], int]] = {}


def bare_rate(kind: Kind, network: nn.Module) -> float:
    """Pictures a second, measured now."""

    def passes(count: int) -> Callable[[], object]:
        batch = torch.rand(count, 3, *kind.size, device=DEVICE).to(kind.dtype, memory_format=torch.channels_last)
        if kind.gradients:
            return lambda: torch.autograd.grad(network(batch.requires_grad_()).sum(), batch)
        return lambda: unchecked_logits(network, batch)

    with torch._inductor.config.patch(freezing=True), torch.enable_grad():
        if kind not in _bare:
            at_once = images_at_once(DEVICE, kind.size, kind.dtype)
            counts = (at_once // 2, at_once, 2 * at_once)
            if DEVICE.type == "cuda":
                network, counts = torch.compile(network, dynamic=False), (at_once,)
            calls = {count: passes(count) for count in counts}
            times = seconds_in_turn(calls, 1)
            best = min(times, key=lambda count: times[count] / count)
            _bare[kind] = calls[best], best
        call, count = _bare[kind]
        start, repeats = now(), 4 if DEVICE.type == "cuda" else 1
        for _ in range(repeats):
            call()
        return count * repeats / (now() - start)


class _Stopwatch:
    """It stops every few seconds, to time the bare models. So both meet the same moods of the machine."""

    def __init__(self) -> None:
        self.networks: dict[Kind, nn.Module] = {}
        self.restart()

    def restart(self) -> None:
        self.reading, self.seen, self.start = Reading(0, 0, 0), Counter[Kind](), now()

    def lap(self) -> None:
        seconds, before = now() - self.start, self.reading
        bare = sum(count / bare_rate(kind, self.networks[kind]) for kind, count in self.seen.items())
        self.reading = Reading(
            before.seconds + seconds, before.bare_seconds + bare, before.pictures + self.seen.total()
        )
        self.seen, self.start = Counter(), now()


def measure(work: Callable[[], object], warm_up: float = 0, window: float = math.inf) -> Reading:
    """All of `work`, or `window` seconds of it after `warm_up` seconds without compiling or a new kind of picture."""
    forward, watch, is_warm = Classifier.forward, _Stopwatch(), not warm_up

    def counting(model: Classifier, images: Tensor) -> Tensor:
        nonlocal is_warm
        if time.perf_counter() - watch.start > (_LAP if is_warm else warm_up):
            watch.lap() if is_warm else watch.restart()
            is_warm = True
            if watch.reading.seconds > window:
                raise EnoughError
        kind = Kind(model.name, model.dtype, images.shape[2:], images.requires_grad)
        is_new, watch.networks[kind] = kind not in watch.networks, model.network
        watch.seen[kind] += len(images)
        graphs = counters["stats"]["unique_graphs"]
        logits = forward(model, images)
        if (is_new and not is_warm) or (warm_up and counters["stats"]["unique_graphs"] > graphs):
            is_warm = False
            watch.restart()
        return logits

    with mock.patch.object(Classifier, "forward", counting), contextlib.suppress(EnoughError):
        work()
        watch.lap()
    return watch.reading


def measure_command(arguments: list[object]) -> Reading:
    """In this process, so without the imports, which the start-up part times."""

    def command() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
            if cli.main([str(word) for word in arguments]):
                raise RuntimeError(errors.getvalue())

    return measure(command)
