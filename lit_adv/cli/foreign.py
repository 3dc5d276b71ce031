"""A config in a run's or a fit's folder may be someone else's, so it does not get to choose code."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lit_adv.attacks import ATTACKS
from lit_adv.errors import UserError, some
from lit_adv.files import CONFIG
from lit_adv.models.sources import names_code
from lit_adv.runs.folder import SUMMARY


def require_no_code(path: Path, settings: dict[str, Any], arguments: list[str]) -> None:
    """What the user has named again, among `arguments`, is their own choice."""
    if not (path.with_name(SUMMARY).exists() or any(path.parent.glob("*.ckpt"))) or path.name != CONFIG:
        return
    named = [value for key, value in _strings(settings, "") if _may_load_code(key, value)]
    words = {word for argument in arguments for word in re.split(r"[^\w.:/-]+", argument)}
    if code := [value for value in dict.fromkeys(named) if value not in words]:
        raise UserError(
            f"{path} came with a run or a checkpoint, and names {some(code)}, which may run code.\n"
            "If you trust it, pass that again on the command line, or copy the config out of its folder."
        )


def _may_load_code(key: str, value: str) -> bool:
    """jsonargparse takes a class path, a function's path, JSON or a further config for a group and for a class."""
    parts = key.split(".")
    if parts[-1] == "class_path" or key == "attack":
        return value not in (*ATTACKS, *ATTACKS.values())
    if parts[0] == "trainer" and len(parts) > 1:
        return parts[1] != "default_root_dir" and not re.fullmatch(r"[\w,-]*", value)
    is_group = key in ("config", "data", "trainer", "attack.init_args")
    return is_group or names_code(value) or ("also" in parts and ":" in value) or (key == "model" and "{" in value)


def _strings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each with its dotted key."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _strings(each, f"{key}.{name}".strip(".+"))
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each, key)
    elif isinstance(value, str):
        yield key, value
