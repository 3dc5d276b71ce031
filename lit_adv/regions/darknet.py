"""YOLO networks from darknet's cfg and weights files."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from lit_adv.errors import UserError

Section = dict[str, str]
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": lambda: nn.LeakyReLU(0.1),
    "mish": nn.Mish,
}


class Darknet(nn.Module):
    """From RGB in [0, 1] of `size` to boxes and their scores.

    A box is its centre, width and height, in shares of the image: (count, boxes, 4). Scores are
    (count, boxes, classes).
    """

    def __init__(self, cfg: Path, weights: Path, epsilon: float = 1e-5) -> None:
        super().__init__()
        for path in (weights, cfg):
            if not path.is_file():
                raise UserError(f"There is no file {path}.\nA darknet model is NAME.weights with NAME.cfg beside it.")
        try:
            net, *self.sections = _read_cfg(cfg)
            self.size = int(net["height"]), int(net["width"])
            self.inputs = [_inputs(section, index) for index, section in enumerate(self.sections)]
            self.layers = nn.ModuleList(self._build())
        except (KeyError, IndexError, ValueError) as error:
            raise UserError(f"{cfg} is no darknet cfg that lit-adv can run: {error!r}.\nUse YOLOv4's.") from error
        self._load(weights, epsilon)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        last_use = {source: index for index, sources in enumerate(self.inputs) for source in sources}
        outputs, found = {-1: images}, []
        for index, (section, layer, sources) in enumerate(zip(self.sections, self.layers, self.inputs, strict=True)):
            parts = [outputs[source] for source in sources]
            outputs = {source: output for source, output in outputs.items() if last_use.get(source, -1) > index}
            if section["type"] == "yolo":
                found.append(_decode(parts[0], section, self.size))
            elif section["type"] == "shortcut":
                outputs[index] = layer(parts[0] + parts[1])
            else:
                outputs[index] = layer(torch.cat(parts, 1) if len(parts) > 1 else parts[0])
        boxes, scores = zip(*found, strict=True)
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def _build(self) -> list[nn.Module]:
        layers: list[nn.Module] = []
        channels = {-1: 3}
        for index, (section, sources) in enumerate(zip(self.sections, self.inputs, strict=True)):
            kind, size, stride = section["type"], int(section.get("size", 1)), int(section.get("stride", 1))
            channels[index] = sum(channels[source] for source in sources[: 1 if kind == "shortcut" else None])
            if kind == "convolutional":
                padding = size // 2 if int(section.get("pad", 0)) else int(section.get("padding", 0))
                filters, groups = int(section["filters"]), int(section.get("groups", 1))
                convolution = nn.Conv2d(channels[index], filters, size, stride, padding, groups=groups)
                layers.append(nn.Sequential(convolution, _ACTIVATIONS[section["activation"]]()))
                channels[index] = filters
            elif kind == "maxpool":  # darknet pads by size - 1 in all, and the odd pixel goes last.
                pad = nn.ConstantPad2d(((size - 1) // 2, size // 2) * 2, -torch.inf)
                layers.append(nn.Sequential(pad, nn.MaxPool2d(size, stride)))
            elif kind == "upsample":
                layers.append(nn.Upsample(scale_factor=stride))
            elif kind in ("shortcut", "route", "dropout", "yolo") and not {"groups", "new_coords"} & section.keys():
                layers.append(_ACTIVATIONS[section.get("activation", "linear")]())
            else:
                raise ValueError(f"layer {index} is an unsupported [{kind}]")
        return layers

    @torch.no_grad()
    def _load(self, path: Path, epsilon: float) -> None:
        """Each convolution stores its bias, any BatchNorm's scale, mean and variance, and its kernel."""
        convolutions: list[tuple[Any, int]] = [
            (layer.get_submodule("0"), 4 if int(section.get("batch_normalize", 0)) else 1)
            for layer, section in zip(self.layers, self.sections, strict=True)
            if section["type"] == "convolutional"
        ]
        sizes = [size for c, vectors in convolutions for size in (vectors * c.bias.numel(), c.weight.numel())]
        words = np.fromfile(path, "<f4")
        major, minor = words[:2].view("<i4").tolist() if len(words) >= 2 else (0, 0)
        values = torch.from_numpy(words[5 if major * 10 + minor >= 2 else 4 :])
        if len(values) != sum(sizes) or not values.isfinite().all():
            raise UserError(
                f"{path} is damaged or belongs to another cfg: it has {int(values.isfinite().sum()):,} finite "
                f"weights, and the cfg needs {sum(sizes):,}.\nGet a new copy of both."
            )
        chunks = iter(values.split(sizes))
        for convolution, vectors in convolutions:
            bias, *norm = next(chunks).view(vectors, -1)
            kernel = next(chunks).view_as(convolution.weight)
            if norm:
                scale, mean, variance = norm
                kernel, bias = fuse_conv_bn_weights(kernel, None, mean, variance, epsilon, scale, bias)
            convolution.load_state_dict({"weight": kernel, "bias": bias})


def _read_cfg(path: Path) -> list[Section]:
    sections: list[Section] = []
    for line in path.read_text("utf-8-sig").splitlines():
        if line := re.sub(r"[#;].*|\s", "", line):
            if line.startswith("["):
                sections.append({"type": line.strip("[]")})
            else:
                key, value = line.split("=")
                sections[-1][key] = value
    return sections


def _inputs(section: Section, index: int) -> list[int]:
    """The layers that a layer reads. -1 is the image."""
    named = {"route": section.get("layers"), "shortcut": f"-1,{section.get('from')}"}.get(section["type"]) or "-1"
    return [number if number >= 0 else index + number for number in map(int, named.split(","))]


def _decode(output: Tensor, section: Section, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    anchors = output.new_tensor([float(n) for n in section["anchors"].split(",")]).view(-1, 2)
    anchors = anchors[[int(n) for n in section["mask"].split(",")]]
    rows, columns = output.shape[2:]
    raw = output.unflatten(1, (len(anchors), -1)).permute(0, 3, 4, 1, 2)
    cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1).view(rows, columns, 1, 2)
    stretch = float(section.get("scale_x_y", 1))
    centres = (raw[..., :2].sigmoid() * stretch - (stretch - 1) / 2 + cells.to(raw)) / raw.new_tensor([columns, rows])
    sides = raw[..., 2:4].exp() * anchors / raw.new_tensor(size[::-1])
    return torch.cat([centres, sides], -1).flatten(1, 3), (raw[..., 4:5].sigmoid() * raw[..., 5:].sigmoid()).flatten(
        1, 3
    )
