"""The LightningModule that fine-tunes a classifier."""

import math
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities import rank_zero_info
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torchmetrics.classification import MulticlassAccuracy

from lit_adv.errors import UserError, require_at_least, require_positive
from lit_adv.models import byol
from lit_adv.models.acceleration import frozen_copy
from lit_adv.models.backbones import build_network, load_backbone, read_pretrained
from lit_adv.models.normalise import Normalise
from lit_adv.models.weights import hub_errors

CHECKPOINT_FORMAT = 1
_WARM_UP = 0.1  # Of all steps.


class FineTuner(LightningModule):
    """A pretrained timm network with a new last layer, from [0, 1] RGB to logits.

    Args:
        classes: The class names, in the order of the labels.
        image_size: The side of the input.
        architecture: A timm model name. It also fixes the normalisation.
        weights: A file, URL or Hugging Face repository to start from, in place of the architecture's own.
        bare_keys: Which framework trained weights that come as bare ResNet keys. tensorflow, for DeepMind's
            converted BYOL weights, gives "SAME" padding.
        freeze_backbone: Train the last layer alone.
        lr: Adam's learning rate, at the peak of a warm-up and a cosine decay.
        head_lr: The same for the last layer, if it differs.
        weight_decay: Decoupled, as in AdamW.
    """

    def __init__(
        self,
        classes: list[str],
        image_size: int = 224,
        architecture: str = "resnet50.tv_in1k",
        weights: str | None = None,
        bare_keys: byol.Framework | None = None,
        freeze_backbone: bool = True,
        lr: float = 1e-3,
        head_lr: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        require_positive(lr=lr, head_lr=head_lr)
        require_at_least(0, weight_decay=weight_decay)
        self.save_hyperparameters(logger=False)
        self.classes, self.image_size, self.freeze_backbone = classes, image_size, freeze_backbone
        # The pretrained weights come later, so that opening a checkpoint does not need them again.
        self.network = build_network(architecture, len(classes), image_size)
        self.has_weights = self.same_padding = False
        self.normalise = Normalise(self.network.pretrained_cfg["mean"], self.network.pretrained_cfg["std"])
        if not isinstance(self.head, nn.Linear):
            raise UserError(f"{architecture} does not end in one linear layer.\nChoose another architecture.")
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.network.requires_grad_(not freeze_backbone)
        self.head.requires_grad_(True)
        self.val_accuracy = MulticlassAccuracy(len(classes), average="micro")
        self.test_accuracy = MulticlassAccuracy(len(classes), average="micro")
        self.test_class_accuracy = MulticlassAccuracy(len(classes), average="macro")
        self.train()

    @property
    def head(self) -> nn.Module:
        return self.network.get_classifier()

    def load_pretrained(self) -> None:
        architecture, weights = self.hparams["architecture"], self.hparams["weights"]
        if weights is None:
            with hub_errors(architecture):
                state = build_network(architecture, 0, self.image_size, pretrained=True).state_dict()
        else:
            state = read_pretrained(weights)
            if byol.needs_same_padding(state, self.hparams["bare_keys"], weights):
                rank_zero_info(f"{weights} has bare keys, so it gets TensorFlow's padding (model.bare_keys).")
                self._pad_like_tensorflow()
        load_backbone(self.network, state, weights or architecture)
        self.has_weights = True

    def train(self, mode: bool = True) -> "FineTuner":
        super().train(mode)
        if self.freeze_backbone:  # Or BatchNorm's statistics would drift.
            self.network.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalise(images))

    def setup(self, stage: str) -> None:
        self._frozen: list[Any] = []  # In a list, so that it is no part of the module or its checkpoints.

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """What the last layer sees, for a frozen backbone. The steps also take these features in place of images."""
        if not self._frozen:
            with torch.autocast(self.device.type, enabled=False):
                self._frozen.append(frozen_copy(self.network, (self.image_size, self.image_size)))
        images = self.normalise(images.to(self.device)).contiguous(memory_format=torch.channels_last)
        with self.trainer.precision_plugin.forward_context():
            [network] = self._frozen
            return network.forward_head(network.forward_features(images), pre_logits=True).float()

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._step(batch, "val", val_accuracy=self.val_accuracy)

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._step(batch, "test", test_accuracy=self.test_accuracy, test_class_accuracy=self.test_class_accuracy)

    def _step(self, batch: tuple[Tensor, Tensor], split: str, **metrics: MulticlassAccuracy) -> Tensor:
        inputs, labels = batch
        if self.freeze_backbone and inputs.ndim == 4:
            inputs = self.encode(inputs)
        logits = self.head(inputs) if inputs.ndim == 2 else self(inputs)
        loss = nn.functional.cross_entropy(logits, labels)
        for metric in metrics.values():
            metric.update(logits, labels)
        self.log_dict({f"{split}_loss": loss, **metrics}, prog_bar=True, sync_dist=split != "train")
        return loss

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        if not self.has_weights:  # The first hook that knows whether a checkpoint has been restored.
            self.load_pretrained()
        head = list(self.head.parameters())
        backbone = [p for p in self.network.parameters() if p.requires_grad and all(p is not h for h in head)]
        lr, head_lr = self.hparams["lr"], self.hparams["head_lr"]
        groups: list[dict[str, Any]] = [{"params": backbone}, {"params": head, "lr": head_lr or lr}]
        fused = not self.trainer.gradient_clip_val  # Several times faster, but Lightning cannot clip with it.
        optimizer = torch.optim.AdamW(groups, lr, weight_decay=self.hparams["weight_decay"], fused=fused)

        steps = max(1, self.trainer.estimated_stepping_batches)

        def factor(step: int) -> float:
            return min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * min(1, step / steps))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor if math.isfinite(steps) else lambda _: 1)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["lit_adv"] = {"format": CHECKPOINT_FORMAT, "same_padding": self.same_padding}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["lit_adv"]["same_padding"]:
            self._pad_like_tensorflow()
        self.has_weights = True

    def _pad_like_tensorflow(self) -> None:
        byol.pad_like_tensorflow(self.network)
        self.same_padding = True
        self.train(self.training)
