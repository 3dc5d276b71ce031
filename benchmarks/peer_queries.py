"""A peer's queries on the images of one of our runs, counted from outside, as a run for `lit-adv report`.

Run `python -m benchmarks.peer_queries PEER RUN OUT`. The same command again resumes. The count is generous: it
ends at the first picture that fools the model, in floats, and repeats of the clean picture are free.
"""

import contextlib
import sys

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.peers import INSTALLED
from benchmarks.timing import DEVICE
from lit_adv import Classifier
from lit_adv.attacks.distortion import distortion
from lit_adv.data.images import to_tensor
from lit_adv.files import marked_config
from lit_adv.runs.folder import RunFolder
from lit_adv.runs.measures import Record
from lit_adv.runs.result import Result
from lit_adv.runs.run import Run
from lit_adv.runs.sources import model_of
from lit_adv.seeding import stable_hash


class FinishedError(Exception):
    pass


class Counted(nn.Module):
    """`last` is the latest picture, and its logits."""

    def __init__(self, model: nn.Module, clean: Tensor, label: int, budget: int) -> None:
        super().__init__()
        self.model, self.clean, self.label, self.budget, self.queries = model, clean, label, budget, 1

    def forward(self, images: Tensor) -> Tensor:
        logits = self.model(images)
        for self.last in zip(images.detach(), logits.detach(), strict=True):
            self.queries += not torch.equal(self.last[0], self.clean)
            if self.last[1].argmax() != self.label or self.queries == self.budget:
                raise FinishedError
        return logits


def attack(peer: str, model: Classifier, run: Run, ours: Record) -> Result:
    clean, label, budget = to_tensor(run.picture(ours, "clean")).contiguous(), ours["label"], ours["max_queries"]
    counted = Counted(model, clean.to(DEVICE), label, budget).eval()
    np.random.seed(stable_hash(ours["id"]) >> 32)
    torch.manual_seed(stable_hash(ours["id"]))
    with contextlib.suppress(FinishedError):
        INSTALLED[peer](counted, counted.clean[None], torch.tensor([label], device=DEVICE), budget)
    picture, logits = (each.cpu() for each in counted.last)
    details = {"queries": counted.queries, "max_queries": budget, "region_rule": "whole", **distortion(clean, picture)}
    details["l2"] = float((picture - clean).norm())
    confidence, prediction = logits.softmax(0).max(0)
    outcome = int(prediction), bool(prediction != label), "peer", ours["clean_confidence"], float(confidence)
    return Result(ours["id"], label, *outcome, clean, picture, details)


def main(peer: str, run: Run, out: RunFolder) -> None:
    model = model_of(run, None, DEVICE).accelerated(run.size)
    with out.writing(marked_config("attack", ""), run.settings | {"attack": peer}):
        done = out.done()
        for ours in sorted(run.records, key=lambda record: stable_hash(record["id"])):  # Any start is a fair sample.
            if ours["id"] not in done:
                out.add(attack(peer, model, run, ours))
        out.update_summary(finished=True, classes=model.classes)


if __name__ == "__main__":
    main(sys.argv[1], Run.open(sys.argv[2]), RunFolder(sys.argv[3]))
