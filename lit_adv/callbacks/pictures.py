"""Pictures of attacks in the host's loggers."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import CometLogger, MLFlowLogger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_warn
from PIL import Image

from lit_adv.analysis.gradcam import NoGradCamError, grad_cam
from lit_adv.attacks.base import Attack
from lit_adv.callbacks.validation import ValidationAttack
from lit_adv.data.images import to_picture
from lit_adv.data.samples import Sample
from lit_adv.errors import require_at_least
from lit_adv.files import replacing
from lit_adv.models.classifier import Classifier
from lit_adv.report.pictures import FOOLED_RED, Panel, lay_out, with_heat
from lit_adv.runs.result import Result


class PictureLogger(ValidationAttack):
    """After validation, logs a sheet of clean and attacked images, each with its Grad-CAM.

    It goes to TensorBoard, MLflow, Comet and any logger with a `log_image` like Weights & Biases'. Without one, it
    goes to a file under the logger's folder.

    Args:
        name: The sheet's tag, and the start of its file's name.
        every_n_epochs: How often, in a fit.
        gradcam: Whether to add Grad-CAM.
        folder: Also write files, and there.
    """

    def __init__(
        self,
        attack: Attack | None = None,
        images: int = 4,
        name: str = "attack",
        every_n_epochs: int = 1,
        gradcam: bool = True,
        folder: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(attack, images, **kwargs)
        require_at_least(1, every_n_epochs=every_n_epochs)
        self.name, self.every_n_epochs, self.gradcam, self.folder = name, every_n_epochs, gradcam, folder

    def places(self, trainer: Trainer) -> dict[int, str]:
        due = trainer.state.fn != "fit" or (trainer.current_epoch + 1) % self.every_n_epochs == 0
        return self.own_places(trainer) if due and trainer.is_global_zero else {}

    def use(self, trainer: Trainer, host: LightningModule, model: Classifier, samples: list[Sample]) -> None:
        if not samples:
            return
        pairs = zip(samples, self.results(model, samples), strict=True)
        sheet = lay_out([self._row(model, sample, result) for sample, result in pairs], columns=1)
        shown = [_log(logger, self.name, sheet, trainer.global_step) for logger in trainer.loggers]
        if self.folder is not None or not any(shown):
            # Not `trainer.log_dir`, which would wait for the other processes.
            default = Path(getattr(trainer.logger, "log_dir", None) or trainer.default_root_dir) / "pictures"
            with replacing(Path(self.folder or default) / f"{self.name}-step-{trainer.global_step}.png") as file:
                sheet.save(file, "PNG")

    def _row(self, model: Classifier, sample: Sample, result: Result) -> list[Panel]:
        def verdict(index: int, confidence: float) -> str:
            return f"{model.classes[index]}  {confidence:.0%}"

        after = verdict(result.prediction, result.confidence)
        if not result.attacked:
            return [Panel(to_picture(sample.image), after, result.stop_reason)]
        row = [
            Panel(to_picture(result.clean), verdict(result.label, result.clean_confidence), "clean"),
            Panel(
                to_picture(result.adversarial), after, *(("fooled", FOOLED_RED) if result.success else ("not fooled",))
            ),
        ]
        try:
            for panel, image in zip(row[:], (result.clean, result.adversarial), strict=True) if self.gradcam else ():
                row.append(Panel(with_heat(panel.picture, grad_cam(model, image[None])[0]), panel.title, "Grad-CAM"))
        except NoGradCamError as error:
            rank_zero_warn(f"{error}\nThe pictures go on without Grad-CAM.")
            self.gradcam = False
        return row


def _log(logger: Any, name: str, sheet: Image.Image, step: int) -> bool:
    """Whether `logger` takes pictures."""
    if isinstance(logger, TensorBoardLogger):
        logger.experiment.add_image(name, np.asarray(sheet), step, dataformats="HWC")
    elif isinstance(logger, MLFlowLogger):
        logger.experiment.log_image(logger.run_id, sheet, key=name, step=step)
    elif isinstance(logger, CometLogger):
        logger.experiment.log_image(sheet, name=name, step=step)
    elif hasattr(logger, "log_image"):
        logger.log_image(name, [sheet], step=step)
    else:
        return False
    return True
