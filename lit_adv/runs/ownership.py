"""Keeping two commands, or two experiments, out of one output folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lit_adv.errors import UserError
from lit_adv.files import CONFIG, is_written_by, remove_partial_files


@contextmanager
def claim(folder: Path, command: str, names: Sequence[str]) -> Iterator[None]:
    """Holds `folder`, in which `command` will write config.yaml and `names`."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file.\nGive --out a folder.")
    taken = [name for name in (CONFIG, *names) if (folder / name).exists()]
    if taken and not is_written_by(folder, command):
        raise UserError(
            f"{folder} already has {taken[0]}, which lit-adv {command} did not write.\nChoose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another command is writing to {folder}.\nWait for it, or choose another --out.") from error
    with lock:
        remove_partial_files(folder, names)
        yield


def require_same_settings(stored: dict[str, Any], wanted: dict[str, Any], place: Path) -> None:
    if lines := differences(stored, wanted, "there", "now"):
        raise UserError(
            f"{place} was made with other settings:\n{lines}"
            "Repeat those settings to resume it, or choose another --out."
        )


def differences(first: dict[str, Any], second: dict[str, Any], where_first: str, where_second: str) -> str:
    return "".join(
        f"  {key}: {first.get(key)} {where_first}, {second.get(key)} {where_second}\n"
        for key in sorted(first.keys() | second.keys())
        if first.get(key) != second.get(key)
    )
