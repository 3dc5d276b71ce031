"""What every attack shares: its calls from Python, and the Lightning hooks."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch import Tensor, nn

from lit_adv.attacks.goal import Goal
from lit_adv.attacks.screening import Attempts, Case, Judge, checked
from lit_adv.attacks.sharing import own_share
from lit_adv.data.images import quantise, size_of
from lit_adv.data.samples import Sample
from lit_adv.errors import UserError
from lit_adv.hardware import OUT_OF_MEMORY, fitting, halve_batches, restore_batches
from lit_adv.models.classifier import Classifier
from lit_adv.runs.result import Result
from lit_adv.team import Team

Model = Classifier | Callable[[Tensor], Any]


@dataclass(frozen=True)
class Job:
    """The arguments of `Attack.run`, kept for a Trainer."""

    samples: Iterable[Sample]
    limit: int | None
    seed: int


class _Once:
    """A second pass would silently lack the samples that the first had taken and not finished."""

    def __init__(self, samples: Iterator[Sample]) -> None:
        self._unused = [samples]

    def __iter__(self) -> Iterator[Sample]:
        if not self._unused:
            raise UserError("The samples are an iterator that has been used.\nCall bind again, with new ones.")
        return self._unused.pop()


class Attack(LightningModule):
    """An attack on a classifier.

    A subclass implements `search`. Users call the attack, or `run` it, or `bind` it for a Trainer.
    """

    batch_size: int | None = None
    target: int | str | None = None
    class_images: int = 0  # The first so many cases of each class are not attacked, but become the others' examples.

    def __init__(self) -> None:
        super().__init__()
        self.model: Classifier | None = None
        self.has_finished = False  # Whether the latest `Trainer.predict` reached the end of this process's share.
        self._loaded: dict[str, Classifier] = {}

    def search(self, model: Classifier, cases: Iterator[Case], size: tuple[int, int], seed: int) -> Attempts:
        """An attempt for each case, in any order. Randomness comes from `seed` and the case's id alone.

        There is at least one case, all are of `size`, and `model` has answered already.
        """
        raise NotImplementedError

    def inputs(self) -> dict[str, Any]:
        """What options come to, where their values do not tell: digests of the files that they name, or a default."""
        return {}

    def settings(self, class_path: str, options: dict[str, Any], model: Classifier) -> dict[str, Any]:
        """All that results depend on, of this attack with its `options` and of `model`."""
        own = {f"attack.{key}": value for key, value in (options | self.inputs()).items() if key != "batch_size"}
        return {"attack": class_path, **own, "model": model.identity()}

    def load(self, source: str) -> Classifier:
        """A second model that an option names, loaded once."""
        if source not in self._loaded:
            self._loaded[source] = Classifier.load(source)
        return self._loaded[source]

    def rows(self, default: int) -> int:
        """How many images to search at once: the user's `batch_size` as far as memory allows, or else `default`."""
        return fitting(self.batch_size) if self.batch_size else max(1, default)

    def goal(self, model: Classifier) -> Goal:
        """Asked for only after `model` has answered once, so its classes are known."""
        return Goal(None if self.target is None else model.class_index(self.target))

    def others(self, model: Classifier, size: tuple[int, int]) -> list[Classifier]:
        """Further models, with `model`'s classes. An image counts if all get it right, and a success fools them all."""
        return []

    def forward(
        self, model: Model, images: Tensor, labels: Tensor | Sequence[int] | None = None, seed: int = 0
    ) -> list[Result]:
        """A result for each of `images` (count, 3, H, W) in [0, 1], in order."""
        if not isinstance(images, Tensor):
            raise UserError(f"The images are a {type(images).__name__}.\nPass a tensor (count, 3, H, W) in [0, 1].")
        if labels is not None and len(labels) != len(images):
            raise UserError(f"There are {len(images)} images but {len(labels)} labels.")
        samples = [Sample(str(n), x, None if labels is None else int(labels[n])) for n, x in enumerate(images)]
        model = _as_classifier(model, images.device)
        results = sorted(self.run(model, samples, seed=seed), key=lambda result: int(result.id))
        for result, image in zip(results, images, strict=True):
            if not result.attacked:
                result.clean = result.adversarial = quantise(image.detach()).cpu()
        return results

    def run(self, model: Model, samples: Iterable[Sample], limit: int | None = None, seed: int = 0) -> Iterator[Result]:
        """Results as they finish, until `limit` correctly classified samples have been attacked."""
        return self._run(_as_classifier(model), Job(samples, limit, seed), owns=lambda label: True)

    def bind(self, model: Model, samples: Iterable[Sample], limit: int | None = None, seed: int = 0) -> Self:
        """Sets up `Trainer.predict(attack)`, which then takes a step for each result of `run`.

        Every process is given the same arguments, and attacks its share.
        """
        self.model = _as_classifier(model)
        self.job = Job(_Once(samples) if isinstance(samples, Iterator) else samples, limit, seed)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Without what a `Trainer.predict` that was cut short has left."""
        return {name: value for name, value in super().__getstate__().items() if name not in ("_team", "_steps")}

    def predict_dataloader(self) -> Iterator[int]:
        if self.model is None:
            raise UserError("The attack has no model.\nCall attack.bind(model, samples) before Trainer.predict.")
        require_plain_trainer(self.trainer)
        self._team = team = Team(self.trainer)
        if self.class_images:  # Each process screens all images, to find the same examples, and takes whole classes.
            self._steps = self._run(self.model, self.job, owns=lambda label: label % team.size == team.rank)
        else:
            self._steps = self.run(self.model, *own_share(self.job.samples, self.job.limit, team), self.job.seed)
        self.has_finished = False
        return itertools.count()

    def predict_step(self, _step: int) -> Result:
        if (result := next(self._steps, None)) is None:
            self.has_finished = True
            raise StopIteration  # It ends Lightning's loop.
        return result

    def on_predict_end(self) -> None:
        self._team.gather(None)  # The first process keeps the count of spare images, so it must outlast the others.
        del self._team, self._steps

    def _run(self, model: Classifier, job: Job, owns: Callable[[int], bool]) -> Iterator[Result]:
        results = self._results(model, job, owns)
        while True:
            # Entered anew for each result, so that the caller's code between them keeps its own modes.
            with model.evaluating():
                result = next(results, None)
            if result is None:
                return
            if owns(result.label):
                yield result

    def _results(self, model: Classifier, job: Job, owns: Callable[[int], bool]) -> Iterator[Result]:
        samples = iter(job.samples)
        if job.limit == 0 or (first := next(samples, None)) is None:
            return
        restore_batches()
        samples = (checked(sample, first) for sample in itertools.chain([first], samples))
        size = size_of(checked(first, first).image)
        model = model.accelerated(size)
        judge = Judge(model, cache(lambda: self.others(model, size)), cache(lambda: self.goal(model)))
        cases = (case for case in judge.screen(samples, job.limit, self.class_images) if owns(case.label))
        unfinished: dict[str, Case] = {}

        def waiting() -> Iterator[Case]:
            yield from list(unfinished.values())
            try:
                for case in cases:
                    unfinished[case.id] = case
                    yield case
            except torch.OutOfMemoryError as error:  # That has ended `cases`, so there is no going on.
                raise UserError(OUT_OF_MEMORY) from error

        # A result depends on the seed and the id alone, so a search that runs out of memory can start again.
        while (first_case := next(rest := waiting(), None)) is not None:
            try:
                for attempts in self.search(model, itertools.chain([first_case], rest), size, job.seed):
                    results = judge.verdicts(attempts)
                    for result in results:
                        unfinished.pop(result.id, None)
                    yield from (*judge.drain(), *results)
                break
            except torch.OutOfMemoryError:
                halve_batches()
        yield from judge.drain()


def require_plain_trainer(trainer: Trainer) -> None:
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
        raise UserError("An attack needs the whole model on each device.\nLeave out --trainer.strategy, or use ddp.")
    if trainer.precision != "32-true":
        raise UserError(
            "An attack needs a 32-bit Trainer: fewer bits would snap its coordinates to whole pixels.\n"
            "Leave out --trainer.precision. --attack.precision sets the classifier's alone."
        )


@torch.inference_mode(False)  # Tensors that are moved in inference mode could not serve gradients.
def _as_classifier(model: Model, device: torch.device | None = None) -> Classifier:
    """A module with weights stays where it is. Any other model is given images on `device`."""
    if isinstance(model, Classifier):
        return model
    return Classifier(model).to(None if isinstance(model, nn.Module) and model.state_dict() else device)
