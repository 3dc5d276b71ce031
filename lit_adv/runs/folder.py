"""The run folder: writing it an image at a time, resuming it and reading it."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path, PurePosixPath
from typing import Any

from torch import Tensor

from lit_adv.data.images import to_picture
from lit_adv.errors import UserError
from lit_adv.files import CONFIG, replacing, write_text
from lit_adv.runs.measures import Record
from lit_adv.runs.ownership import claim, require_same_settings
from lit_adv.runs.result import EXAMPLE, Result
from lit_adv.runs.summary import UNREADABLE, summarise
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


class RunFolder:
    """An image is finished once its line is whole. Its files are written first, so no line lacks them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.is_open = Path(path).expanduser(), False
        self._examples: set[str] = set()  # Those on record already: a resumed run goes through them again.

    def results(self) -> Iterator[Record]:
        return self._read(RESULTS)

    def skipped(self) -> Iterator[Record]:
        """The images that were not attacked: misclassified and unreadable ones, among others."""
        return self._read(SKIPPED)

    def done(self) -> set[str]:
        """The images that a resumed run need not see again."""
        return {record["id"] for record in itertools.chain(self.results(), self.skipped())} - self._examples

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
    def writing(self, config: str, settings: dict[str, Any]) -> Iterator[None]:
        """Starts the run, or resumes it if it has the same `settings`: all that its results depend on."""
        with claim(self.path, "attack", (RESULTS, SKIPPED, SUMMARY, CONTACT_SHEET, REPORT, "svg", "masks", *_PICTURES)):
            kept = {}
            if any(self.results()) or any(self.skipped()):
                require_same_settings(self.summary()["settings"], json.loads(json.dumps(settings)), self.path)
                kept = self.summary()
            write_text(self.path / CONFIG, config)
            write_text(self.path / SUMMARY, json.dumps(kept | {"format": RUN_FORMAT, "settings": settings}))
            for name in (RESULTS, SKIPPED):
                self._drop_torn_line(name)
            self._examples = {record["id"] for record in self.skipped() if record["stop_reason"] == EXAMPLE}
            self.update_summary(finished=False)
            self.is_open = True
            try:
                yield
            finally:
                self.is_open = False

    def add(self, result: Result) -> None:
        record = {field.name: getattr(result, field.name) for field in fields(result) if field.repr}
        record |= record.pop("details")
        if not result.attacked:
            if result.id not in self._examples:
                self._append(SKIPPED, record)
            return
        stem = file_stem(result.id)
        for kind in _PICTURES:
            record[kind] = self._save_picture(f"{kind}/{stem}.png", getattr(result, kind))
        if result.mask is not None:
            record["mask"] = self._save_picture(f"masks/{stem}.png", result.mask.expand(3, -1, -1).float())
        if result.svg is not None:
            record["svg"] = f"svg/{stem}.svg"
            write_text(self.path / record["svg"], result.svg)
        self._append(RESULTS, record)

    def add_unreadable(self, id: str, cause: str) -> None:
        self._append(SKIPPED, {"id": id, "stop_reason": UNREADABLE, "cause": cause})

    def update_summary(self, **facts: Any) -> dict[str, Any]:
        """Counts the results afresh, and adds `facts`."""
        summary = self.summary() | summarise(self.results(), self.skipped()) | facts
        write_text(self.path / SUMMARY, json.dumps(summary, indent=2) + "\n")
        return summary

    def _save_picture(self, name: str, image: Tensor) -> str:
        with replacing(self.path / name) as file:
            to_picture(image).save(file, "PNG", compress_level=1)
        return name

    def _append(self, name: str, record: Record) -> None:
        with (self.path / name).open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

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
