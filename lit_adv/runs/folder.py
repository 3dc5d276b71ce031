"""The run folder: writing it an image at a time, resuming it and reading it."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path, PurePosixPath
from typing import Any

from torch import Tensor

from lit_adv.data.images import to_picture
from lit_adv.errors import UserError
from lit_adv.files import CONFIG, replacing, write_text
from lit_adv.runs.measures import Record
from lit_adv.runs.ownership import claim, require_same_settings
from lit_adv.runs.result import EXAMPLE, Result, Unreadable
from lit_adv.runs.summary import summarise
from lit_adv.seeding import stable_hash

RUN_FORMAT = 1
RESULTS, SKIPPED, SUMMARY, CONTACT_SHEET = (
    "results.jsonl",
    "skipped.jsonl",
    "summary.json",
    "contact-sheet.png",
)
REPORT = "report"
_PICTURES = ("clean", "adversarial")
WRITTEN = (RESULTS, SKIPPED, SUMMARY, CONTACT_SHEET, REPORT, "svg", "masks", *_PICTURES)


class RunFolder:
    """An image is finished once its line is whole. Its files are written first, so no line lacks them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.is_open = Path(path).expanduser(), False
        self._recorded: set[str] = set()

    def results(self) -> Iterator[Record]:
        return self._read(RESULTS)

    def skipped(self) -> Iterator[Record]:
        """The images that were not attacked: misclassified and unreadable ones, among others."""
        return self._read(SKIPPED)

    def done(self) -> set[str]:
        """The images that a resumed run need not see again. It does need a class's examples."""
        return {record["id"] for record in self._records() if record["stop_reason"] != EXAMPLE}

    def digests(self) -> dict[str, str]:
        return {record["id"]: record["digest"] for record in self._records() if record.get("digest")}

    def summary(self) -> dict[str, Any]:
        path = self.path / SUMMARY
        try:
            summary = json.loads(path.read_bytes())
            is_newer = summary["format"] > RUN_FORMAT
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is missing, damaged or not a run's.\nRestore it, or use another folder."
            ) from error
        if is_newer:
            raise UserError(f"{self.path} has format {summary['format']}, newer than this lit-adv.\nUpgrade it.")
        return summary

    @contextmanager
    def writing(
        self, config: str, settings: dict[str, Any], check: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        """Starts the run, or resumes it if it has the same `settings`: all that its results depend on.

        A `check` that raises leaves the folder as it was.
        """
        with claim(self.path, "attack", WRITTEN):
            kept = {}
            if any(self._records()):
                require_same_settings(self.summary()["settings"], json.loads(json.dumps(settings)), self.path)
                check()
                kept = self.summary()
            write_text(self.path / CONFIG, config)
            write_text(self.path / SUMMARY, json.dumps(kept | {"format": RUN_FORMAT, "settings": settings}))
            for name in (RESULTS, SKIPPED):
                self._drop_torn_line(name)
            self._recorded = {record["id"] for record in self._records()}
            self.update_summary(finished=False)
            self.is_open = True
            try:
                yield
            finally:
                self.is_open = False

    def add(self, result: Result | Unreadable) -> bool:
        """Whether it is new. A class-wide run skips some images again on resuming, and in each of its processes."""
        if result.id in self._recorded:
            if isinstance(result, Result) and result.attacked:
                raise UserError(f"Two images have the id {result.id}.\nGive each sample its own.")
            return False
        if isinstance(result, Unreadable):
            self._append(SKIPPED, asdict(result))
            return True
        record = {field.name: getattr(result, field.name) for field in fields(result) if field.repr}
        record |= record.pop("details")
        if result.attacked:
            self._append(RESULTS, record | self._save_files(result))
        else:
            self._append(SKIPPED, record)
        return True

    def update_summary(self, **facts: Any) -> dict[str, Any]:
        """Counts the results afresh, and adds `facts`."""
        summary = self.summary() | summarise(self.results(), self.skipped()) | facts
        write_text(self.path / SUMMARY, json.dumps(summary, indent=2) + "\n")
        return summary

    def _save_files(self, result: Result) -> dict[str, str]:
        stem = file_stem(result.id)
        names = {kind: self._save_picture(f"{kind}/{stem}.png", getattr(result, kind)) for kind in _PICTURES}
        if result.mask is not None:
            names["mask"] = self._save_picture(f"masks/{stem}.png", result.mask.expand(3, -1, -1).float())
        if result.svg is not None:
            names["svg"] = f"svg/{stem}.svg"
            write_text(self.path / names["svg"], result.svg)
        return names

    def _save_picture(self, name: str, image: Tensor) -> str:
        with replacing(self.path / name) as file:
            to_picture(image).save(file, "PNG", compress_level=1)
        return name

    def _append(self, name: str, record: Record) -> None:
        with (self.path / name).open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._recorded.add(record["id"])

    def _records(self) -> Iterator[Record]:
        return itertools.chain(self.results(), self.skipped())

    def _read(self, name: str) -> Iterator[Record]:
        path = self.path / name
        if not path.exists():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") or not line.strip():
                    continue
                try:
                    yield json.loads(line)
                except ValueError as error:
                    raise UserError(f"Line {number} of {path} is damaged.\nDelete it to redo its image.") from error

    def _drop_torn_line(self, name: str) -> None:
        with (self.path / name).open("ab+") as file:
            file.seek(0)
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


def file_stem(id: str) -> str:
    """A readable name that is safe on any file system. Its hash keeps `a.jpg` and `a.png` apart.

    >>> file_stem("sea horse/a.jpg")[:-10]
    'sea-horse-a-'
    """
    words = re.sub(r"\W+", "-", id.removesuffix(PurePosixPath(id).suffix)).strip("-")
    return f"{words[-48:] or 'image'}-{stable_hash(id) >> 24:010x}"
