"""How runs differ in their settings, and what that means for comparing them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lit_adv.errors import some
from lit_adv.report.table import Cell, Table
from lit_adv.report.tables import on_shared_images
from lit_adv.runs.run import Run

# Settings that make one run's task harder than another's.
_TERMS = {
    "model": "model",
    "attack.also": "further models",
    "attack.max_queries": "budget of queries",
    "attack.max_passes": "budget of passes",
    "attack.max_l2": "L2 bound",
    "attack.max_ink": "ink bound",
    "attack.target": "target class",
    "data.root": "data",
    "data.preprocessing": "preprocessing",
}


def differing(runs: Sequence[Run]) -> list[str]:
    """The settings that two of the runs have with different values."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [key for key in keys if len({str(run.settings[key]) for run in runs if key in run.settings}) > 1]


def statements(runs: Sequence[Run]) -> list[str]:
    """What a reader must know before trusting a figure."""
    lines = []
    for run in runs:
        if not run.summary.get("finished"):
            lines.append(f"{run.name} is unfinished. Results so far: {len(run.records)}.")
        if run.records and not run.summary["successes"]:
            lines.append(f"{run.name} has no success.")
    for key in (key for key in differing(runs) if key in _TERMS):
        names = defaultdict(list)
        for run in (run for run in runs if key in run.settings):
            names[_shown(run.settings[key])].append(run.name)
        values = "; ".join(f"{value} in {some(each)}" for value, each in names.items())
        lines.append(f"The runs differ in their {_TERMS[key]}, so they are not on equal terms: {values}.")
    if len(filled := [run for run in runs if run.records]) > 1 and not on_shared_images(filled)[0]:
        lines.append("No image is in all of the runs, so they cannot all be paired.")
    return lines


def settings_table(runs: Sequence[Run]) -> Table:
    """A single run's settings, or those in which several differ."""
    keys = differing(runs) if len(runs) > 1 else list(runs[0].settings)
    rows: list[dict[str, Cell]] = [
        {"Setting": key, **{f"In {run.name}": _shown(run.settings.get(key, "")) for run in runs}} for key in keys
    ]
    return Table("settings", "Settings that differ" if len(runs) > 1 else "Settings", rows)


def _shown(value: Any) -> str:
    return "none" if value is None else str(value)
