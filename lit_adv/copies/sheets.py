"""What to hand out to people who copy doodles in an image editor."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from lit_adv.copies.drawings import GUIDES
from lit_adv.copies.scoring import worth_copying
from lit_adv.errors import UserError
from lit_adv.files import replacing, write_text
from lit_adv.runs.folder import file_stem
from lit_adv.runs.run import Run


def write_sheets(run: Run, folder: Path, participants: Sequence[str], scale: int) -> int:
    """Deals the images out, to a folder for each participant. Returns how many there are."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):  # People draw on these very files.
        raise UserError(f"{folder} is not empty, and may hold drawings.\nChoose another --out, or delete it.")
    if bad := [name for name in participants if not name.strip(". ") or name[0] == "." or Path(name).name != name]:
        raise UserError(f"{bad[0]!r} cannot be the name of a folder.\nGive that participant another.")
    records, names = worth_copying(run), list(participants) or [""]
    for index, record in enumerate(records):
        own, stem = folder / names[index % len(names)], file_stem(record["id"])
        for kind, path in (("clean", own / f"{stem}.png"), ("adversarial", own / GUIDES / f"{stem}-guide.png")):
            picture = run.picture(record, kind)
            with replacing(path) as file:
                picture.resize([scale * side for side in picture.size], Image.Resampling.NEAREST).save(file, "PNG")
    for name in names[: len(records)]:
        write_text(
            folder / name / "instructions.txt",
            f"Each picture here has a guide of the same name in {GUIDES}/, with some lines drawn on it.\n"
            "Open the two side by side, and copy the lines by hand onto the picture, in the same colours.\n"
            f"Use a hard, round pen that is {scale * records[0]['width']:g} pixels wide. Do not trace.\n"
            "Save the picture as a PNG under the same name. Do not crop it.\n",
        )
    return len(records)
