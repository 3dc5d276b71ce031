"""A run as the commands that read one see it. The folder may be unfinished, moved, or someone else's."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from lit_adv.data.images import UnreadableImageError, read_image
from lit_adv.errors import UserError
from lit_adv.runs.folder import SUMMARY, RunFolder
from lit_adv.runs.measures import Record
from lit_adv.runs.summary import summarise


@dataclass(frozen=True)
class Run:
    """`summary` is counted afresh from `records`, which are sorted by id. `name` tells it from the other runs."""

    path: Path
    name: str
    summary: dict[str, Any]
    records: list[Record]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Run":
        folder = RunFolder(path)
        if not (folder.path / SUMMARY).is_file():
            raise UserError(f"{path} is no run folder: it has no {SUMMARY}.\nGive one that lit-adv attack has written.")
        summary, records = folder.summary(), sorted(folder.results(), key=lambda record: record["id"])
        return cls(folder.path, folder.path.resolve().name, summary | summarise(records, folder.skipped()), records)

    @property
    def settings(self) -> dict[str, Any]:
        return self.summary["settings"]

    def class_name(self, index: int) -> str:
        return self.summary["classes"][index] if self.summary.get("classes") else str(index)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the pictures, if there is a result."""
        return self.picture(self.records[0], "clean").size[::-1]

    def inside(self, name: str) -> Path:
        """Someone else's run must not reach other files: a shared report could carry off a private picture."""
        if not (path := (self.path / name).resolve()).is_relative_to(self.path.resolve()):
            raise UserError(f"{self.path} names {name}, which lies outside it.\nRestore the run.")
        return path

    def picture(self, record: Record, kind: str) -> Image.Image:
        """`kind` is clean, adversarial or mask."""
        try:
            return read_image(self.inside(record[kind]))
        except UnreadableImageError as error:
            raise UserError(f"{self.path / record[kind]} is missing or damaged.\nRestore the run.") from error


def open_runs(paths: Sequence[str | os.PathLike[str]]) -> list[Run]:
    """Each run once. Those whose folders have one name are named by their paths."""
    runs = list({run.path.resolve(): run for run in map(Run.open, paths)}.values())
    names = Counter(run.name for run in runs)
    return [run if names[run.name] == 1 else replace(run, name=run.path.as_posix()) for run in runs]
