"""Times every feature against the bare model and the installed peers: `python -m benchmarks [PART ...]`."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import attacks, commands, doodle, pages, targets
from benchmarks.inputs import Inputs
from benchmarks.timing import DEVICE

PARTS = {
    "start-up": commands.start_up,
    "fit": commands.fit,
    "regions": commands.regions,
    "steady": attacks.steady_state,
    "calls": attacks.whole_calls,
    "peers": attacks.race,
    "diffvg": doodle.against_diffvg,
    "reading": commands.reading,
    "scaling": commands.scaling,
    "pages": pages.in_a_browser,
}
EXTRA = {"targets": targets.all_targets}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"By default {', '.join(PARTS)}. targets has those for an H100.")
parser.add_argument("--data", default="caltech101", help="Class folders with 2,000 photos or more.")
parser.add_argument("--only", nargs="+", help="The attacks to time. By default, all.")
parser.add_argument("--scale", type=float, help="Multiplies the large inputs. By default 1, and 20 on a GPU.")
options = parser.parse_args()
if unknown := set(options.parts) - {*PARTS, *EXTRA}:
    parser.error(f"there is no part {unknown.pop()}")

is_gpu = DEVICE.type == "cuda"
print(f"torch {torch.__version__}, {torch.cuda.get_device_name() if is_gpu else f'{torch.get_num_threads()} threads'}")
with tempfile.TemporaryDirectory() as scratch:
    inputs = Inputs(options.data, Path(scratch), options.scale or (20 if is_gpu else 1), options.only)
    for name in options.parts or PARTS:
        print(f"\n## {name}", flush=True)
        (PARTS | EXTRA)[name](inputs)
