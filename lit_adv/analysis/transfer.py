"""Whether a run's successes fool other models (the doodle paper's section 7.3), and survive being processed."""

import io
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.data.images import to_tensor
from lit_adv.hardware import images_at_once, in_batches
from lit_adv.models.aligned import Aligned
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import float32_logits
from lit_adv.runs.measures import Record
from lit_adv.runs.run import Run

Change = Callable[[Image.Image], Image.Image]


class Count(NamedTuple):
    """The paper's N_success and N_total. Several copies of one doodle count as one, by their mean."""

    fooled: float
    of: int

    @classmethod
    def by_image(cls, outcomes: Iterable[tuple[str, bool]]) -> "Count":
        """Of pairs of an image's id and whether a picture of it fooled the model."""
        each = defaultdict(list)
        for id, fooled in outcomes:
            each[id].append(fooled)
        return cls(sum(map(statistics.fmean, each.values())), len(each))


def _jpeg(quality: int) -> Change:
    def change(picture: Image.Image) -> Image.Image:
        picture.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file)

    return change


def _resized(factor: float) -> Change:
    def change(picture: Image.Image) -> Image.Image:
        between = [max(1, round(factor * side)) for side in picture.size]
        return picture.resize(between, Image.Resampling.BILINEAR).resize(picture.size, Image.Resampling.BILINEAR)

    return change


CHANGES = {
    **{f"JPEG {quality}": _jpeg(quality) for quality in (90, 75, 50)},
    **{f"Resized to {factor:.0%} and back": _resized(factor) for factor in (0.75, 0.5)},
}


def transfer(run: Run, model: Classifier) -> Count:
    """Of the run's successes whose clean image `model` gets right, those whose attacked image it gets wrong."""
    return _count(run, Aligned(model, run.summary.get("classes")), {"": lambda picture: picture}, targeted=False)[""]


def survival(run: Run, model: Classifier) -> dict[str, Count]:
    """For the run's own `model` and each change: the attacks that still reach their goal.

    An image does not count if the change alone misleads the model.
    """
    return _count(run, model, CHANGES, targeted=True)


def _count(run: Run, model: Classifier, changes: dict[str, Change], targeted: bool) -> dict[str, Count]:
    wins = [record for record in run.records if record["success"]]
    if not wins:
        return dict.fromkeys(changes, Count(0, 0))
    model, at_once = model.accelerated(run.size), images_at_once(model.device, run.size)
    goal = Goal(wins[0].get("target") if targeted else None)

    def reached(goal: Goal, records: list[Record], pictures: list[Image.Image]) -> Tensor:
        logits = float32_logits(model, torch.stack([to_tensor(picture) for picture in pictures]).to(model.device))
        return goal.reached(logits.cpu(), torch.tensor([record["label"] for record in records]))

    def judge(batch: list[Record]) -> dict[str, list[tuple[str, bool]]]:
        clean, attacked = ([run.picture(record, kind) for record in batch] for kind in ("clean", "adversarial"))
        outcomes = {}
        for name, change in changes.items():
            right = ~reached(Goal(), batch, list(map(change, clean)))
            fooled = reached(goal, batch, list(map(change, attacked)))
            outcomes[name] = [(batch[row]["id"], bool(fooled[row])) for row in right.nonzero().flatten().tolist()]
        return outcomes

    with model.evaluating():
        parts = list(in_batches(judge, wins, at_once))
    return {name: Count.by_image(outcome for part in parts for outcome in part[name]) for name in changes}
