"""Finding the samples that are worth attacking, and judging what became of them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.data.images import quantise, size_of
from lit_adv.data.samples import Photo, Sample, digest_of
from lit_adv.errors import UserError
from lit_adv.hardware import images_at_once, in_batches
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits
from lit_adv.runs.result import ALREADY_TARGET, EXAMPLE, MISCLASSIFIED, Result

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


Attempts = Iterator[list[Attempt]]  # Those that finish together are judged together.


@dataclass
class Judge:
    """`others` and `goal` are asked for only after `model` has answered, when its classes are known."""

    model: Classifier
    others: Callable[[], list[Classifier]]
    goal: Callable[[], Goal]
    skipped: list[Result] = field(default_factory=list)

    def screen(self, samples: Iterator[Sample], limit: int | None, class_images: int) -> Iterator[Case]:
        """The rest go to `skipped`. No more samples are taken than `limit` needs."""
        wanted = float("inf") if limit is None else limit
        examples: dict[int, tuple[Case, ...]] = defaultdict(tuple)
        while wanted and (first := next(samples, None)) is not None:
            at_once = int(min(images_at_once(self.model.device, size_of(first.image)), wanted))
            batch = [first, *itertools.islice(samples, at_once - 1)]
            for case, is_right in itertools.chain.from_iterable(in_batches(self._look, batch, at_once)):
                if not is_right:
                    reason = MISCLASSIFIED
                elif case.label == self.goal().target:
                    reason = ALREADY_TARGET
                elif len(examples[case.label]) < class_images:
                    reason = EXAMPLE
                    examples[case.label] += (case,)
                else:
                    wanted -= 1
                    yield replace(case, examples=examples[case.label])
                    continue
                # Any number of these can wait for the search's next result, so they keep no pictures.
                result = _result(Attempt(case, case.image, reason), case.logits, success=False)
                self.skipped.append(replace(result, clean=torch.empty(0), adversarial=torch.empty(0)))

    def verdicts(self, attempts: list[Attempt]) -> list[Result]:
        pictures = torch.stack([attempt.image for attempt in attempts])
        scores = zip(*(exact_logits(each, pictures) for each in (self.model, *self.others())), strict=True)
        return [
            _result(attempt, logits[0], all(self.goal().reached(each, attempt.case.label) for each in logits))
            for attempt, logits in zip(attempts, scores, strict=True)
        ]

    def drain(self) -> Iterator[Result]:
        while self.skipped:
            yield self.skipped.pop(0)

    def _look(self, samples: list[Sample]) -> list[tuple[Case, bool]]:
        """Each sample as a case, and whether all models get it right."""
        images = quantise(torch.stack([sample.image.detach() for sample in samples]).to(self.model.device).float())
        scores = exact_logits(self.model, images)
        predictions = torch.stack([scores.argmax(1), *(exact_logits(each, images).argmax(1) for each in self.others())])
        looks = []
        for sample, image, logits, seen_as in zip(samples, images, scores, predictions.T.tolist(), strict=True):
            label = seen_as[0] if sample.label is None else sample.label
            if not 0 <= label < len(logits):
                raise UserError(
                    f"Image {sample.id} has label {label}, but {self.model.name} has classes 0 to {len(logits) - 1}.\n"
                    "Use labels that are the model's class indices."
                )
            looks.append((Case(sample.id, image.clone(), label, logits, sample.photo), set(seen_as) == {label}))
        return looks


def checked(sample: Sample, first: Sample) -> Sample:
    if not isinstance(image := sample.image, Tensor):
        raise UserError(f"Image {sample.id} is a {type(image).__name__}.\nPass tensors (3, H, W) in [0, 1].")
    if image.ndim != 3 or len(image) != 3 or image.shape != first.image.shape:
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
        digest=digest_of(case.image, case.photo),
    )
