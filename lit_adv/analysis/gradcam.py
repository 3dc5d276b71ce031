"""Grad-CAM (Selvaraju et al., 2017) for CNNs and transformers, with no layer to name.

Libraries for it need a layer and a reshaping for each transformer. Here the layer is the last one whose output has
places that the score depends on. In a ViT that ends in a class token, that is the last block's first norm.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from lit_adv.data.images import size_of
from lit_adv.errors import UserError
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import logits_of

_MOST_EXTRA_TOKENS = 8  # Class, distillation and register tokens, which come before the patches.


class NoGradCamError(UserError):
    """The model has no gradients, or no layer with a map."""


def grad_cam(model: Classifier, images: Tensor) -> Tensor:
    """For `images` (count, 3, H, W), maps (count, h, w) in [0, 1] of what speaks for the predicted class."""
    return explain(model, images)[1]


def explain(model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
    """The logits, and those maps."""
    outputs: list[Tensor] = []

    def record(layer: nn.Module, _: Any, output: Any) -> None:
        if (
            isinstance(output, Tensor)
            and output.requires_grad
            and (output.ndim == 4 or isinstance(layer, nn.LayerNorm))
        ):
            outputs.append(output)

    layers = model.network.modules() if isinstance(model.network, nn.Module) else ()
    hooks = [layer.register_forward_hook(record) for layer in layers if not isinstance(layer, torch.jit.ScriptModule)]
    try:
        with model.evaluating():
            try:
                logits = logits_of(model, images.to(model.device).clone().requires_grad_())
            except UserError as error:
                raise NoGradCamError(f"{model.name} gives no gradients, so it has no Grad-CAM.") from error
            attention = {(output.shape[1],) * 2 for output in outputs if output.ndim == 3}  # Square, but no map.
            for output in (output for output in reversed(outputs) if output.shape[2:] not in attention):
                if len(output) != len(images) or (features := _as_map(output.detach(), size_of(images))) is None:
                    continue
                [gradient] = torch.autograd.grad(
                    logits.amax(1).sum(), output, retain_graph=True, materialize_grads=True
                )
                if (slopes := _as_map(gradient, size_of(images))) is not None and slopes.any():
                    maps = (slopes.float().mean((2, 3), keepdim=True) * features).sum(1).relu()
                    return logits.detach(), maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-20)
    finally:
        for hook in hooks:
            hook.remove()
    raise NoGradCamError(f"{model.name} has no layer that gives a map of the image, so it has no Grad-CAM.")


def _as_map(output: Tensor, size: tuple[int, int]) -> Tensor | None:
    """`output` as (count, channels, h, w), if it is a grid of the image's shape."""

    def fits(down: int, across: int) -> bool:
        return down * across > 1 and abs(down * size[1] / size[0] - across) < max(1, size[1] / size[0])

    if output.ndim == 4 and fits(*output.shape[2:]):
        return output
    if output.ndim == 4 and fits(*output.shape[1:3]):
        return output.permute(0, 3, 1, 2)
    for extra in range(min(_MOST_EXTRA_TOKENS + 1, output.shape[1]) if output.ndim == 3 else 0):
        patches = output.shape[1] - extra
        down = max(1, round(math.sqrt(patches * size[0] / size[1])))
        if patches % down == 0 and fits(down, patches // down):
            return output[:, extra:].mT.unflatten(2, (down, -1))
    return None
