"""Results as captioned pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from lit_adv.analysis.gradcam import grad_cam
from lit_adv.data.images import to_tensor
from lit_adv.models.classifier import Classifier
from lit_adv.report.pictures import FOOLED, Panel, enlarged_change, faded_outside, with_heat
from lit_adv.runs.measures import Record, is_doodle, is_perturbation, is_robust
from lit_adv.runs.run import Run

_SORTS = {"Queries": "queries", "Passes": "passes", "Ink": "area", "Robustness": "robustness", "L2": "l2"}


@dataclass(frozen=True)
class Card:
    """A gallery can be filtered by its `facets`, and sorted by those and by its `numbers`."""

    title: str
    text: str
    panels: list[Panel]
    facets: dict[str, str]
    numbers: dict[str, float]


def before_and_after(run: Run, record: Record) -> list[Panel]:
    """What lies outside a region is faded in the clean picture."""
    clean = run.picture(record, "clean")
    if record.get("region_area", 1) < 1:
        clean = faded_outside(clean, run.picture(record, "mask"))
    before = f"{run.class_name(record['label'])}  {record['clean_confidence']:.0%}"
    after = f"{run.class_name(record['prediction'])}  {record['confidence']:.0%}"
    return [
        Panel(clean, before, record["id"]),
        Panel(run.picture(record, "adversarial"), after, _verdict(record), FOOLED if record["success"] else "black"),
    ]


def cards(run: Run, records: Sequence[Record], model: Classifier | None) -> Iterator[Card]:
    """With the run's `model`, each has Grad-CAM too."""
    for record in records:
        panels = before_and_after(run, record)
        if is_perturbation(record) or model is not None:
            pair = run.picture(record, "clean"), panels[1].picture
        if is_perturbation(record):
            panels.append(Panel(enlarged_change(*pair), "change, enlarged"))
        if model is not None:
            maps = grad_cam(model, torch.stack([to_tensor(picture) for picture in pair]))
            panels += map(Panel, map(with_heat, pair, maps), ("Grad-CAM before", "Grad-CAM after"))
        facets = {"Run": run.name, "Class": run.class_name(record["label"]), "Outcome": _outcome(record)}
        numbers = {title: record[field] for title, field in _SORTS.items() if field in record}
        yield Card(record["id"], _verdict(record), panels, facets, numbers | {"Confidence": record["confidence"]})


def _outcome(record: Record) -> str:
    if is_doodle(record) and record["success"]:
        return "fooled robustly" if is_robust(record) else "fooled, not robustly"
    return "fooled" if record["success"] else "not fooled"


def _verdict(record: Record) -> str:
    verdict = "fooled" if record["success"] else "not fooled"
    if is_doodle(record):
        verdict += f", robustness {record['robustness']:.2f}, ink {record['area']:.1%}"
    if is_perturbation(record):
        verdict += f", {record['queries']:,} queries, L2 {record['l2']:.2f}"
    return verdict
