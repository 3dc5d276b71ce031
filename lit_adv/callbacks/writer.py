"""Writing an attack's results as they finish."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from lit_adv.runs.folder import RunFolder


class ResultWriter(Callback):
    """Adds each result of `Trainer.predict` to `folder`, which must be open for writing."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_predict_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self.folder.add(outputs)
