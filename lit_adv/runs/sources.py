"""The model and the images of a run: finding them for a new one, and again for a stored one."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from lit_adv.data.images import Preprocessing
from lit_adv.data.layouts import ImageFile
from lit_adv.data.selection import AttackData
from lit_adv.errors import UserError
from lit_adv.models.classifier import Classifier
from lit_adv.models.sources import names_code
from lit_adv.runs.run import Run


@dataclass(frozen=True)
class Listing:
    """All images `found`, the `files` among them to attack, in order, and the class index of each folder."""

    found: list[ImageFile]
    files: list[ImageFile]
    labels: dict[str, int]
    preprocessing: Preprocessing


def listing_for(data: AttackData, model: Classifier, seed: int) -> Listing:
    training = model.training_data
    if training and data.root is None and not Path(training.root).exists():
        raise UserError(f"{model.name} was fitted on {training.root}, which is not there.\nPass --data.root.")
    found = data.find(training.root if training else None)
    folders = data.folders(found)
    files = data.select(found, training.seen if training else (), seed)
    labels = model.label_indices(folders) if folders else {}
    return Listing(found, files, labels, data.preprocessing_for(model.preprocessing))


def describe_sources(model: str, data: AttackData) -> dict[str, Any]:
    """For summary.json: with whole paths, so that another working directory finds them too."""
    paths = {"root": whole_path(data.root), "labels": whole_path(data.labels)}
    return {"model": whole_path(model), "data": vars(data) | paths}


def whole_path(name: Any) -> Any:
    """`name` itself, unless it is a file or a folder."""
    exists = isinstance(name, str) and Path(name).expanduser().exists()
    return str(Path(name).expanduser().resolve()) if exists else name


def data_of(run: Run, root: str | None = None) -> AttackData:
    """`root` is for images that have moved."""
    stored = run.summary.get("sources", {}).get("data")
    if stored is None and root is None:
        raise UserError(f"{run.path} does not say where its images are.\nPass --data.root.")
    known = {field.name: stored[field.name] for field in fields(AttackData) if field.name in (stored or ())}
    settings: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in known.items()}
    settings |= {"root": root or settings["root"], "image_size": run.size}
    return AttackData(**settings)


def model_of(run: Run, source: str | None, device: torch.device, option: str = "--model") -> Classifier:
    """The run's model, which `source` names if it has moved. A stored run never chooses code to import."""
    sources = run.summary.get("sources", {})
    if source is None:
        if (source := sources.get("model")) is None:
            raise UserError(f"{run.path} does not say where its model is.\nPass {option}.")
        if names_code(source):
            raise UserError(
                f"{run.path} attacked {source}, and loading that runs code.\nIf you trust it, pass {option}."
            )
        if Path(source).is_absolute() and not Path(source).exists():
            raise UserError(f"{run.path} attacked {source}, which has gone.\nPass {option} with its new place.")
    data = sources.get("data", {})
    model = Classifier.load(source, data.get("mean"), data.get("std"))
    # A model that was bound in Python has no source, and may be wrapped otherwise than its file's.
    if sources and not model.has_contents_of(run.settings["model"]):
        raise UserError(f"{source} is not the model that {run.path} attacked: its contents differ.\nPass that one.")
    return model.to(device)
