"""Writing an attack's results as they finish."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import yaml
from lightning import Callback, LightningModule, Trainer

from lit_adv.attacks.base import Attack, Job
from lit_adv.data.images import file_digest
from lit_adv.data.reader import Reader
from lit_adv.data.samples import Sample, digest_of
from lit_adv.errors import UserError
from lit_adv.files import marked_config
from lit_adv.report.contact_sheet import write_contact_sheet
from lit_adv.report.runs_page import write_report
from lit_adv.runs.courier import Courier
from lit_adv.runs.folder import REPORT, RunFolder
from lit_adv.runs.ownership import differences
from lit_adv.runs.result import Result, Unreadable
from lit_adv.runs.run import Run
from lit_adv.team import Team


@dataclass(frozen=True)
class Heading:
    """A run's config.yaml, the `settings` that its results depend on, and further `facts` for its summary."""

    config: str
    settings: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)


class ResultWriter(Callback):
    """Makes a run folder of `Trainer.predict(attack.bind(...))`, with its report. The same call again resumes.

    Args:
        folder: It need only exist on the first process's machine.
        heading: By default, it is taken from the attack.
    """

    def __init__(self, folder: str | os.PathLike[str], heading: Heading | None = None) -> None:
        self.folder, self.heading = RunFolder(folder), heading
        self.watchers: list[Callable[[Result | Unreadable], None]] = []  # Told of each new line, of any process.
        self._held = ExitStack()

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "predict" or not isinstance(pl_module, Attack) or pl_module.model is None:
            raise UserError("ResultWriter writes the results of an attack.\nUse trainer.predict(attack.bind(...)).")
        job, heading, self._named = pl_module.job, self.heading or _heading_of(pl_module), False
        team = Team(trainer)
        first, *others = team.gather(heading.settings)
        for rank, settings in enumerate(others, 1):
            if lines := differences(first, settings, "in process 0", f"in process {rank}"):
                raise UserError(f"The processes disagree:\n{lines}Give all the same options, model and images.")

        done, digests, attacked = team.announce(lambda: self._open(heading, job))
        self._courier = Courier(team, self._write)
        self._held.callback(delattr, self, "_courier")  # Threads cannot be pickled for the next Trainer.
        self._held.callback(self._courier.close)
        self._held.callback(setattr, pl_module, "job", job)
        limit = None if job.limit is None else job.limit - attacked
        pl_module.job = Job(self._remaining(job.samples, done, digests), limit, job.seed)

    def on_predict_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        assert isinstance(pl_module, Attack) and pl_module.model is not None
        if not self._named and pl_module.model.knows_classes:  # At once, for the report of a run that is killed.
            self._named = True
            self._courier.put({"classes": pl_module.model.classes})
        self._courier.put(outputs)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._courier.finish()
        # --trainer.limit_predict_batches ends a process's share early.
        finished = all(self._courier.team.gather(pl_module.has_finished))
        if trainer.is_global_zero:
            self.folder.update_summary(finished=finished)
            if (run := Run.open(self.folder.path)).records:
                write_contact_sheet(run)
                write_report([run], run.path / REPORT)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        with self._held:
            if self.folder.is_open and hasattr(self, "_courier"):
                self._courier.close()
                with suppress(OSError):  # A full disk must not hide the first error.
                    self.folder.update_summary()

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._held.close()

    def _open(self, heading: Heading, job: Job) -> tuple[set[str], dict[str, str], int]:
        """The ids that are done, the digests on record, and how many images have been attacked."""

        def check_files() -> None:
            for file in job.samples.files if isinstance(job.samples, Reader) else ():
                if file.id in digests:
                    self._require_same(file.id, file_digest(file.path), digests)

        digests = self.folder.digests()
        self._held.enter_context(self.folder.writing(heading.config, heading.settings, check_files))
        if done := self.folder.done():
            print(f"Resuming {self.folder.path}, which has {len(done)} images done.", file=sys.stderr)
        return done, digests, self.folder.update_summary(**heading.facts)["attacked"]

    def _remaining(self, samples: Iterable[Sample], done: set[str], digests: dict[str, str]) -> Iterable[Sample]:
        def unchanged() -> Iterator[Sample]:
            for sample in samples:
                if sample.id in digests:
                    self._require_same(sample.id, digest_of(sample.image, sample.photo), digests)
                if sample.id not in done:
                    yield sample

        if not isinstance(samples, Reader):
            return unchanged()

        def on_unreadable(id: str, cause: str) -> None:
            samples.on_unreadable(id, cause)
            self._courier.put(Unreadable(id, cause))

        return replace(samples, files=[f for f in samples.files if f.id not in done], on_unreadable=on_unreadable)

    def _require_same(self, id: str, digest: str, digests: dict[str, str]) -> None:
        if digest != digests[id]:
            raise UserError(f"{self.folder.path} has another image under the id {id}.\nChoose another folder.")

    def _write(self, item: Result | Unreadable | dict[str, Any]) -> None:
        if isinstance(item, dict):
            self.folder.update_summary(**item)
        elif self.folder.add(item):
            for watcher in self.watchers:
                watcher(item)


def _heading_of(attack: Attack) -> Heading:
    assert attack.model is not None
    names = inspect.signature(type(attack)).parameters
    options = {name: getattr(attack, name) for name in names if hasattr(attack, name)}
    options = json.loads(json.dumps(options, default=str))  # Paths, for one.
    path, seed = f"{type(attack).__module__}.{type(attack).__qualname__}", {"seed_everything": attack.job.seed}
    config = yaml.safe_dump({"attack": {"class_path": path, "init_args": options}} | seed)
    settings = attack.settings(path, options, attack.model) | {"data.limit": attack.job.limit} | seed
    return Heading(marked_config("attack", config), settings)
