"""Keeping the best and the last checkpoint of a fit."""

from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor

from lit_adv.files import replacing

BEST, LAST = "best.ckpt", "last.ckpt"


def best_and_last(folder: Path) -> list[ModelCheckpoint]:
    """Two callbacks, because `save_last` skips the epochs that bring no new best."""
    shared: dict[str, Any] = {"dirpath": folder, "enable_version_counter": False}
    return [
        _LatestOfTheBest(filename=Path(BEST).stem, monitor="val_accuracy", mode="max", **shared),
        _MovableCheckpoint(filename=Path(LAST).stem, save_on_train_epoch_end=True, **shared),
    ]


class _MovableCheckpoint(ModelCheckpoint):
    """In a folder that has moved, Lightning forgets the best score, and would save a worse model over the best."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        path = Path(str(self.dirpath), f"{self.filename}{self.FILE_EXTENSION}")
        if path.exists():
            scores = {str(path): score for score in state_dict["best_k_models"].values()}
            here = {"best_model_path": str(path), "kth_best_model_path": str(path), "best_k_models": scores}
            super().load_state_dict(state_dict | here | {"dirpath": self.dirpath})


class _LatestOfTheBest(_MovableCheckpoint):
    """A small validation set can reach its top score after one step, when the model has hardly been trained."""

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        return super().check_monitor_top_k(trainer, None if current is None else current.nextafter(current + 1))


class WholeFileIO(TorchCheckpointIO):
    """Lightning writes to the system's temporary folder, and a move from another disk can be cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            torch.save(checkpoint, file)
