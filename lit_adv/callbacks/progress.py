"""A progress bar that counts images."""

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm.auto import tqdm

from lit_adv.callbacks.writer import ResultWriter
from lit_adv.runs.result import Result, Unreadable


class AttackProgress(ProgressBar):
    """Counts the images that `writer` has written for all processes, out of `images`.

    Under a `limit`, an image that cannot be attacked is replaced by another, so it does not count.
    """

    def __init__(self, writer: ResultWriter, images: int, limit: int | None) -> None:
        super().__init__()
        self.writer, self.total, self.limited = writer, min(images, limit or images), limit is not None
        self.bar: tqdm | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            summary = self.writer.folder.summary()
            self.fooled = summary["successes"]
            done = summary["attacked"] + (0 if self.limited else sum(1 for _ in self.writer.folder.skipped()))
            self.bar = tqdm(desc="Attacking", total=self.total, initial=done, unit="image", smoothing=0)
            self.writer.watchers.append(self._count)

    def on_predict_end(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None
            self.writer.watchers.remove(self._count)

    def on_exception(self, *_: object) -> None:
        self.on_predict_end()

    def _count(self, item: Result | Unreadable) -> None:
        assert self.bar is not None
        attacked = isinstance(item, Result) and item.attacked
        self.fooled += isinstance(item, Result) and item.success
        self.bar.set_postfix(fooled=self.fooled, refresh=False)
        self.bar.update(attacked or not self.limited)
