"""`lit-adv report`."""

from lit_adv.cli.reading import ReadingParser
from lit_adv.errors import require_at_least
from lit_adv.models.classifier import Classifier
from lit_adv.report.differences import statements
from lit_adv.report.runs_page import GALLERY, write_report
from lit_adv.report.table import printable
from lit_adv.runs.run import open_runs
from lit_adv.runs.sources import model_of


def main(arguments: list[str]) -> None:
    parser = ReadingParser("report", "Write a page, tables and plots of a run, or compare runs with the first.", "+")
    parser.add_argument("--gallery", type=int, default=GALLERY, help="The most results to show as pictures.")
    parser.add_argument("--gradcam", action="store_true", help="Add Grad-CAM, before and after. It loads the model.")
    parser.add_model()
    parser.add_out()
    options = parser.parse_intermixed_args(arguments)
    require_at_least(0, gallery=options.gallery)
    runs = open_runs(options.runs)
    if not any(run.records for run in runs):
        print("Nothing to report: no image has been attacked.")
        return
    loaded: dict[str, Classifier] = {}
    for run in (run for run in runs if options.gradcam and run.records and run.settings["model"] not in loaded):
        loaded[run.settings["model"]] = model_of(run, options.model, options.device)
    models = {run.name: loaded[run.settings["model"]] for run in runs if run.settings["model"] in loaded}
    page = write_report(runs, parser.folder(options, runs), options.gallery, models)
    print(*map(printable, statements(runs)), f"Report  {page}", sep="\n")
