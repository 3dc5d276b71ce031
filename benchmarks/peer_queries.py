"""A peer's queries on the images of one of our runs, counted from outside, for `benchmarks.compare`.

Run `python -m benchmarks.peer_queries PEER RUN OUT`. The same command again resumes. The count is generous: it
ends at the first picture that fools the model, in floats, and repeats of the clean picture are free.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from torch import Tensor, nn

from benchmarks.peers import INSTALLED
from benchmarks.timing import DEVICE
from lit_adv import Classifier
from lit_adv.data.images import read_image, size_of, to_tensor
from lit_adv.files import CONFIG
from lit_adv.runs.folder import RESULTS, RunFolder
from lit_adv.seeding import stable_hash


class FinishedError(Exception):
    pass


class Counted(nn.Module):
    def __init__(self, model: nn.Module, clean: Tensor, label: int, budget: int) -> None:
        super().__init__()
        self.model, self.clean, self.label = model, clean, label
        self.record = {"queries": 1, "max_queries": budget, "success": False, "l2": None}

    def forward(self, images: Tensor) -> Tensor:
        logits = self.model(images)
        for image, prediction in zip(images, logits.argmax(1), strict=True):
            self.record["queries"] += not torch.equal(image, self.clean)
            if prediction != self.label:
                self.record |= {"success": True, "l2": float((image - self.clean).norm())}
            if self.record["success"] or self.record["queries"] == self.record["max_queries"]:
                raise FinishedError
        return logits


def main(peer: str, run: RunFolder, out: RunFolder) -> None:
    model = Classifier.load(yaml.safe_load((run.path / CONFIG).read_bytes())["model"]).to(DEVICE)
    out.path.mkdir(parents=True, exist_ok=True)
    done = {record["id"] for record in out.results()}
    todo = [record for record in run.results() if record["id"] not in done]
    for ours in sorted(todo, key=lambda record: stable_hash(record["id"])):  # So that any start is a fair sample.
        clean = to_tensor(read_image(run.path / ours["clean"])).contiguous().to(DEVICE)
        counted = Counted(model.accelerated(size_of(clean)), clean, ours["label"], ours["max_queries"]).eval()
        np.random.seed(stable_hash(ours["id"]) >> 32)
        torch.manual_seed(stable_hash(ours["id"]))
        with contextlib.suppress(FinishedError):
            INSTALLED[peer](counted, clean[None], torch.tensor([ours["label"]], device=DEVICE), ours["max_queries"])
        with (out.path / RESULTS).open("a") as file:
            print(json.dumps({"id": ours["id"], **counted.record}), file=file)


if __name__ == "__main__":
    main(sys.argv[1], RunFolder(sys.argv[2]), RunFolder(Path(sys.argv[3])))
