"""Saliency models, each from images (count, 3, H, W) in [0, 1] to maps (count, H, W) in [0, 1]."""

from pathlib import Path

import torch
from lightning.pytorch.utilities import rank_zero_info
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from lit_adv.data.downloads import fetch
from lit_adv.errors import UserError
from lit_adv.models.normalise import Normalise
from lit_adv.models.weights import hub_errors, load_strictly, read_weights, require_trained
from lit_adv.regions.hvpnet import HVPNet

HVPNET_WEIGHTS = (
    "https://github.com/yun-liu/FastSaliency/raw/523b780345bd1a52bf8ecad65fe74a5433c4f268/Pretrained/"
    "HVPNet_with_ImageNet_pretrain.pth"
)
HVPNET_BLOB = "76c3fc3373aa753f17c3c622df68b70a71e02c17"
_SIDE = 336
_CENTRE_WEIGHT, _TEMPERATURE, _SPREADS = 0.5, 0.1, 3


def load_saliency(source: str) -> nn.Module:
    path = Path(source).expanduser()
    if source == "hvpnet":
        rank_zero_info("HVPNet's weights are under CC BY-NC-SA 4.0, which forbids commercial use.")
        cure = "Check the connection, or download the file yourself and pass it as --attack.saliency."
        path = fetch(HVPNET_WEIGHTS, git_blob=HVPNET_BLOB, cure=cure)
    elif not path.is_file() and path.suffix not in (".pth", ".pt", ".safetensors"):
        return _AtOwnSize(DinoSaliency(source))
    network = HVPNet()
    load_strictly(network, {key.removeprefix("module."): value for key, value in read_weights(path).items()}, str(path))
    return _AtOwnSize(network)


class _AtOwnSize(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.normalise = network, Normalise(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.network(self.normalise(interpolate(images, _SIDE, mode="bilinear")))
        if maps.isnan().any():
            raise UserError("The saliency model gives NaN, so its weights are damaged.\nGet a new copy.")
        return interpolate(maps, images.shape[2:], mode="bilinear")[:, 0]


class DinoSaliency(nn.Module):
    """The attention of DINOv2's class token, spread among patches that look alike.

    Raw attention is spiky and covers only the telling parts of an object. Ranks remove the spikes, and the
    spreading fills the object out. A weak prior for the middle settles objects that have no texture.
    """

    def __init__(self, source: str) -> None:
        from transformers import AutoModel  # Slow to import.

        super().__init__()
        with hub_errors(source):
            self.network, report = AutoModel.from_pretrained(
                source, output_loading_info=True, trust_remote_code=False, attn_implementation="eager", dtype="float32"
            )
        if self.network.config.model_type != "dinov2":
            raise UserError(f"{source} is no DINOv2.\n--attack.saliency also takes hvpnet or a file of its weights.")
        require_trained(report, source, "DINOv2")

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(images, output_attentions=True)
        patches = normalize(output.last_hidden_state[:, 1:], dim=-1)
        attention = output.attentions[-1][:, :, 0, 1:].mean(1)
        side = images.shape[-1] // self.network.config.patch_size
        axis = torch.linspace(-1, 1, side, device=images.device)

        scores = attention.argsort(1).argsort(1) / side**2 - _CENTRE_WEIGHT * axis.hypot(axis[:, None]).flatten()
        neighbours = (patches @ patches.mT / _TEMPERATURE).softmax(-1)
        for _ in range(_SPREADS):
            scores = (neighbours * scores[:, None]).sum(-1)
        low, high = scores.aminmax(dim=1, keepdim=True)
        return ((scores - low) / (high - low).clamp(min=1e-6)).view(-1, 1, side, side)
