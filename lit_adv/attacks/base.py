"""What every attack shares: screening the images, judging the outcome, and the Lightning hooks."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn

from lit_adv.attacks.goal import Goal
from lit_adv.attacks.scoring import exact_logits
from lit_adv.data.images import quantise, size_of
from lit_adv.data.samples import Photo, Sample
from lit_adv.errors import UserError
from lit_adv.hardware import images_at_once
from lit_adv.models.classifier import Classifier
from lit_adv.runs.result import ALREADY_TARGET, EXAMPLE, MISCLASSIFIED, Result

Model = Classifier | Callable[[Tensor], Any]
_RANGE_SLACK = 1e-5  # Resizing overshoots [0, 1] by rounding errors.


@dataclass(frozen=True)
class Case:
    """A correctly classified 8-bit `image` (3, H, W) on the model's device, and its clean `logits`.

    `examples` are other cases of its class, for an attack with `class_images`.
    """

    id: str
    image: Tensor
    label: int
    logits: Tensor
    photo: Photo | None = None
    examples: tuple["Case", ...] = ()


@dataclass(frozen=True)
class Attempt:
    """The best `image` that a search found. Whether it fools the model is not the search's to say."""

    case: Case
    image: Tensor
    stop_reason: str
    details: dict[str, Any] = field(default_factory=dict)
    svg: str | None = None
    mask: Tensor | None = None


@dataclass(frozen=True)
class Job:
    """The arguments of `Attack.run`, kept for a Trainer."""

    samples: Iterable[Sample]
    limit: int | None
    seed: int


class Attack(LightningModule):
    """An attack on a classifier.

    A subclass implements `search`. Users call the attack, or `run` it, or `bind` it for a Trainer.
    """

    class_images: int = 0  # The first so many cases of each class are not attacked, but become the others' examples.

    def __init__(self) -> None:
        super().__init__()
        self.model: Classifier | None = None
        self._loaded: dict[str, Classifier] = {}

    def search(self, model: Classifier, cases: Iterator[Case], size: tuple[int, int], seed: int) -> Iterator[Attempt]:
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

    def goal(self, model: Classifier) -> Goal:
        """Asked for only after `model` has answered once, so its classes are known."""
        return Goal()

    def others(self, model: Classifier, size: tuple[int, int]) -> list[Classifier]:
        """Further models, with `model`'s classes. An image counts if all get it right, and a success fools them all."""
        return []

    def forward(
        self, model: Model, images: Tensor, labels: Tensor | Sequence[int] | None = None, seed: int = 0
    ) -> list[Result]:
        """A result for each of `images` (count, 3, H, W) in [0, 1], in order."""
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
        model = _as_classifier(model)
        results = self._results(model, iter(samples), limit, seed)
        while True:
            # Entered anew for each result, so that the caller's code between them keeps its own modes.
            with model.evaluating():
                result = next(results, None)
            if result is None:
                return
            yield result

    def bind(self, model: Model, samples: Iterable[Sample], limit: int | None = None, seed: int = 0) -> Self:
        """Sets up `Trainer.predict(attack)`, which then takes a step for each result of `run`."""
        self.model = _as_classifier(model)
        self.job = Job(samples, limit, seed)
        return self

    def predict_dataloader(self) -> Iterator[int]:
        if self.model is None:
            raise UserError("The attack has no model.\nCall attack.bind(model, samples) before Trainer.predict.")
        require_plain_trainer(self.trainer)
        self._steps = self.run(self.model, self.job.samples, self.job.limit, self.job.seed)
        return itertools.count()

    def predict_step(self, _step: int) -> Result:
        return next(self._steps)  # Lightning ends its loop on StopIteration.

    def _results(self, model: Classifier, samples: Iterator[Sample], limit: int | None, seed: int) -> Iterator[Result]:
        if (first := next(samples, None)) is None:
            return
        shape = _checked(first, first.image.shape).image.shape
        checked = (_checked(sample, shape) for sample in itertools.chain([first], samples))
        size = size_of(first.image)
        model = model.accelerated(size)
        others = functools.cache(lambda: self.others(model, size))
        skipped: list[Result] = []
        cases = self._screen(model, others, checked, limit, images_at_once(model.device, size), skipped)
        if (first_case := next(cases, None)) is not None:
            for attempt in self.search(model, itertools.chain([first_case], cases), size, seed):
                yield from _drain(skipped)
                logits = [exact_logits(each, attempt.image[None])[0] for each in (model, *others())]
                success = all(self.goal(model).reached(each, attempt.case.label) for each in logits)
                yield _result(attempt, logits[0], success)
        yield from _drain(skipped)

    def _screen(
        self,
        model: Classifier,
        others: Callable[[], list[Classifier]],
        samples: Iterator[Sample],
        limit: int | None,
        at_once: int,
        skipped: list[Result],
    ) -> Iterator[Case]:
        """The samples that are worth attacking. The model sees no more of them than `limit` needs."""
        wanted = float("inf") if limit is None else limit
        examples: dict[int, tuple[Case, ...]] = defaultdict(tuple)
        while batch := list(itertools.islice(samples, int(min(at_once, wanted)))):
            images = quantise(torch.stack([sample.image.detach() for sample in batch]).to(model.device).float())
            scores = exact_logits(model, images)
            predictions = torch.stack([scores.argmax(1), *(exact_logits(each, images).argmax(1) for each in others())])
            for sample, image, logits, seen_as in zip(batch, images, scores, predictions.T.tolist(), strict=True):
                label = seen_as[0] if sample.label is None else sample.label
                if not 0 <= label < len(logits):
                    raise UserError(
                        f"Image {sample.id} has label {label}, but {model.name} has classes 0 to {len(logits) - 1}.\n"
                        "Use labels that are the model's class indices."
                    )
                case = Case(sample.id, image.clone(), label, logits, sample.photo)
                if set(seen_as) != {label}:
                    reason = MISCLASSIFIED
                elif label == self.goal(model).target:
                    reason = ALREADY_TARGET
                elif len(examples[label]) < self.class_images:
                    reason = EXAMPLE
                    examples[label] += (case,)
                else:
                    wanted -= 1
                    yield replace(case, examples=examples[label])
                    continue
                # Any number of these can wait for the search's next result, so they keep no pictures.
                result = _result(Attempt(case, case.image, reason), logits, success=False)
                skipped.append(replace(result, clean=torch.empty(0), adversarial=torch.empty(0)))


