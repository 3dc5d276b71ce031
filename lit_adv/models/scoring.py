"""Asking a model for scores: exactly for what is reported, and quickly for gradients."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from lit_adv.data.images import quantise
from lit_adv.errors import UserError
from lit_adv.hardware import has_fast_bfloat16
from lit_adv.models.classifier import Classifier

Precision = Literal["auto", "float32", "bfloat16"]


def exact_logits(model: Classifier, images: Tensor) -> Tensor:
    """The float32 logits of `images` as 8-bit files would give them back."""
    return float32_logits(model, quantise(images))


def float32_logits(model: Classifier, images: Tensor) -> Tensor:
    logits = unchecked_logits(model, images)
    if not are_scores(logits).all():
        raise broken(model)
    return logits


def unchecked_logits(model: Classifier, images: Tensor) -> Tensor:
    """The check would wait for a GPU, so a search makes it along with its other reads."""
    with torch.no_grad(), without_tf32():
        return model(images)


def are_scores(logits: Tensor) -> Tensor:
    return logits.amax(-1).isfinite()  # -inf is a fair score for a class, but not for all.


def broken(model: Classifier) -> UserError:
    return UserError(f"{model.name} returned NaN or infinite scores.\nCheck it on RGB images in [0, 1].")


def for_gradients(model: Classifier, size: tuple[int, int], precision: Precision) -> Classifier:
    """`model` accelerated, in the precision that a search should take its gradients in."""
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16(model.device) and not model.opaque else "float32"
    return model.accelerated(size, getattr(torch, precision))


def logits_of(model: Classifier, images: Tensor) -> Tensor:
    """The logits (..., classes) of `images` (..., 3, H, W), with a gradient if the images have one."""
    refusal = (
        f"{model.name} gives no gradients, which this attack needs.\n"
        "Use a torch module, without no_grad. For a doodle, --attack.gradients false does without them."
    )
    try:
        logits = model(images.flatten(0, -4))
    except RuntimeError as error:
        if "requires grad" in str(error):  # It left torch, as with .numpy().
            raise UserError(refusal) from error
        raise
    # A user's model may have a trainable head, and yet run its backbone under no_grad.
    if images.requires_grad and not (logits.requires_grad and (not model.opaque or _depends(logits, images))):
        raise UserError(refusal)
    return logits.unflatten(0, images.shape[:-3])


def _depends(output: Tensor, input: Tensor) -> bool:
    wanted, waiting, seen = get_gradient_edge(input).node, [output.grad_fn], set()
    while waiting and (node := waiting.pop()) is not wanted:
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return node is wanted


@contextmanager
def without_tf32() -> Iterator[None]:
    """GPUs run float32 convolutions with a 10-bit mantissa by default, and matrix products too on request."""
    backends: Any = torch.backends
    # Reading `allow_tf32` fails once anyone has set `fp32_precision`, but setting it keeps the two in step.
    pairs = [(backends.cudnn, backends.cudnn.conv), (backends.cuda.matmul, backends.cuda.matmul)]
    rounding = [switch for switch, state in pairs if state.fp32_precision == "tf32"]
    # The setting "medium" also rounds a CPU's products, to bfloat16, and only its own function keeps it whole.
    medium = backends.cuda.matmul in rounding and backends.mkldnn.matmul.fp32_precision == "bf16"
    try:
        if medium:
            torch.set_float32_matmul_precision("highest")
        for switch in rounding:
            switch.allow_tf32 = False
        yield
    finally:
        for switch in rounding:
            switch.allow_tf32 = True
        if medium:
            torch.set_float32_matmul_precision("medium")
