"""Each attack against the bare model, and against its peers."""

import functools
import pydoc
from unittest import mock

from torch import nn

from benchmarks.inputs import MODEL, SIZE, Inputs
from benchmarks.meter import Reading, measure, measure_command
from benchmarks.peers import INSTALLED, RIVALS
from benchmarks.timing import DEVICE, now
from lit_adv import Classifier
from lit_adv.attacks import ATTACKS
from lit_adv.attacks.base import Attack
from lit_adv.hardware import images_at_once
from lit_adv.models import compiling

WARM_UP, WINDOW = 5, 15  # Seconds.
# These fool a run's easy images within a few steps. The pool has its lasting mix of images only after that burst.
LONG_WARM_UP = dict.fromkeys(("square", "adaptive", "guided"), 45)
RACE_IMAGES, RACE_BUDGET = 20, 100


def make(name: str, **options: object) -> Attack:
    """`paper` is the doodle's Algorithm 1."""
    if name == "paper":
        return make("doodle", algorithm="paper", lr=1, **{"max_passes": None} | options)
    return pydoc.locate(ATTACKS[name])(**options)


def names(inputs: Inputs) -> list[str]:
    return inputs.only or ["paper", *ATTACKS]


def cache_masks(inputs: Inputs, model: Classifier, count: int) -> None:
    list(make("object-simba", max_queries=1).run(model, inputs.samples(model, count)))


def steady(inputs: Inputs, model: Classifier, name: str, compiled: bool) -> Reading:
    """A window in a run that has images waiting, with the attack's defaults."""
    warm_up = LONG_WARM_UP.get(name, WARM_UP)
    with mock.patch.dict(compiling.AFTER, {DEVICE.type: 0 if compiled else 10**12}):
        return measure(lambda: [None for _ in make(name).run(model, inputs.samples(model))], warm_up, WINDOW)


def steady_state(inputs: Inputs) -> None:
    model, is_gpu = Classifier.load(MODEL).to(DEVICE).accelerated(SIZE), DEVICE.type == "cuda"
    if "object-simba" in names(inputs):
        cache_masks(inputs, model, inputs.large(40))
    rows = [(name, is_gpu) for name in names(inputs)] + [("simba", not is_gpu)] * ("simba" in names(inputs))
    for name, compiled in rows:
        reading = steady(inputs, model, name, compiled)
        rate = reading.pictures / reading.seconds
        print(f"{name}{', compiled' * compiled}: {rate:.0f} pictures a second, {reading}", flush=True)


def whole_calls(inputs: Inputs) -> None:
    """With small budgets, so that loading, screening, measuring and writing weigh as much as they ever do."""
    model = Classifier.load(MODEL).to(DEVICE)
    if "object-simba" in names(inputs):
        cache_masks(inputs, model, inputs.large(20))
    for name in (name for name in names(inputs) if name != "paper"):
        option, large = ("max_passes", inputs.large(8)) if name == "doodle" else ("max_queries", inputs.large(20))
        for count in (2, large):
            call = functools.partial(make(name, **{option: 25}), model, inputs.tensor(model, count))
            command = inputs.attack_command(count, f"--attack={name}", f"--attack.{option}=25")
            print(f"{name}, {count} images: Python {measure(call)}; command {measure_command(command)}", flush=True)


def race(inputs: Inputs, source: str = MODEL, count: int | None = None, budget: int = RACE_BUDGET) -> None:
    """The peers get the model as their users would have it: timm's, behind its normalisation."""
    model = Classifier.load(source).requires_grad_(False).to(DEVICE)
    images = inputs.tensor(model, count or min(inputs.large(RACE_IMAGES), images_at_once(DEVICE, SIZE))).contiguous()
    plain, labels = nn.Sequential(model.normalise, model.network).eval(), model(images).argmax(1)

    @functools.cache
    def peer_s(name: str) -> tuple[float, int]:
        INSTALLED[name](plain, images[:1], labels[:1], 4)  # Its imports are not timed.
        start = now()
        attacked = INSTALLED[name](plain, images, labels, budget)
        return now() - start, int((model(attacked).argmax(1) != labels).sum())

    for name in (name for name in names(inputs) if name in RIVALS):
        attack, results = make(name, max_queries=budget), []
        attack.prepare(model, SIZE)  # Nor is loading our surrogate.
        ours = measure(lambda attack=attack, results=results: results.extend(attack(model, images, labels)))
        print(f"{name}: {ours}, {sum(result.success for result in results)} of {len(images)} fooled")
        for peer in (peer for peer in RIVALS[name] if peer in INSTALLED):
            seconds, fooled = peer_s(peer)
            ratios = f"{seconds / ours.seconds:.2f}× ours, {seconds / ours.bare_seconds:.2f}× our bare model's"
            print(f"  {peer}: {seconds:.1f} s, {ratios}, {fooled} fooled", flush=True)
