"""Start-up, fit, regions, the commands that read a run, and how time and memory grow with the images."""

import functools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import torch

from benchmarks.inputs import LARGE_MODEL, MODEL, SIZE, Inputs
from benchmarks.meter import Kind, Reading, bare_rate, measure, measure_command
from benchmarks.timing import DEVICE, LIT_ADV, now, seconds_in_turn
from lit_adv import Classifier
from lit_adv.analysis.insights import find_insights
from lit_adv.analysis.transfer import survival, transfer
from lit_adv.data.samples import Sample
from lit_adv.regions.detectors import load_detector
from lit_adv.regions.finder import DETR, DINO, RegionFinder
from lit_adv.regions.saliency import load_saliency
from lit_adv.report.runs_page import write_report
from lit_adv.runs.run import Run
from lit_adv.runs.sources import data_of, listing_for


def start_up(_: Inputs) -> None:
    commands = {
        "lit-adv --help": [*LIT_ADV, "--help"],
        "lit-adv attack --print_config": [*LIT_ADV, "attack", "--print_config"],
        "lit-adv report --help": [*LIT_ADV, "report", "--help"],
        "from lit_adv import Doodle": [sys.executable, "-c", "from lit_adv import Doodle"],
        "import lightning, timm": [sys.executable, "-c", "import lightning, timm"],
    }
    run = functools.partial(subprocess.run, check=True, capture_output=True)
    for name, seconds in seconds_in_turn({k: functools.partial(run, v) for k, v in commands.items()}, 1).items():
        print(f"{name}: {seconds:.2f} s")


def fit(inputs: Inputs) -> None:
    """The bare model sees each image once."""
    network = Classifier.load(MODEL).to(DEVICE).accelerated(SIZE).network
    for count in (100, inputs.large(2000)):
        options = [f"--model.architecture={MODEL}", f"--data.root={inputs.folder(count, max(2, count // 40))}"]
        seconds = measure_command(["fit", "--config=finetune.yaml", *options, "--out", inputs.new_folder()]).seconds
        bare = count / statistics.median(bare_rate(Kind(MODEL, torch.float32, SIZE, False), network) for _ in range(9))
        print(f"{count} images: {Reading(seconds, bare, count)}", flush=True)


def regions(inputs: Inputs) -> None:
    model, bare = Classifier.load(MODEL), [load_detector(DETR).to(DEVICE), load_saliency(DINO).to(DEVICE)]
    for count in (2, inputs.large(10)):
        samples = [Sample(s.id, s.image.to(DEVICE)) for s in inputs.samples(model, count)]
        finder, images = RegionFinder("object", DETR, DINO, 0.3, 3), inputs.tensor(model, count)

        def find(cached: bool, finder: RegionFinder = finder, samples: list = samples) -> None:
            with mock.patch.dict(os.environ, {} if cached else {"TORCH_HOME": str(inputs.new_folder())}):
                list(finder.attach(iter(samples), seed=0))

        def networks(images: torch.Tensor = images) -> None:
            with torch.no_grad():
                [network.eval()(part) for network in bare for part in images.split(2 if images.is_cpu else 32)]

        calls = {"new": functools.partial(find, False), "cached": functools.partial(find, True), "bare": networks}
        times = seconds_in_turn(calls, 1)
        print(f"{count} images: {Reading(times['new'], times['bare'], count)}; cached {times['cached']:.2f} s")


def reading(inputs: Inputs) -> None:
    model, other = (Classifier.load(name).to(DEVICE) for name in (MODEL, LARGE_MODEL))
    for count in (2, inputs.large(12)):
        command = inputs.attack_command(400, "--attack.max_passes=40", f"--data.limit={count}", classes=2)
        measure_command(command)
        run = Run.open(command[-1])
        listing = listing_for(data_of(run), model, 0)
        calls = {
            "report": (lambda run=run: write_report([run], inputs.new_folder()), []),
            "transfer": (lambda run=run: (transfer(run, other), survival(run, model)), ["--model", LARGE_MODEL]),
            "insights": (functools.partial(find_insights, run, model, listing, 2, 8), ["--findings=2", "--images=8"]),
        }
        for name, (call, options) in calls.items():
            shell = measure_command([name, run.path, *options])
            print(f"{name}, {count} doodles: Python {measure(call)}; command {shell}", flush=True)


def scaling(inputs: Inputs) -> None:
    """With tiny budgets, where all but the search weighs most. The smaller input too fills a batch."""
    attacks = {
        "simba": (inputs.large(1000), "--attack.max_queries=2"),
        "doodle": (inputs.large(200), "--attack.max_passes=16", "--attack.batch_size=20", "--data.image_size=64"),
    }
    for name, (large, *options) in attacks.items():
        for count in (large // 10, large):
            command, start = inputs.attack_command(count, f"--attack={name}", *options), now()
            process = subprocess.Popen([*LIT_ADV, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            # Not the kernel's own count for the child, which would start from this process's size.
            peak = 0
            while process.poll() is None:
                peak = max(peak, _peak_kilobytes(process.pid))
                time.sleep(0.05)
            assert process.returncode == 0
            print(f"{name}, {count} images: {now() - start:.1f} s, {peak / 1e6:.2f} GB", flush=True)


def _peak_kilobytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)
