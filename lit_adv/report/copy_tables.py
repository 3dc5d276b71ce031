"""The tables of copied doodles."""

from collections.abc import Sequence

from lit_adv.analysis.intervals import estimate, share
from lit_adv.analysis.transfer import Count
from lit_adv.report.table import Cell, Number, Table
from lit_adv.runs.copies import SIMULATED, copies_as_runs, read_copies
from lit_adv.runs.measures import FOOLED, Record
from lit_adv.runs.run import Run

_FIELDS = ("id", "source", "participant", "success", "distance")


def copies_table(runs: Sequence[Run]) -> Table:
    """After the doodle paper's Table 1. People and the simulated hand each have their own columns, if there are any."""
    copies = [(run, copies_as_runs(run)) for run in runs]
    kinds = {"human": "Human", SIMULATED: "Simulated hand"}
    kinds = {kind: title for kind, title in kinds.items() if any(kind in each for _, each in copies)}
    rows = []
    for run, each in ((run, each) for run, each in copies if each):
        computer = Number(share(run.summary["successes"], len(run.records)), FOOLED.form, len(run.records))
        row: dict[str, Cell] = {"Run": run.name, "Computer": computer}
        for kind, title in kinds.items():
            records = each[kind].records if kind in each else []
            distances = [copy["distance"] for copy in records if copy["distance"] is not None]
            row[title] = _rate(records) if records else None
            row[f"{title} distance"] = Number(estimate(distances, FOOLED.function), ".1f") if distances else None
        rows.append(row)
    note = (
        "Computer: the images that the doodle fooled. The others: of those doodles, the share whose copies fool the "
        "model too, with each image counted once. Distance is between a copy's ink and its original's, in pixels."
    )
    return Table("copies", "Copied doodles", rows, note + " A simulated hand is no person." * (SIMULATED in kinds))


def each_copy_table(runs: Sequence[Run]) -> Table:
    rows: list[dict[str, Cell]] = [
        {"run": run.name, **{field: copy[field] for field in _FIELDS}, "prediction": run.class_name(copy["prediction"])}
        for run in runs
        for copy in read_copies(run)
    ]
    return Table("each-copy", "Every copy", rows)


def _rate(copies: list[Record]) -> Number:
    """Copies of one doodle are no independent trials, so the interval is for the number of doodles."""
    count = Count.by_image((copy["id"], copy["success"]) for copy in copies)
    return Number(share(*count), FOOLED.form, count.of)