def require_plain_trainer(trainer: Trainer) -> None:
    if trainer.num_devices * trainer.num_nodes > 1:
        raise UserError("An attack runs on one device.\nPass --trainer.devices 1, or [N] to choose a GPU.")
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


def _checked(sample: Sample, shape: torch.Size) -> Sample:
    image = sample.image
    if image.ndim != 3 or len(image) != 3 or image.shape != shape:
        raise UserError(f"Image {sample.id} has shape {tuple(image.shape)}.\nAll must be (3, H, W), of one size.")
    if not -_RANGE_SLACK <= image.min() <= image.max() <= 1 + _RANGE_SLACK:
        raise UserError(
            f"Image {sample.id} spans [{image.min():.3g}, {image.max():.3g}], but must lie in [0, 1].\n"
            "Pass images before normalisation, and give the mean and std to lit_adv.Classifier."
        )
    return sample


def _result(attempt: Attempt, logits: Tensor, success: bool) -> Result:
    case = attempt.case
    return Result(
        id=case.id,
        label=case.label,
        prediction=int(logits.argmax()),
        success=success,
        stop_reason=attempt.stop_reason,
        clean_confidence=float(case.logits.softmax(0).max()),
        confidence=float(logits.softmax(0).max()),
        clean=case.image.cpu(),
        adversarial=quantise(attempt.image.detach()).cpu(),
        details=attempt.details,
        svg=attempt.svg,
        mask=None if attempt.mask is None else attempt.mask.cpu(),
    )


def _drain(results: list[Result]) -> Iterator[Result]:
    while results:
        yield results.pop(0)
