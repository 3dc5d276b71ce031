"""`lit-adv sheets`."""

from lit_adv.cli.reading import ReadingParser
from lit_adv.copies.scoring import worth_copying
from lit_adv.copies.sheets import write_sheets
from lit_adv.errors import UserError
from lit_adv.runs.run import open_runs


def main(arguments: list[str]) -> None:
    parser = ReadingParser("sheets", "Export a run's images and doodles, for people to copy in an editor.", 1)
    parser.add_out()
    parser.add_argument("--participants", nargs="+", default=[], metavar="NAME", help="Share the images among them.")
    parser.add_argument("--scale", type=int, default=3, help="Enlarge the pictures so many times.")
    options = parser.parse_intermixed_args(arguments)
    if not 1 <= options.scale <= 16:
        raise UserError(f"scale is {options.scale}, but must be from 1 to 16.")
    [run] = open_runs(options.runs)
    if not worth_copying(run):
        print("No sheets: they are of successful doodles, and this run has none.")
        return
    folder = parser.folder(options, [run])
    count = write_sheets(run, folder, list(dict.fromkeys(options.participants)), options.scale)
    print(f"{count} sheets are in {folder}\nOnce they are drawn on: lit-adv score {run.path} {folder}")
