"""Seeded samples of one data set, as folders for the commands and as tensors for Python."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.timing import DEVICE
from lit_adv import Classifier
from lit_adv.data.layouts import ImageFile
from lit_adv.data.reader import Reader
from lit_adv.data.samples import Sample
from lit_adv.data.selection import AttackData

MODEL, LARGE_MODEL, SIZE = "resnet18.tv_in1k", "resnet50.tv_in1k", (224, 224)


@dataclass
class Inputs:
    root: str
    scratch: Path
    scale: float
    only: list[str] | None

    @cached_property
    def files(self) -> list[ImageFile]:
        data = AttackData(self.root)
        return data.select(data.find(None), (), seed=7)

    def large(self, count: int) -> int:
        return min(len(self.files), max(2, round(count * self.scale)))

    def folder(self, count: int, classes: int | None = None) -> Path:
        """Links to `count` photos in class folders, of the first so many `classes`."""
        kept = list(dict.fromkeys(file.class_name for file in self.files))[:classes]
        folder = self.new_folder()
        for file in itertools.islice((file for file in self.files if file.class_name in kept), count):
            (folder / file.id).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.id).symlink_to(file.path.resolve())
        return folder

    def new_folder(self) -> Path:
        (folder := self.scratch / str(len(list(self.scratch.iterdir())))).mkdir()
        return folder

    def samples(self, model: Classifier, count: int | None = None) -> Iterator[Sample]:
        return iter(Reader(self.files[:count], {}, model.preprocessing))

    def tensor(self, model: Classifier, count: int) -> Tensor:
        return torch.stack([sample.image for sample in self.samples(model, count)]).to(DEVICE)

    def attack_command(self, count: int, *options: object, classes: int | None = None) -> list[object]:
        """It ends with the run folder."""
        data = [f"--data.root={self.folder(count, classes)}", "--data.labels=false"]
        return ["attack", f"--model={MODEL}", *data, *options, "--out", self.new_folder()]
