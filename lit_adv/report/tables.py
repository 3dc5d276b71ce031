"""The tables of one run or of several."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lit_adv.analysis.intervals import estimate, paired_lead, paired_ratio, share
from lit_adv.report.table import Cell, Number, Table
from lit_adv.runs.measures import DRAWS, FOOLED, ROBUST, Measure, Record, is_doodle, is_perturbation, measures_for
from lit_adv.runs.run import Run

_KINDS = [
    (
        "doodles",
        "Doodles",
        is_doodle,
        f"A robust success fools the model in {ROBUST:.0%} of {DRAWS} fresh draws of simulated jitter, or more. "
        "Validated is the search's own test. Robustness and ink are over the successes.",
    ),
    (
        "black-box",
        "Black-box attacks",
        is_perturbation,
        "Failures count at the budget, except in the queries of successes. L2, PSNR and SSIM are over the successes.",
    ),
    ("others", "Attacks", lambda record: not (is_doodle(record) or is_perturbation(record)), ""),
]
_RESULT_FIELDS = ("success", "stop_reason", "queries", "l2", "psnr", "ssim", "area", "robustness", "passes")


def summary_tables(runs: Sequence[Run]) -> list[Table]:
    """For each kind of attack: each run on its own images, then on those that all share, then against the first."""
    tables = []
    for name, title, is_kind, note in _KINDS:
        if not (group := [run for run in runs if run.records and is_kind(run.records[0])]):
            continue
        measures = measures_for(*(run.records[0] for run in group))
        tables.append(Table(name, title, [_row(run, run.records, measures) for run in group], note))
        shared = on_shared_images(group)
        if len(group) == 1 or not shared[0]:
            continue
        if any(len(run.records) != len(shared[0]) for run in group):
            rows = [_row(run, records, measures) for run, records in zip(group, shared, strict=True)]
            tables.append(Table(f"{name}-shared", f"{title}, on the images that all runs share", rows))
        rows = [_against(run, records, shared[0], measures) for run, records in zip(group[1:], shared[1:], strict=True)]
        note = (
            "Paired by image. Shares give the difference, and the rest the ratio. A measure of the successes is over "
        )
        note += "the images that both runs fool."
        tables.append(Table(f"{name}-paired", f"{title}, against {group[0].name}", rows, note))
    return tables


def on_shared_images(runs: Sequence[Run]) -> list[list[Record]]:
    """Each run's results for the images that all have attacked, in one order."""
    ids = set.intersection(*({record["id"] for record in run.records} for run in runs))
    return [[record for record in run.records if record["id"] in ids] for run in runs]


def measured(measure: Measure, records: Sequence[Record]) -> Number | None:
    if not (values := measure.values(records)):
        return None
    is_share = measure.statistic == "share"
    return Number(share(sum(values), len(values)) if is_share else estimate(values, measure.function), measure.form)


def class_table(runs: Sequence[Run]) -> Table:
    rows: list[dict[str, Cell]] = []
    for run in runs:
        by_class = defaultdict(list)
        for record in run.records:
            by_class[record["label"]].append(record)
        for label, records in sorted(by_class.items()):
            became = Counter(record["prediction"] for record in records if record["success"]).most_common(1)
            cells: dict[str, Cell] = {
                "Class": run.class_name(label),
                "Images": len(records),
                "Fooled": measured(FOOLED, records),
            }
            rows.append({"Run": run.name, **cells, "Most often as": run.class_name(became[0][0]) if became else ""})
    return Table("classes", "By class", rows)


def result_table(runs: Sequence[Run]) -> Table:
    fields = [field for field in _RESULT_FIELDS if any(field in run.records[0] for run in runs)]
    rows: list[dict[str, Cell]] = [
        {"run": run.name, "id": record["id"]}
        | {key: run.class_name(record[key]) for key in ("label", "prediction")}
        | {field: record.get(field) for field in fields}
        for run in runs
        for record in run.records
    ]
    return Table("results", "Every result", rows)


def _row(run: Run, records: list[Record], measures: list[Measure]) -> dict[str, Cell]:
    return {"Run": run.name, "Images": len(records), **{each.title: measured(each, records) for each in measures}}


def _against(run: Run, records: list[Record], baseline: list[Record], measures: list[Measure]) -> dict[str, Cell]:
    row: dict[str, Cell] = {"Run": run.name, "Images": len(records)}
    for measure in measures:
        pairs = zip(map(measure.value, records), map(measure.value, baseline), strict=True)
        both = [(mine, theirs) for mine, theirs in pairs if mine is not None and theirs is not None]
        values, base = [pair[0] for pair in both], [pair[1] for pair in both]
        if both and measure.form == FOOLED.form:
            row[measure.title] = Number(paired_lead(values, base), "+.0%")
        elif both and min(base) > 0:
            row[measure.title] = Number(paired_ratio(values, base, measure.function), ".2f")
        else:
            row[measure.title] = None
    return row
