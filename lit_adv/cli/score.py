"""`lit-adv score`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from lit_adv.cli.reading import ReadingParser
from lit_adv.copies.drawings import Names, find_drawings, read_drawing
from lit_adv.copies.scoring import score_copy, simulate, worth_copying
from lit_adv.data.images import file_digest, to_tensor
from lit_adv.errors import UserError, require_at_least
from lit_adv.models.classifier import Classifier
from lit_adv.report.copy_tables import copies_table
from lit_adv.report.runs_page import write_report
from lit_adv.report.table import printable
from lit_adv.runs.copies import FILE, read_copies
from lit_adv.runs.folder import REPORT
from lit_adv.runs.measures import Record
from lit_adv.runs.run import Run, open_runs
from lit_adv.runs.sources import model_of
from lit_adv.seeding import stable_hash


def main(arguments: list[str]) -> None:
    parser = ReadingParser("score", "Score copies of a run's doodles, drawn elsewhere or by a simulated hand.", 1)
    parser.add_argument("drawings", nargs="?", metavar="DRAWINGS", help="A PNG, JPEG or SVG file, or a folder of them.")
    parser.add_argument("--participant", help="Who drew them. By default, the name of the folder that each is in.")
    parser.add_argument("--simulate", type=int, metavar="HANDS", help="Have so many simulated hands copy each doodle.")
    parser.add_model()
    options = parser.parse_intermixed_args(arguments)
    require_at_least(1, simulate=options.simulate)
    if options.drawings is None and options.simulate is None:
        raise UserError("There is nothing to score.\nGive a folder of drawings, or --simulate 5.")
    root = Path(options.drawings or ".").expanduser().resolve()
    if not root.exists():
        raise UserError(f"{options.drawings} does not exist.\nGive a drawing, or a folder of them.")
    [run] = open_runs(options.runs)
    if not worth_copying(run):
        print("Nothing to score: copies are of successful doodles, and this run has none.")
        return
    model = model_of(run, options.model, options.device).accelerated(run.size)

    copies = list(simulate(run, model, options.simulate)) if options.simulate else []
    if options.drawings is not None:
        copies += _score_files(run, model, root, options.participant)
    if not copies:
        print("Nothing was scored: no drawing could be used.")
        return
    print(f"Scored {len(copies)}, of which {sum(copy['success'] for copy in copies)} fooled the model.\n")
    print(f"{copies_table([run]).as_text()}\n\nReport  {write_report([run], run.path / REPORT)}")


def _score_files(run: Run, model: Classifier, root: Path, participant: str | None) -> Iterator[Record]:
    """A file replaces its own earlier score, also if it has been edited or else moved.

    Another file's is replaced only for a `participant` who is named.
    """
    earlier = [] if participant else [copy for copy in read_copies(run) if copy["source"] == FILE]
    names, marks = Names(run.records), {(copy["participant"], copy["id"]): copy["marks"] for copy in earlier}
    for path in find_drawings(root):
        place = f"{stable_hash(str(path).removeprefix(str(run.path.resolve()))):016x}"  # Sheets move with their run.
        try:
            record, folder = names.match(path)
            who = participant or (folder.name if root not in folder.parents else folder.relative_to(root).as_posix())
            if not record["success"]:
                raise UserError("its doodle did not fool the model either")
            picture = read_drawing(path, to_tensor(run.picture(record, "clean")), record["colours"])
            own = [place, file_digest(path)]
            if set(own).isdisjoint(marks.get((who, record["id"]), own)):
                raise UserError(f"{who} has another file of the same image: score this one alone, with --participant")
            marks[who, record["id"]] = []  # No second file in this call.
        except UserError as error:
            print(printable(f"Skipping {path}: {error}."), file=sys.stderr)
        else:
            origin = {"source": FILE, "participant": who, "file": path.name, "marks": own}
            yield score_copy(run, model, record, picture, origin)
