"""The page of `lit-adv report`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lit_adv.models.classifier import Classifier
from lit_adv.report.copy_tables import copies_table, each_copy_table
from lit_adv.report.differences import settings_table, statements
from lit_adv.report.gallery import cards, copy_cards
from lit_adv.report.page import Page
from lit_adv.report.plots import plots
from lit_adv.report.tables import class_table, result_table, summary_tables
from lit_adv.report.text import left_out
from lit_adv.runs.copies import SIMULATED, read_copies
from lit_adv.runs.measures import Record
from lit_adv.runs.run import Run
from lit_adv.seeding import stable_hash

GALLERY = 1000


def write_report(
    runs: Sequence[Run], folder: Path, gallery: int = GALLERY, models: Mapping[str, Classifier] | None = None
) -> Path:
    """At least one of `runs` has results. They share `gallery` cards, with Grad-CAM for those named in `models`."""
    filled = [run for run in runs if run.records]
    each = -(-gallery // len(filled))
    copies = {run.name: read_copies(run) for run in filled}
    parts = [(cards, run, run.records) for run in filled] + [(copy_cards, run, copies[run.name]) for run in filled]
    shown, total = sum(min(each, len(part[2])) for part in parts), sum(len(part[2]) for part in parts)
    note = f"A sample of {shown:,} of {total:,}. " * (shown < total)
    note += "These are JPEG previews: the run folder has the exact pictures. Outside an attack's region, the clean "
    note += "picture is faded."
    left = [f"{run.name} left out {', '.join(left_out(run.summary))}." for run in runs if left_out(run.summary)]
    page = Page(
        "report",
        runs[0].name if len(runs) == 1 else f"{len(runs)} runs compared",
        statements=statements(runs),
        tables=[*summary_tables(filled), copies_table(filled)],
        notes=left,
        plots=plots(filled),
        cards=(
            card
            for make, run, records in parts
            for card in make(run, _sample(records, each), (models or {}).get(run.name))
        ),
        gallery_note=note,
        appendix=[settings_table(runs), class_table(filled)],
        exports=[result_table(filled), each_copy_table(filled)],
    )
    return page.write(folder)


def _sample(records: list[Record], count: int) -> list[Record]:
    """Fair, of the same images in each run, and with people's copies before simulated ones."""
    chosen = sorted(records, key=lambda record: (record.get("source") == SIMULATED, stable_hash(record["id"])))[:count]
    return sorted(chosen, key=lambda record: record["id"])
