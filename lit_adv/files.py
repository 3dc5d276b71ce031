"""Writing files so that a crash never leaves half of one, and knowing our own folders again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

CONFIG = "config.yaml"
_MARK = "# Written by lit-adv "


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def marked_config(command: str, text: str) -> str:
    """`text` with a first line that marks the folder it is saved in as `command`'s."""
    return f"{_MARK}{command}\n{text}"


def is_written_by(folder: Path, command: str) -> bool:
    config = folder / CONFIG
    return config.is_file() and config.read_bytes().startswith(f"{_MARK}{command}".encode())
