"""BYOL ResNet-50 weights, in the layouts that they are published in."""

import re
from pathlib import Path
from typing import Any, Literal

from timm.layers import Conv2dSame
from timm.layers.pool2d_same import MaxPool2dSame
from torch import Tensor, nn

from lit_adv.errors import UserError

Framework = Literal["torch", "tensorflow"]

# lightning-bolts, then mmpretrain and lightly. Their heads and target networks lie outside these prefixes.
_ENCODER_PREFIXES = ("online_network.encoder.", "backbone.")


def refuse_deepmind_pickle(path: Path) -> None:
    if path.suffix == ".pkl":
        raise UserError(
            f"{path} is a pickle, which can run code when it is opened.\nIf it is DeepMind's BYOL file, convert "
            "it with https://github.com/ajtejankar/byol-convert and pass the result as --model.weights."
        )


def encoder_weights(content: dict[str, Any]) -> dict[str, Tensor]:
    """The online encoder's weights under torchvision's keys. Bare keys pass as they are."""
    state = {re.sub(r"^module\.", "", key): value for key, value in content.get("state_dict", content).items()}
    for prefix in _ENCODER_PREFIXES:
        if any(key.startswith(prefix) for key in state):
            return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    return state


def needs_same_padding(content: dict[str, Any], bare_keys: Framework | None, source: str) -> bool:
    """DeepMind's converted weights fit a stock ResNet, and silently give other features in one."""
    if "layer1.0.conv1.weight" not in content:
        return False
    # byol-convert leaves out the step counts that torch saves. So do torchvision's oldest files.
    if bare_keys is None and "bn1.num_batches_tracked" not in content:
        raise UserError(
            f"{source} may be DeepMind's converted BYOL weights, which need TensorFlow's padding.\n"
            "Pass --model.bare_keys tensorflow if it is, and --model.bare_keys torch if it is not."
        )
    return bare_keys == "tensorflow"


def pad_like_tensorflow(network: nn.Module) -> None:
    """Gives strided layers "SAME" padding, which is one pixel less at the top and left than torch's."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.MaxPool2d):
            network.set_submodule(name, MaxPool2dSame(layer.kernel_size, layer.stride))
        elif isinstance(layer, nn.Conv2d) and layer.stride != (1, 1) and layer.kernel_size != (1, 1):
            size, stride = layer.kernel_size[0], layer.stride[0]
            same = Conv2dSame(layer.in_channels, layer.out_channels, size, stride, groups=layer.groups)
            same.weight, same.bias = layer.weight, layer.bias
            network.set_submodule(name, same)
