"""A progress bar that counts images."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm.auto import tqdm

from lit_adv.runs.folder import RunFolder


class AttackProgress(ProgressBar):
    """Counts the finished images of `folder`, out of `images`.

    Under a `limit`, an image that cannot be attacked is replaced by another, so it does not count.
    """

    def __init__(self, folder: RunFolder, images: int, limit: int | None) -> None:
        super().__init__()
        self.folder, self.total, self.limited = folder, min(images, limit or images), limit is not None

    def disable(self) -> None:
        """Lightning calls this on ranks above 0, which an attack does not have."""

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        summary = self.folder.summary()
        self.fooled = summary["successes"]
        done = summary["attacked"] + (0 if self.limited else sum(1 for _ in self.folder.skipped()))
        self.bar = tqdm(desc="Attacking", total=self.total, initial=done, unit="image", smoothing=0)

    def on_predict_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self.fooled += outputs.success
        self.bar.set_postfix(fooled=self.fooled, refresh=False)
        self.bar.update(outputs.attacked or not self.limited)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
