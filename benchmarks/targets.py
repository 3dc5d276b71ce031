"""The targets for an H100 with ResNet-50. Every row has a time limit, so that all take about ten minutes."""

from dataclasses import replace

from benchmarks import attacks, doodle
from benchmarks.inputs import LARGE_MODEL, SIZE, Inputs
from benchmarks.meter import measure
from benchmarks.timing import DEVICE
from lit_adv import Classifier

START = 10_000 * 10  # The passes in a full start of Algorithm 1.
LIMIT = 5  # Seconds for a whole run, for each unit of scale.


def all_targets(inputs: Inputs) -> None:
    model, count = Classifier.load(LARGE_MODEL).to(DEVICE), inputs.large(20)
    fast = model.accelerated(SIZE)
    for name in ("paper", "doodle", "simba"):
        reading = attacks.steady(inputs, fast, name, compiled=DEVICE.type == "cuda")
        print(f"{name}, steady: {reading} (target 85%)", flush=True)
        if name == "paper":
            print(f"  at that rate, a full start: {START * reading.seconds / reading.pictures:.1f} s (target 18 s)")

    attacks.cache_masks(inputs, fast, count)
    for name, target in (("doodle", 300), ("object-simba", 360)):
        results, run = [], attacks.make(name).run(model, inputs.samples(model, count))
        reading = measure(lambda run=run, results=results: results.extend(run), window=LIMIT * inputs.scale)
        print(f"{name}: {len(results)} of {count} images in {reading} (target 400 in {target} s)", flush=True)

    attacks.race(replace(inputs, only=["simba", "square"]), LARGE_MODEL, inputs.large(1), budget=40)
    doodle.time_steps()
