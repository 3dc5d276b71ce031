"""`lit-adv transfer`."""

from lit_adv.analysis.intervals import share
from lit_adv.analysis.transfer import Count, survival, transfer
from lit_adv.cli.reading import ReadingParser
from lit_adv.errors import UserError
from lit_adv.models.classifier import Classifier
from lit_adv.models.sources import is_onnx, names_code
from lit_adv.report.page import Page
from lit_adv.report.table import Cell, Number, Table, printable
from lit_adv.runs.copies import copies_as_runs
from lit_adv.runs.run import Run, open_runs
from lit_adv.runs.sources import model_of, whole_path


def main(arguments: list[str]) -> None:
    parser = ReadingParser("transfer", "Try runs' successes on other models, and after JPEG and resizing.", "+")
    parser.add_argument("--model", action="append", default=[], help="A model to try them on. Give any number.")
    for name in ("mean", "std"):
        about = f"The {name} of each channel, for an ONNX file or a function among those that takes normalised input."
        parser.add_argument(f"--data.{name}", dest=name, type=float, nargs=3, help=about)
    parser.add_model("--source")
    parser.add_out()
    options = parser.parse_intermixed_args(arguments)
    opened = open_runs(options.runs)
    if not (runs := [run for run in opened if run.summary["successes"]]):
        print("Nothing to transfer: no attack has succeeded.")
        return
    notes = [f"{run.name} has no success." for run in opened if not run.summary["successes"]]

    # A run's copies are rows of their own.
    rows = {run.name: [run, *copies_as_runs(run).values()] for run in runs}
    scores = {row.name: dict[str, Count]() for group in rows.values() for row in group}
    for name in dict.fromkeys(options.model):
        takes_mean = names_code(name) or is_onnx(name)
        model = Classifier.load(name, *((options.mean, options.std) if takes_mean else ())).to(options.device)
        for run in runs:
            # The run's own model, as the run normalised for it.
            is_own = takes_mean and name in (options.source, _passed_again(run, [name]))
            target = model_of(run, name, options.device) if is_own else model
            for row in rows[run.name]:
                scores[row.name][name] = transfer(row, target)
    survivors: dict[str, dict[str, Count]] = {}
    for run in runs:
        try:
            own = model_of(run, options.source or _passed_again(run, options.model), options.device, "--source")
        except UserError as error:
            if options.source or not options.model:
                raise
            notes.append(f"JPEG and resizing are left out for {run.name}. {' '.join(str(error).splitlines())}")
        else:
            survivors |= {row.name: survival(row, own) for row in rows[run.name]}

    tables = [
        _matrix("transfer", "Transferability", scores, "Of the successes whose clean image a model gets right."),
        _matrix("survival", "Survival on the run's own model", survivors, "Of those that a change alone leaves right."),
    ]
    page = Page("transfer", "Transfer", notes, tables).write(parser.folder(options, opened))
    print(
        *map(printable, notes), *(f"{table.as_text()}\n" for table in tables if table.rows), f"Page  {page}", sep="\n"
    )


def _passed_again(run: Run, models: list[str]) -> str | None:
    return next((name for name in models if whole_path(name) == run.summary.get("sources", {}).get("model")), None)


def _matrix(name: str, title: str, counts: dict[str, dict[str, Count]], note: str) -> Table:
    rows: list[dict[str, Cell]] = [
        {"Run": run} | {key: Number(share(*each), ".2f", each.of) if each.of else None for key, each in row.items()}
        for run, row in counts.items()
        if row
    ]
    return Table(name, title, rows, note)
