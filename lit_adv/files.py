"""Writing files so that a crash never leaves half of one, and knowing our own folders again."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

CONFIG = "config.yaml"
_MARK = "# Written by lit-adv "


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".lit-adv-{secrets.token_hex(8)}.partial")  # Two processes may write one path.
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path, subfolders: Sequence[str]) -> None:
    """What a killed command has left."""
    for place in (folder, *(folder / name for name in subfolders)):
        for partial in place.glob(".lit-adv-*.partial"):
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
