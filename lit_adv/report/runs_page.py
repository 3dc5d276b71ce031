"""The page of `lit-adv report`."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from lit_adv.models.classifier import Classifier
from lit_adv.report.differences import settings_table, statements
from lit_adv.report.gallery import cards
from lit_adv.report.page import Page
from lit_adv.report.plots import plots
from lit_adv.report.tables import class_table, result_table, summary_tables
from lit_adv.report.text import left_out
from lit_adv.runs.run import Run
from lit_adv.seeding import stable_hash

GALLERY = 1000


def write_report(
    runs: Sequence[Run], folder: Path, gallery: int = GALLERY, models: Mapping[str, Classifier] | None = None
) -> Path:
    """At least one of `runs` has results. They share `gallery` cards, with Grad-CAM for those named in `models`."""
    filled = [run for run in runs if run.records]
    each = -(-gallery // len(filled))
    # A fair sample, and the same images of each run.
    samples = [sorted(run.records, key=lambda record: stable_hash(record["id"]))[:each] for run in filled]
    shown, total = sum(map(len, samples)), sum(len(run.records) for run in filled)
    note = f"A sample of {shown:,} of the {total:,} results. " * (shown < total)
    note += "These are JPEG previews: the run folder has the exact pictures. Outside an attack's region, the clean "
    note += "picture is faded."
    left = [f"{run.name} left out {', '.join(left_out(run.summary))}." for run in runs if left_out(run.summary)]
    page = Page(
        "report",
        runs[0].name if len(runs) == 1 else f"{len(runs)} runs compared",
        statements=statements(runs),
        tables=summary_tables(filled),
        notes=left,
        plots=plots(filled),
        cards=itertools.chain.from_iterable(
            cards(run, sorted(sample, key=lambda record: record["id"]), (models or {}).get(run.name))
            for run, sample in zip(filled, samples, strict=True)
        ),
        gallery_note=note,
        appendix=[settings_table(runs), class_table(filled)],
        exports=[result_table(filled)],
    )
    return page.write(folder)
