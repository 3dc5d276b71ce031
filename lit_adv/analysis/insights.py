"""The doodle paper's section 6, automated: doodles that turn a whole class into another.

Three separate sets of a class's images are used. The run's made the doodles. Others rank them. The rest, which took
no part in any choice, give the figures that are reported.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import torch
from torch import Tensor

from lit_adv.analysis.intervals import Estimate, lead
from lit_adv.data.images import image_digest, quantise, size_of, to_tensor
from lit_adv.data.layouts import ImageFile
from lit_adv.data.reader import Reader
from lit_adv.hardware import images_at_once, in_batches
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import exact_logits
from lit_adv.runs.folder import RunFolder
from lit_adv.runs.measures import Record
from lit_adv.runs.result import EXAMPLE
from lit_adv.runs.run import Run
from lit_adv.runs.sources import Listing
from lit_adv.seeding import generator_for
from lit_adv.strokes.records import read_doodle
from lit_adv.strokes.sampling import random_like

LEAST_IMAGES = 6  # A class needs so many other images.
CONTROLS = 4  # Random doodles on each image of the test.
_DOODLES = 4  # The most that are tried of a group, the most robust first.


@dataclass(frozen=True)
class Trial:
    """On `count` images: the `hits` that a doodle turned into its class, and those that it `fooled` in any way.

    The `chance_` figures are the same for random doodles of the same ink.
    """

    count: int
    hits: int
    fooled: int
    chance_hits: float
    chance_fooled: float

    @property
    def lead(self) -> Estimate:
        return lead(self.hits, self.chance_hits, self.count)


@dataclass(frozen=True)
class Finding:
    """The doodle of `record`, with the images of its `test` as drawn on, and the model's `predictions` for them."""

    record: Record
    ranking: Trial
    test: Trial
    pictures: Tensor
    predictions: list[int]


def find_insights(run: Run, model: Classifier, listing: Listing, findings: int, images: int) -> list[Finding]:
    """The best `findings`, as ranked. Each is ranked on up to half of `images`, and tested on up to that many."""
    groups: dict[int, dict[int, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in sorted(run.records, key=lambda record: -record["robustness"]):
        if record["success"]:  # A class-wide doodle is in many results.
            groups[record["label"]][record["prediction"]].setdefault(str(record["control_points"]), record)

    model = model.accelerated(listing.preprocessing.size)
    ranked = []
    for label, others in _other_images(run, model, listing, set(groups), images + images // 2):
        ranking, test = others[: len(others) // 3], others[len(others) // 3 :]
        for records in groups[label].values():
            trials = [(_try(model, record, ranking, 1)[0], record) for record in list(records.values())[:_DOODLES]]
            trial, record = max(trials, key=lambda pair: _merit(pair[0]))
            if trial.hits > trial.chance_hits:
                ranked.append((trial, record, test))
        ranked = sorted(ranked, key=lambda each: _merit(each[0]), reverse=True)[:findings]
    return [Finding(record, trial, *_try(model, record, test, CONTROLS)) for trial, record, test in ranked]


def _merit(trial: Trial) -> float:
    """The low end of the lead, so that 2 hits of 2 do not outrank 9 of 10."""
    return trial.lead.low or 0


def _try(model: Classifier, record: Record, images: Tensor, controls: int) -> tuple[Trial, Tensor, list[int]]:
    images = images.to(model.device)
    doodle, pen = read_doodle(record, model.device)
    generator = generator_for(record["id"], "controls", controls)
    pictures = pen.draw(images, doodle)
    own = _predictions(model, pictures)
    drawn = (
        pen.draw(images, random_like(doodle, len(images), pen, size_of(images), generator)) for _ in range(controls)
    )
    chance = torch.cat([_predictions(model, each) for each in drawn])
    hits, chance_hits = (int((each == record["prediction"]).sum()) for each in (own, chance))
    fooled, chance_fooled = (int((each != record["label"]).sum()) for each in (own, chance))
    trial = Trial(len(images), hits, fooled, chance_hits / controls, chance_fooled / controls)
    return trial, pictures.cpu(), own.tolist()


def _other_images(
    run: Run, model: Classifier, listing: Listing, labels: set[int], most: int
) -> Iterator[tuple[int, Tensor]]:
    """For each of `labels` that has enough, up to `most` different, correctly classified images not of the run.

    The run's images are told by their pixels, since another data root gives them other ids. The examples of a
    class-wide run have no pictures, and go by their class and their file's name.
    """
    seen = {image_digest(to_tensor(run.picture(r, "clean"))) for r in run.records if r["label"] in labels}
    skipped = RunFolder(run.path).skipped()
    examples = {(r["label"], PurePosixPath(r["id"]).name) for r in skipped if r["stop_reason"] == EXAMPLE}
    kept: dict[int, list[Tensor]] = {label: [] for label in labels}

    # A class at a time, so that few images wait in memory. Images without labels come last, and can be of any.
    by_label: dict[int | None, list[ImageFile]] = {label: [] for label in (*sorted(labels), None)}
    for file in listing.files:
        by_label.get(listing.labels.get(file.class_name or ""), []).append(file)
    for label, files in by_label.items():
        at_once = images_at_once(model.device, listing.preprocessing.size)
        samples = iter(Reader(files, listing.labels, listing.preprocessing, lambda *_: None, min(at_once, most)))
        while (label in kept or (label is None and kept)) and (batch := list(itertools.islice(samples, at_once))):
            images = quantise(torch.stack([sample.image for sample in batch]))
            for sample, image, seen_as in zip(batch, images, _predictions(model, images).tolist(), strict=True):
                is_new = image_digest(image) not in seen and (seen_as, PurePosixPath(sample.id).name) not in examples
                if is_new and label in (None, seen_as) and seen_as in kept:
                    seen.add(image_digest(image))
                    kept[seen_as].append(image)
                    if len(kept[seen_as]) == most:
                        yield seen_as, torch.stack(kept.pop(seen_as))
        for finished in list(kept) if label is None else [label] if files else []:
            if len(others := kept.pop(finished, [])) >= LEAST_IMAGES:
                yield finished, torch.stack(others)


def _predictions(model: Classifier, images: Tensor) -> Tensor:
    def predict(part: Tensor) -> Tensor:
        return exact_logits(model, part.to(model.device)).argmax(1)

    with model.evaluating():
        return torch.cat(list(in_batches(predict, images, images_at_once(model.device, size_of(images)))))
