"""Counted queries a second against the bare model, and SimBA's finished images a second against its peers.

Run `python -m benchmarks.black_box rates IMAGES`, or `race` for the peers. Missing peers are left out.
"""

import argparse
import functools
import itertools
import pydoc
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.peers import INSTALLED, STEP
from benchmarks.timing import DEVICE, seconds_in_turn
from lit_adv import Classifier
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.scoring import float32_logits
from lit_adv.attacks.simba import SimBA
from lit_adv.data.reader import Reader
from lit_adv.data.samples import AttackData
from lit_adv.hardware import images_at_once

MODEL, SIZE = "resnet18.tv_in1k", (224, 224)
RACE_IMAGES, RACE_BUDGET = 8, 1000


def bare_passes(network: nn.Module, layout: torch.memory_format, count: int) -> Callable[[], int]:
    """About `count` forward passes with no normalisation, at the best of three batch sizes."""
    at_once = images_at_once(DEVICE, SIZE)

    def passes(size: int, count: int) -> Callable[[], int]:
        batch = torch.rand(size, 3, *SIZE, device=DEVICE).to(memory_format=layout)
        return lambda: sum(len(float32_logits(network, batch)) for _ in range(count // size))

    times = seconds_in_turn({size: passes(size, 2 * at_once) for size in (at_once // 2, at_once, 2 * at_once)}, 3)
    return passes(min(times, key=times.__getitem__), count)


def time_rates(model: Classifier, images: Tensor, budget: int, rounds: int) -> None:
    """Whole calls are timed: setting up, screening, masks from the cache, and the closing checks and measures."""

    def queries(name: str, budget: int = budget) -> int:
        results = pydoc.locate(ATTACKS[name])(max_queries=budget)(model, images)
        return sum(result.details["queries"] for result in results)

    rivals = {name: functools.partial(queries, name) for name in ATTACKS if name not in ("doodle", "guided")}
    for name in rivals:
        queries(name, budget=3)
    rivals["bare"] = bare_passes(model.network, torch.contiguous_format, 50 * len(images))
    rivals["folded"] = bare_passes(model.accelerated(SIZE).network, torch.channels_last, 100 * len(images))
    rates: dict[str, list[float]] = {name: [] for name in rivals}
    for name in ["bare", "folded", *rivals] * rounds:
        start = time.perf_counter()
        rates[name].append(rivals[name]() / (time.perf_counter() - start))
    rate = {name: statistics.median(each) for name, each in rates.items()}
    for name in rivals:
        shares = ", ".join(f"{rate[name] / rate[limit]:.0%} of {limit}" for limit in ("bare", "folded"))
        print(f"{name}: {rate[name]:.0f} a second, {shares}")


def race(model: Classifier, images: Tensor) -> None:
    """The peers get the model as their users would have it: timm's, behind its normalisation."""
    plain, images = nn.Sequential(model.normalise, model.network).eval(), images.contiguous()
    labels = model(images).argmax(1)

    def ours(*_: object) -> Tensor:
        results = SimBA(step=STEP, max_queries=RACE_BUDGET)(model, images, labels)
        print(f"ours made {sum(result.details['queries'] for result in results)} queries")
        return torch.stack([result.adversarial for result in results]).to(DEVICE)

    times = {}
    for name, attack in {"ours": ours, **{name: peer for name, peer in INSTALLED.items() if "simba" in name}}.items():
        start = time.perf_counter()
        attacked = attack(plain, images, labels, RACE_BUDGET)
        times[name] = time.perf_counter() - start
        fooled = int((model(attacked).argmax(1) != labels).sum())
        print(
            f"{name}: {times[name]:.0f} s, {times[name] / times['ours']:.1f}× ours, {fooled} of {len(images)} fooled",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["rates", "race"])
    parser.add_argument("images", help="a folder of ImageNet photos")
    parser.add_argument("--budget", type=int, default=300, help="queries an image, for the rates")
    parser.add_argument("--rounds", type=int, default=3, help="for the rates")
    options = parser.parse_args()
    print(f"torch {torch.__version__}, {DEVICE}, {torch.get_num_threads()} threads, {MODEL}")
    classifier, data = Classifier.load(MODEL).requires_grad_(False).to(DEVICE), AttackData(options.images)
    samples = Reader(data.select(data.find(None), (), seed=0), {}, classifier.preprocessing, print)
    photos = torch.stack([sample.image for sample in itertools.islice(samples, images_at_once(DEVICE, SIZE))]).to(
        DEVICE
    )
    if options.part == "rates":
        time_rates(classifier, photos, options.budget, options.rounds)
    else:
        race(classifier, photos[:RACE_IMAGES])
