"""A run's first results on one picture."""

from lit_adv.files import replacing
from lit_adv.report.gallery import before_and_after
from lit_adv.report.pictures import lay_out
from lit_adv.runs.folder import CONTACT_SHEET
from lit_adv.runs.run import Run

_MOST, _COLUMNS = 24, 3  # Pairs.


def write_contact_sheet(run: Run) -> None:
    """Each clean image beside its attack, with classes and confidences."""
    with replacing(run.path / CONTACT_SHEET) as file:
        lay_out([before_and_after(run, record) for record in run.records[:_MOST]], _COLUMNS).save(file, "PNG")
