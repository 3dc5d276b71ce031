"""What `--model` can name, each turned into the parts of a Classifier."""

import importlib
import inspect
import json
import operator
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from PIL import Image
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config
from torch import Tensor, nn

from lit_adv.data.images import Preprocessing, file_digest
from lit_adv.data.training import TrainingData
from lit_adv.errors import UserError, did_you_mean, gist
from lit_adv.models.checkpoint import read_checkpoint, restore
from lit_adv.models.labels import short_names
from lit_adv.models.onnx import OnnxNetwork
from lit_adv.models.weights import hub_errors, require_timm_name, require_trained

_KINDS = "--model takes a timm name, a Hugging Face image classifier, a .ckpt from fit, an .onnx, or module:function."


@dataclass(frozen=True)
class Training:
    """The data root that a checkpoint was fitted on, and digests of its training and validation images."""

    root: str
    seen: frozenset[str]


@dataclass
class Parts:
    network: Callable[[Tensor], Any]
    classes: list[str] | None = None
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    opaque: bool = False
    training: Training | None = None
    file: str = ""  # The digest of the ONNX file or Python module, which no state dict covers.


def names_code(source: str) -> bool:
    """Whether it has the form module:function."""
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", source))


def is_onnx(source: str) -> bool:
    return Path(source).suffix.lower() == ".onnx"


def import_from_working_directory() -> None:
    """That is where the user's own models, attacks and callbacks are likely to be. Installed packages come first."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load_parts(source: str) -> Parts:
    path = Path(source).expanduser()
    if is_onnx(source):
        network = OnnxNetwork(path)
        preprocessing = Preprocessing(network.size or Preprocessing.size)
        return Parts(network, preprocessing=preprocessing, opaque=True, file=file_digest(path))
    if path.is_file() or path.suffix in (".ckpt", ".pt", ".pth", ".safetensors"):
        return _from_checkpoint(path)
    if names_code(source):
        return _from_function(source)
    if timm.is_model(source) and ":" not in source:
        require_timm_name(source)
        return _from_timm(source)
    if path.is_dir():
        if not (path / "config.json").is_file():
            hint = f" Did you mean {path / 'best.ckpt'}?" if (path / "best.ckpt").exists() else ""
            raise UserError(f"The folder {source} has no config.json, so it is no Hugging Face model.{hint}\n{_KINDS}")
        return _from_hub_layout(str(path), path / "config.json", timm_prefix="local-dir:")
    if re.fullmatch(r"(hf[-_]hub:)?\w[\w.-]*/[\w.-]+", source):
        repository = source.rpartition(":")[2]
        with hub_errors(repository):
            config = Path(hf_hub_download(repository, "config.json"))
        return _from_hub_layout(repository, config, timm_prefix="hf-hub:")
    names = timm.list_pretrained() if "." in source else timm.list_models()
    raise UserError(f"There is no model or file {source}.{did_you_mean(source, names)}\n{_KINDS}")


def _from_checkpoint(path: Path) -> Parts:
    checkpoint = read_checkpoint(path)
    module = restore(checkpoint, str(path))
    mean, std = module.normalise.mean.flatten().tolist(), module.normalise.std.flatten().tolist()
    parts = Parts(module.network, module.classes, mean, std, Preprocessing.paper((module.image_size,) * 2))
    if data := checkpoint.get(TrainingData.__qualname__):  # Absent if the user brought their own loaders.
        parts.preprocessing = Preprocessing(**data["preprocessing"])
        seen = frozenset(digest for split in ("train", "val") for digest in data["splits"][split].values())
        parts.training = Training(data["root"], seen)
    return parts


def _from_function(source: str) -> Parts:
    module_name, function_name = source.split(":")
    import_from_working_directory()
    try:
        module = importlib.import_module(module_name)
        function = operator.attrgetter(function_name)(module)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Could not import {source}: {gist(error)}.\n"
            "The module must be installed or lie in the working directory, and define that function."
        ) from error
    network = function() if _takes_no_arguments(function) else None
    if not callable(network):
        raise UserError(
            f"{source} is not a function that returns a model.\n"
            "It must take no arguments, and return a module or callable from [0, 1] RGB batches to scores."
        )
    classes = getattr(network, "classes", None)
    names = None if classes is None else [str(name) for name in classes]
    file = getattr(module, "__file__", None)
    return Parts(network, names, opaque=True, file=file_digest(Path(file)) if file else "")


def _takes_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return not isinstance(function, nn.Module)


def _from_hub_layout(name: str, config: Path, timm_prefix: str) -> Parts:
    is_timm = "architecture" in json.loads(config.read_bytes())
    return _from_timm(timm_prefix + name) if is_timm else _from_transformers(name)


def _from_timm(name: str) -> Parts:
    with hub_errors(name):
        network: Any = timm.create_model(name, pretrained=True)
    if not network.num_classes:
        raise UserError(f"{name} has no last layer, so it is no classifier.\nGive it one with lit-adv fit.")
    classes = network.pretrained_cfg.get("label_names")
    if not classes and (subset := infer_imagenet_subset(network)):
        classes = short_names(ImageNetInfo(subset).label_descriptions())
    config = resolve_model_data_config(network)
    height, width = config["input_size"][1:]
    resize = int(height / config["crop_pct"]), int(width / config["crop_pct"])
    preprocessing = Preprocessing((height, width), resize, config["crop_mode"] == "squash", config["interpolation"])
    return Parts(network, classes, config["mean"], config["std"], preprocessing)


def _from_transformers(name: str) -> Parts:
    from transformers import AutoImageProcessor, AutoModelForImageClassification  # Slow to import.

    with hub_errors(name):
        network, report = AutoModelForImageClassification.from_pretrained(
            name, output_loading_info=True, trust_remote_code=False, dtype="float32"
        )
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    require_trained(report, name, "classifier")
    classes = short_names([label for _, label in sorted(network.config.id2label.items())])
    parts = Parts(_Logits(network), classes, preprocessing=_preprocessing_of(processor))
    if processor.do_normalize:
        parts.mean, parts.std = processor.image_mean, processor.image_std
    return parts


def _preprocessing_of(processor: Any) -> Preprocessing:
    def sides(size: Any) -> tuple[int, int]:
        edge = size.get("shortest_edge")
        return (edge, edge) if edge else (size["height"], size["width"])

    size = resize = sides(processor.size)
    stretch = not processor.size.get("shortest_edge")
    if getattr(processor, "do_center_crop", False):
        size = sides(processor.crop_size)
    elif crop_share := getattr(processor, "crop_pct", None):  # ConvNeXt's rule, which ResNets share.
        stretch = size[0] >= 384
        resize = size if stretch else (int(size[0] / crop_share), int(size[1] / crop_share))
    return Preprocessing(size, resize, stretch, Image.Resampling(processor.resample).name.lower())


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).logits
