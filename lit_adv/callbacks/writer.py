"""Writing an attack's results as they finish."""

import inspect
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
import yaml
from lightning import Callback, LightningModule, Trainer

from lit_adv.attacks.base import Attack, Job
from lit_adv.data.images import quantise, to_tensor
from lit_adv.data.samples import Sample
from lit_adv.errors import UserError
from lit_adv.files import marked_config
from lit_adv.report.contact_sheet import write_contact_sheet
from lit_adv.report.runs_page import write_report
from lit_adv.runs.folder import REPORT, RunFolder
from lit_adv.runs.run import Run


class ResultWriter(Callback):
    """Makes a run folder of `Trainer.predict(attack.bind(...))`, with its report. The same call again resumes."""

    def __init__(self, folder: str | os.PathLike[str] | RunFolder) -> None:
        self.folder = folder if isinstance(folder, RunFolder) else RunFolder(folder)
        self._held: ExitStack | None = None  # Stays None if the caller has opened the folder, and will finish it.
        self._named = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "predict" or not isinstance(pl_module, Attack) or pl_module.model is None:
            raise UserError("ResultWriter writes the results of an attack.\nUse trainer.predict(attack.bind(...)).")
        self._named = False
        if self.folder.is_open:
            return
        attack, job = pl_module, pl_module.job
        names = inspect.signature(type(attack)).parameters
        options = {name: getattr(attack, name) for name in names if hasattr(attack, name)}
        options = json.loads(json.dumps(options, default=str))  # Paths, for one.
        path = f"{type(attack).__module__}.{type(attack).__qualname__}"
        config = yaml.safe_dump({"attack": {"class_path": path, "init_args": options}, "seed_everything": job.seed})
        settings = attack.settings(path, options, pl_module.model) | {
            "data.limit": job.limit,
            "seed_everything": job.seed,
        }
        self._held, self._whole_job = ExitStack(), job
        self._held.enter_context(self.folder.writing(marked_config("attack", config), settings))
        run = Run.open(self.folder.path)
        limit = None if job.limit is None else job.limit - len(run.records)
        attack.job = Job(_remaining(job.samples, run, self.folder.done()), limit, job.seed)

    def on_predict_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        assert isinstance(pl_module, Attack) and pl_module.model is not None
        self.folder.add(outputs)
        if not self._named and pl_module.model.knows_classes:  # At once, for the report of a run that is killed.
            self._named = True
            self.folder.update_summary(classes=pl_module.model.classes)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._held is not None:
            self.finish(
                finished=trainer.limit_predict_batches == 1.0 and isinstance(trainer.limit_predict_batches, float)
            )

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if self.folder.is_open:
            self.folder.update_summary()
        self.teardown(trainer, pl_module, "predict")

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._held is not None and isinstance(pl_module, Attack):
            self._held.close()
            self._held, pl_module.job = None, self._whole_job

    def finish(self, finished: bool) -> Run:
        """Writes the summary and, if there is a result, the contact sheet and the report."""
        self.folder.update_summary(finished=finished)
        if (run := Run.open(self.folder.path)).records:
            write_contact_sheet(run)
            write_report([run], run.path / REPORT)
        return run


def _remaining(samples: Iterable[Sample], run: Run, done: set[str]) -> Iterator[Sample]:
    """No listing vouches for samples that come from Python, so each finished one is compared with its picture."""
    records = {record["id"]: record for record in run.records}
    for sample in samples:
        if sample.id in records:
            stored = to_tensor(run.picture(records[sample.id], "clean"))
            if not torch.equal(stored, quantise(sample.image.detach().float()).cpu()):
                raise UserError(f"{run.path} has another image under the id {sample.id}.\nChoose another folder.")
        if sample.id not in done:
            yield sample
