"""Keeping the best and the last checkpoint of a fit."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from lit_adv.files import replacing

BEST, LAST = "best.ckpt", "last.ckpt"


def best_and_last(folder: Path) -> list[ModelCheckpoint]:
    """Two callbacks, because `save_last` skips the epochs that bring no new best."""
    shared: dict[str, Any] = {"dirpath": folder, "enable_version_counter": False}
    return [
        ModelCheckpoint(filename=Path(BEST).stem, monitor="val_accuracy", mode="max", **shared),
        ModelCheckpoint(filename=Path(LAST).stem, **shared),
    ]


class WholeFileIO(TorchCheckpointIO):
    """Lightning writes to the system's temporary folder, and a move from another disk can be cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            torch.save(checkpoint, file)
