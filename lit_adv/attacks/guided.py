"""The adaptive search, led by the gradients of a local surrogate model."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms.v2.functional import gaussian_blur

from lit_adv.attacks.adaptive import Adaptive
from lit_adv.attacks.goal import Goal
from lit_adv.attacks.perturbation import constrain, scaled_to
from lit_adv.attacks.slots import Slots
from lit_adv.errors import UserError
from lit_adv.hardware import constant
from lit_adv.models.aligned import Aligned
from lit_adv.models.classifier import Classifier
from lit_adv.models.labels import find_classes
from lit_adv.models.scoring import for_gradients, logits_of

SURROGATE, SECOND_SURROGATE = "resnet50.tv_in1k", "densenet121.tv_in1k"
_NOISE, _WARP = 0.02, 0.08  # Of the picture that the surrogate sees. They keep out what is peculiar to it.
_PASSES = 3  # Through the surrogate, for a step.
_STRIDE = 1.6  # A step along a gradient, against one along a wave.
_BLUR = 1.4  # Pixels. Finer detail does not carry over to another model.
_DOUBT = 0.6  # Noise on the target's logits, so that successive steps aim at different rivals.
_FIRST_GAINS, _MEMORY = (0.01, 0.15), (0.05, 0.15)  # Of waves and of gradients, as shares of the clean margin.
_LEAST_SHARE = 0.05  # Of the steps, for the gradients: they may help again from another point.


@dataclass(frozen=True)
class _Guide:
    """The surrogate. If it has the target's classes, it has the target's `goal` too."""

    model: Classifier
    goal: Goal | None


@dataclass(eq=False, kw_only=True)
class Guided(Adaptive):
    """Steps along a surrogate's gradients while they gain more than waves do, and falls back to those.

    Args:
        surrogate: A model with gradients, named as for --model. By default a ResNet-50, or a DenseNet-121 if the
            target is a ResNet-50.
    """

    surrogate: str | None = None

    def inputs(self) -> dict[str, str]:
        return super().inputs() | ({"surrogate": self.load(self.surrogate).identity()} if self.surrogate else {})

    def prepare(self, model: Classifier, size: tuple[int, int]) -> dict[str, Any]:
        name = self.surrogate or (SECOND_SURROGATE if _is_resnet50(model) else SURROGATE)
        if name == model.name:
            raise UserError(f"The surrogate is the target, {name}, so this is no black-box attack.\nName another.")
        surrogate = self.load(name).to(model.device)
        with torch.no_grad():
            Aligned(surrogate, None)(torch.zeros(1, 3, *size, device=model.device))  # Now its classes are known.
        shared = None not in find_classes(model.classes, surrogate.classes)
        fast = for_gradients(Aligned(surrogate, model.classes if shared else None), size, "auto")
        self._guide = _Guide(fast, self.goal(model) if shared else None)
        return {"surrogate": name}

    def begin(self, slots: Slots) -> None:
        super().begin(slots)
        slots.gains = slots.loss[:, None].nan_to_num(posinf=1) * constant(_FIRST_GAINS, slots.loss)
        slots.guided = torch.zeros_like(slots.again)
        if self._guide.goal is None:  # All that it can do is to lead away from what it sees itself.
            with torch.no_grad():
                slots.own_label = self._guide.model(slots.image).argmax(1)

    def directions(self, slots: Slots) -> Tensor:
        weights = slots.gains.square() + 1e-12
        share = (weights[:, 1] / weights.sum(1)).clamp(min=_LEAST_SHARE)
        slots.guided = torch.where(slots.again, slots.guided, slots.rand() < share)
        directions = super().directions(slots)
        if rows := (slots.guided & ~slots.again).nonzero().flatten().tolist():
            directions[rows] = self._lead(slots.take(rows))
        return directions

    def length(self, slots: Slots) -> Tensor:
        return super().length(slots) * torch.where(slots.guided, _STRIDE, 1)

    def learn(self, slots: Slots, slope: Tensor, rows: Tensor) -> Tensor:
        return super().learn(slots, slope, rows & ~slots.guided).masked_fill(slots.guided, 1)

    def update(self, slots: Slots, deltas: Tensor, losses: Tensor) -> None:
        gain = (slots.loss[:, None] - losses).nan_to_num(0, 0, 0).relu()
        used = torch.stack([~slots.guided, slots.guided], dim=1)
        slots.gains = slots.gains.lerp(gain, used * constant(_MEMORY, gain))
        # A long step for next to nothing would only fill up the bound.
        idle = slots.guided[:, None] & (gain < 0.25 * slots.gains[:, :1])
        super().update(slots, deltas, torch.where(idle, slots.loss[:, None], losses))

    def _lead(self, slots: Slots) -> Tensor:
        """Where a few steps on the surrogate alone would take each row."""
        lead, length = torch.zeros_like(slots.delta), self.length(slots).view(-1, 1, 1, 1)
        for taken in range(_PASSES):
            ahead = slots.delta + scaled_to(lead, length * taken / _PASSES)
            pictures = slots.image + constrain(ahead, slots.low, slots.high, self.max_l2)
            lead += scaled_to(self._descent(slots, pictures) * slots.mask, 1)
        return lead

    def _descent(self, slots: Slots, pictures: Tensor) -> Tensor:
        """The way down the surrogate's loss."""
        pictures.requires_grad_()
        maps = torch.eye(2, 3, device=pictures.device) + _WARP * (2 * slots.rand(2, 3) - 1)
        grid = affine_grid(maps, list(pictures.shape), align_corners=False)
        warped = grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)
        logits = logits_of(self._guide.model, warped + _NOISE * slots.randn(*pictures.shape[1:]))
        if self._guide.goal is None:
            loss = Goal().loss(logits + _DOUBT * slots.randn(logits.shape[1]), slots.own_label, soft=True)
        else:  # The surrogate's slopes at the target's values, so that the rivals are the target's.
            logits = logits[:, : slots.logits.shape[1]]
            values = slots.logits.clamp(min=-1e4) + _DOUBT * slots.randn(logits.shape[1])
            loss = self._guide.goal.loss(logits - logits.detach() + values, slots.label, soft=True)
        gradient = torch.autograd.grad(loss.sum(), pictures)[0].nan_to_num(0, 0, 0)
        return -gaussian_blur(gradient, [7, 7], [_BLUR, _BLUR])


def _is_resnet50(model: Classifier) -> bool:
    """A checkpoint that was fitted on one counts too: it may have the default surrogate's very backbone."""
    architecture = getattr(model.network, "pretrained_cfg", {}).get("architecture", "")
    return bool(re.search(r"resnet.?50", f"{model.name} {architecture}", re.IGNORECASE))
