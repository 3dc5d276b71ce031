"""Faster copies of a frozen network."""

import copy
from typing import Any, TypeVar

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

Network = TypeVar("Network", bound=nn.Module)


@torch.inference_mode(False)
@torch.no_grad()
def frozen_copy(network: Network, size: tuple[int, int]) -> Network:
    """A copy of `network` for images of `size`: in eval mode, channels-last, and with BatchNorm folded away."""
    device = next(network.parameters()).device
    probe = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device)
    plain = copy.deepcopy(network).eval()
    expected, pairs = _trace_pairs(plain, probe)
    folded = copy.deepcopy(plain)
    for convolution, norm in pairs:
        _fold(folded, convolution, norm)
    # A trace cannot see a convolution's output being used elsewhere too, but the scores show it.
    same = (folded(probe) - expected).abs().max() <= 1e-2 * expected.std()
    return (folded if same else plain).requires_grad_(False).to(memory_format=torch.channels_last)


def _trace_pairs(network: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[str, str]]]:
    """The scores of `probe`, and the names of each convolution and the BatchNorm that it feeds.

    torch.fx finds such pairs too, but cannot trace Hugging Face models or timm's BatchNormAct2d.
    """
    names = {layer: name for name, layer in network.named_modules()}
    produced: list[tuple[Tensor, str]] = []
    pairs: list[tuple[str, str]] = []

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            produced.append((output, names[layer]))
        elif layer.running_mean is not None:
            pairs.extend((name, names[layer]) for tensor, name in produced if tensor is inputs[0])

    foldable = (nn.Conv2d, Conv2dSame, nn.BatchNorm2d, BatchNormAct2d)
    hooks = [layer.register_forward_hook(record) for layer in names if type(layer) in foldable]
    scores = network(probe)
    for hook in hooks:
        hook.remove()
    return scores, list(dict.fromkeys(pairs))


def _fold(network: nn.Module, convolution_name: str, norm_name: str) -> None:
    convolution: Any = network.get_submodule(convolution_name)
    norm: Any = network.get_submodule(norm_name)
    if not isinstance(norm, nn.BatchNorm2d):  # Shared by two convolutions, and folded into the first.
        return
    assert norm.running_mean is not None and norm.running_var is not None
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight,
        convolution.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    network.set_submodule(norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
