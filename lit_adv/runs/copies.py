"""Copies of doodles in a run folder. Each has files of its own, so writers need no common lock."""

import json
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from lit_adv.data.images import to_picture
from lit_adv.errors import UserError
from lit_adv.files import replacing, write_text
from lit_adv.runs.folder import file_stem
from lit_adv.runs.measures import Record
from lit_adv.runs.run import Run
from lit_adv.seeding import stable_hash

COPIES = "copies"
STUDIO, FILE, SIMULATED = "studio", "file", "simulated"


def save_copy(run: Run, copy: Record, picture: Tensor) -> Record:
    """Replaces the copy with the same `source`, `participant` and `id`. Its record comes last, and completes it."""
    stem = f"{COPIES}/{copy['source']}/{file_stem(copy['id'])}-{stable_hash(copy['participant']):016x}"
    # The picture's name follows its contents, so that a record never points at its successor's.
    copy = copy | {"adversarial": f"{stem}-{stable_hash(to_picture(picture).tobytes()) >> 32:08x}.png"}
    record = run.inside(f"{stem}.json")
    with replacing(run.inside(copy["adversarial"])) as file:
        to_picture(picture).save(file, "PNG", compress_level=1)
    write_text(record, json.dumps(copy) + "\n")
    for old in record.parent.glob(f"{record.stem}-*.png"):
        if old.name != Path(copy["adversarial"]).name:
            old.unlink()
    return copy


def read_copies(run: Run) -> list[Record]:
    """Those of the run's results: one whose line has been deleted has no original."""
    copies, ids = [], {record["id"] for record in run.records}
    for path in (run.path / COPIES).glob("*/[!.]*.json"):
        try:
            copies.append(json.loads(path.read_bytes()))
        except ValueError as error:
            raise UserError(f"{path} is damaged.\nRestore or delete it.") from error
    return sorted(
        (copy for copy in copies if copy["id"] in ids),
        key=lambda copy: (copy["id"], copy["source"], copy["participant"]),
    )


def copies_as_runs(run: Run) -> dict[str, Run]:
    """Under "human" and "simulated", if there are any, the copies as the results of a run."""
    copies = read_copies(run)
    kinds = {
        kind: [c for c in copies if (c["source"] == SIMULATED) == (kind == SIMULATED)] for kind in ("human", SIMULATED)
    }
    return {kind: replace(run, name=f"{run.name}, {kind} copies", records=each) for kind, each in kinds.items() if each}
