"""Timing rivals in turn, so that a busy moment slows all of them alike."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LIT_ADV = [sys.executable, "-m", "lit_adv"]


def now() -> float:
    """Once the GPU has caught up."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds_in_turn(rivals: dict[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    """Each rival's median time over `rounds` calls, after one to warm up."""
    times: dict[Any, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, call in rivals.items():
            start = now()
            call()
            times[name].append(now() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}
