"""The page of `lit-adv insights`."""

import io

from lit_adv.analysis.insights import CONTROLS, Finding
from lit_adv.analysis.intervals import share
from lit_adv.data.images import size_of, to_picture
from lit_adv.report.gallery import Card
from lit_adv.report.page import Page
from lit_adv.report.pictures import FOOLED_RED, Panel, lay_out
from lit_adv.report.table import Cell, Number, Table
from lit_adv.runs.run import Run
from lit_adv.strokes.records import read_doodle
from lit_adv.strokes.words import in_words

_SHOWN = 5  # The first images of the test, whatever became of them.


def sentence(run: Run, finding: Finding) -> str:
    doodle, _ = read_doodle(finding.record)
    before, after = (run.class_name(finding.record[key]) for key in ("label", "prediction"))
    verb = "turns" if len(doodle.drawn) == 1 else "turn"
    words = in_words(doodle, size_of(finding.pictures))
    return f"{words} {verb} {before} into {after} on {finding.test.hits} of {finding.test.count} other images"


def verdict(finding: Finding) -> str:
    test = finding.test
    beats = "beats chance" if (test.lead.low or 0) > 0 else "not beyond noise"
    lead = Number(test.lead, "+.0%")
    return f"random doodles of the same ink: {test.chance_hits / test.count:.0%}; lead {lead}, {beats}"


def insights_page(run: Run, findings: list[Finding]) -> Page:
    cards, files = [], {}
    for rank, finding in enumerate(findings, 1):
        panels = _panels(run, finding)
        numbers = {"Lead": finding.test.lead.value, "Ink": finding.record["area"]}
        facets = {"Class": run.class_name(finding.record["label"])}
        cards.append(Card(f"{rank}. {sentence(run, finding)}", verdict(finding), panels, facets, numbers))
        lay_out([panels], columns=1).save(file := io.BytesIO(), "PNG")
        files[f"finding-{rank}.png"] = file.getvalue()
    note = (
        "The order is from one set of images, and the figures are from another, which was used neither to make nor to "
        f"rank a doodle. Each of its images got {CONTROLS} random doodles of the same ink. An interval holds for its "
        "own finding: among many, one may beat chance by luck."
    )
    table = Table("insights", "Findings", [_row(run, finding) for finding in findings], note)
    gallery_note = "The image that the doodle was found on, then the first images of the test."
    return Page(
        "insights", f"Insights from {run.name}", tables=[table], cards=cards, gallery_note=gallery_note, files=files
    )


def _row(run: Run, finding: Finding) -> dict[str, Cell]:
    test = finding.test

    def rate(hits: float) -> Number:
        return Number(share(hits, test.count), ".0%")

    return {
        "Finding": sentence(run, finding),
        "Images": test.count,
        "Into that class": rate(test.hits),
        "By random doodles": rate(test.chance_hits),
        "Lead": Number(test.lead, "+.0%"),
        "Into any class": rate(test.fooled),
        "Any, by random doodles": rate(test.chance_fooled),
        "Ink": f"{finding.record['area']:.1%}",
        "Found on": finding.record["id"],
    }


def _panels(run: Run, finding: Finding) -> list[Panel]:
    record = finding.record
    first = Panel(run.picture(record, "adversarial"), run.class_name(record["prediction"]), "found here", FOOLED_RED)
    return [first] + [
        Panel(
            to_picture(picture), run.class_name(seen_as), "", FOOLED_RED if seen_as == record["prediction"] else "black"
        )
        for picture, seen_as in zip(finding.pictures[:_SHOWN], finding.predictions, strict=False)
    ]
