"""The timm networks that are fine-tuned, and the pretrained weights that they start from."""

import re
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from timm.models.vision_transformer import VisionTransformer

from lit_adv.data.downloads import fetch
from lit_adv.models import byol
from lit_adv.models.vit import fit_to_vit
from lit_adv.models.weights import hub_errors, load_strictly, read_weights, require_timm_name

_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".tar", ".bin", ".pkl", ".safetensors")


def build_network(architecture: str, outputs: int, image_size: int, pretrained: bool = False) -> Any:
    require_timm_name(architecture)
    config = timm.get_pretrained_cfg(architecture)
    size: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    return timm.create_model(architecture, pretrained=pretrained, num_classes=outputs, **size)


def load_backbone(network: Any, state: dict[str, Any], source: str) -> None:
    """Loads all of `network` but its last layer."""
    heads = network.pretrained_cfg["classifier"]
    skip = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    state = byol.encoder_weights(state)
    if isinstance(network, VisionTransformer):
        state = fit_to_vit(state, network)
    load_strictly(network, state, source, skip)


def read_pretrained(weights: str) -> dict[str, Any]:
    """The content of a file, a URL or a Hugging Face repository."""
    path = Path(weights).expanduser()
    byol.refuse_deepmind_pickle(path)
    if weights.startswith(("https://", "http://")):
        # By torch's convention, a published file's name ends with the start of its SHA-256.
        checksum = re.search(r"-([0-9a-f]{8,})\.\w+(\?|$)", weights)
        cure = "Check the connection, or download the file yourself and pass it as --model.weights."
        path = fetch(weights, sha256=checksum[1] if checksum else None, cure=cure)
    elif path.is_dir():
        path /= "model.safetensors"
    elif not path.exists() and path.suffix not in _WEIGHT_SUFFIXES:
        with hub_errors(weights):
            path = Path(hf_hub_download(weights, "model.safetensors"))
    return read_weights(path)
