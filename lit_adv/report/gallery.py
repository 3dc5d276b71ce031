"""Results as captioned pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from PIL import Image

from lit_adv.analysis.gradcam import grad_cam
from lit_adv.data.images import to_tensor
from lit_adv.models.classifier import Classifier
from lit_adv.report.pictures import FOOLED_RED, Panel, enlarged_change, faded_outside, with_heat
from lit_adv.runs.copies import SIMULATED
from lit_adv.runs.measures import Record, is_doodle, is_perturbation, is_robust
from lit_adv.runs.run import Run

_SORTS = {
    "Queries": "queries",
    "Passes": "passes",
    "Ink": "area",
    "Robustness": "robustness",
    "L2": "l2",
    "Distance": "distance",
    "Confidence": "confidence",
}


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
    return [Panel(clean, before, record["id"]), _attacked(run, record)]


def cards(run: Run, records: Sequence[Record], model: Classifier | None) -> Iterator[Card]:
    """With the run's `model`, each has Grad-CAM too."""
    for record in records:
        panels = before_and_after(run, record)
        if is_perturbation(record):
            panels.append(Panel(enlarged_change(run.picture(record, "clean"), panels[1].picture), "change, enlarged"))
        if model is not None:
            panels += _heat(model, {"before": run.picture(record, "clean"), "after": panels[1].picture})
        yield _card(run, record, _verdict(record), panels, _outcome(record))


def copy_cards(run: Run, copies: Sequence[Record], model: Classifier | None) -> Iterator[Card]:
    """Each copy beside its original and, with `model`, the doodle paper's Figure 7."""
    originals = {record["id"]: record for record in run.records}
    for copy in copies:
        kind = "simulated" if copy["source"] == SIMULATED else "human"
        pair = {"computer": _attacked(run, originals[copy["id"]]), kind: _attacked(run, copy)}
        panels = [panel._replace(title=f"{name}: {panel.title}") for name, panel in pair.items()]
        if model is not None:
            panels += _heat(model, {name: panel.picture for name, panel in pair.items()})
        away = "" if copy["distance"] is None else f", {copy['distance']:.1f} px from the original"
        text = f"{copy['participant']}: {_verdict(copy)}{away}"
        yield _card(run, copy, text, panels, f"{kind} copy, {_outcome(copy)}")


def _card(run: Run, record: Record, text: str, panels: list[Panel], outcome: str) -> Card:
    facets = {"Run": run.name, "Class": run.class_name(record["label"]), "Outcome": outcome}
    numbers = {title: record[field] for title, field in _SORTS.items() if record.get(field) is not None}
    return Card(record["id"], text, panels, facets, numbers)


def _attacked(run: Run, record: Record) -> Panel:
    title = f"{run.class_name(record['prediction'])}  {record['confidence']:.0%}"
    return Panel(
        run.picture(record, "adversarial"), title, _verdict(record), FOOLED_RED if record["success"] else "black"
    )


def _heat(model: Classifier, pictures: dict[str, Image.Image]) -> list[Panel]:
    maps = grad_cam(model, torch.stack([to_tensor(picture) for picture in pictures.values()]))
    pairs = zip(pictures.items(), maps, strict=True)
    return [Panel(with_heat(picture, heat), f"Grad-CAM {name}") for (name, picture), heat in pairs]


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
