"""Judging a copy of a doodle."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from lit_adv.attacks.goal import Goal
from lit_adv.data.images import size_of, to_tensor
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits
from lit_adv.runs.copies import SIMULATED, save_copy
from lit_adv.runs.measures import Record, is_doodle
from lit_adv.runs.run import Run
from lit_adv.seeding import generator_for, stable_hash
from lit_adv.strokes.freehand import draw_strokes
from lit_adv.strokes.hand import simulated_copy
from lit_adv.strokes.records import read_doodle

_INKED = 0.25  # The change in a channel that is a stroke, and not JPEG or resampling.


def worth_copying(run: Run) -> list[Record]:
    """As in the paper, the doodles that fooled the model. They are shuffled, the same way every time."""
    wins = (record for record in run.records if record["success"] and is_doodle(record))
    return sorted(wins, key=lambda record: stable_hash("study", record["id"]))


def score_copy(run: Run, model: Classifier, record: Record, picture: Tensor, origin: Record) -> Record:
    """Judges and saves `picture`, a copy of `record`'s doodle.

    `origin` has its `source` and `participant`, and whatever else is to be kept.
    """
    with model.evaluating():
        [logits] = exact_logits(model, picture[None].to(model.device))
    clean, original = (to_tensor(run.picture(record, kind)) for kind in ("clean", "adversarial"))
    copy = {key: record.get(key) for key in ("id", "label", "target", "clean", "clean_confidence")} | {
        "prediction": int(logits.argmax()),
        "confidence": float(logits.softmax(0).max()),
        "success": bool(Goal(record.get("target")).reached(logits, record["label"])),
        "distance": distance(visible_ink(picture, clean), visible_ink(original, clean)),
    }
    return save_copy(run, copy | origin, picture)


def simulate(run: Run, model: Classifier, hands: int) -> Iterator[Record]:
    """A copy of every doodle that is worth it, by each of so many simulated hands."""
    for record in worth_copying(run):
        clean, (doodle, pen) = to_tensor(run.picture(record, "clean")), read_doodle(record)
        for hand in range(1, hands + 1):
            strokes = simulated_copy(doodle, pen.width, size_of(clean), generator_for(record["id"], "hand", hand))
            origin = {"source": SIMULATED, "participant": f"simulated hand {hand}"}
            yield score_copy(run, model, record, draw_strokes(clean, strokes)[0], origin)


def visible_ink(picture: Tensor, clean: Tensor) -> Tensor:
    """Where (H, W) strokes show. A flattened file tells no more, so every copy and its original are measured by it."""
    return (picture - clean).abs().amax(0) > _INKED


def distance(ink: Tensor, other: Tensor) -> float | None:
    """In pixels: the mean way from each drawing's ink to the other's nearest, averaged over both directions.

    >>> import torch
    >>> distance(torch.eye(5)[:1] > 0, torch.eye(5)[3:4] > 0)
    3.0
    """
    if not (ink.any() and other.any()):
        return None
    masks = [ink.numpy(), other.numpy()]
    return float(np.mean([distance_transform_edt(~to)[start].mean() for start, to in (masks, masks[::-1])]))
