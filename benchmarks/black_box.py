"""Counted queries a second against the bare model, and SimBA's finished images a second against its peers.

Run `python -m benchmarks.black_box IMAGES`, with a folder of ImageNet photos. Missing peers are left out.
"""

import functools
import itertools
import pydoc
import sys
import time

import torch
from torch import Tensor

from benchmarks.peers import INSTALLED, STEP
from benchmarks.timing import DEVICE, seconds_in_turn
from lit_adv import Classifier
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.scoring import float32_logits
from lit_adv.attacks.simba import SimBA
from lit_adv.data.samples import AttackData, read_samples
from lit_adv.hardware import images_at_once

MODEL, SIZE = "resnet18.tv_in1k", (224, 224)
RATE_BUDGET = 100
RACE_IMAGES, RACE_BUDGET = 8, 1000


def bare_rate(model: Classifier) -> float:
    """The best of three batch sizes, with BatchNorm folded and no normalisation."""
    network, at_once = model.accelerated(SIZE).network, images_at_once(DEVICE, SIZE)
    sizes = (at_once // 2, at_once, 2 * at_once)
    batches = [torch.rand(size, 3, *SIZE, device=DEVICE).to(memory_format=torch.channels_last) for size in sizes]
    times = seconds_in_turn({str(len(x)): functools.partial(float32_logits, network, x) for x in batches}, rounds=3)
    return max(int(size) / seconds for size, seconds in times.items())


def time_rates(model: Classifier, images: Tensor) -> None:
    """Whole calls are timed: setting up, screening, masks from the cache, and the closing checks and measures."""
    for name in [name for name in ATTACKS if name != "doodle"]:
        make = pydoc.locate(ATTACKS[name])
        make(max_queries=3)(model, images)
        before, start = bare_rate(model), time.perf_counter()
        results = make(max_queries=RATE_BUDGET)(model, images)
        rate = sum(result.details["queries"] for result in results) / (time.perf_counter() - start)
        bare = (before + bare_rate(model)) / 2
        print(f"{name}: {rate:.0f} queries/s, {rate / bare:.0%} of the bare model's {bare:.0f}", flush=True)


def race(model: Classifier, images: Tensor) -> None:
    """The peers get the model as its users would have it, without folding."""
    labels = model(images).argmax(1)

    def ours(*_: object) -> Tensor:
        results = SimBA(step=STEP, max_queries=RACE_BUDGET)(model, images, labels)
        return torch.stack([result.adversarial for result in results]).to(DEVICE)

    times = {}
    for name, attack in {"ours": ours, **{name: peer for name, peer in INSTALLED.items() if "simba" in name}}.items():
        start = time.perf_counter()
        attacked = attack(model, images, labels, RACE_BUDGET)
        times[name] = time.perf_counter() - start
        fooled = int((model(attacked).argmax(1) != labels).sum())
        print(
            f"{name}: {times[name]:.0f} s, {times[name] / times['ours']:.1f}× ours, {fooled} of {len(images)} fooled",
            flush=True,
        )


if __name__ == "__main__":
    print(f"torch {torch.__version__}, {DEVICE}, {torch.get_num_threads()} threads, {MODEL}")
    classifier, data = Classifier.load(MODEL).requires_grad_(False).to(DEVICE), AttackData(sys.argv[1])
    samples = read_samples(data.select(data.find(None), (), seed=0), {}, classifier.preprocessing, print)
    photos = torch.stack([sample.image for sample in itertools.islice(samples, images_at_once(DEVICE, SIZE))]).to(
        DEVICE
    )
    if "--race-only" not in sys.argv:
        time_rates(classifier, photos)
    if "--rates-only" not in sys.argv:
        race(classifier, photos[:RACE_IMAGES])
