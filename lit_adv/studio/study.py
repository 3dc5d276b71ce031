"""The Copy mode: who copies which doodle, and keeping what they submit."""

import threading
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

from filelock import FileLock, Timeout

from lit_adv.copies.scoring import score_copy, worth_copying
from lit_adv.data.images import to_tensor
from lit_adv.errors import UserError
from lit_adv.models.classifier import Classifier
from lit_adv.runs.copies import COPIES, STUDIO, read_copies
from lit_adv.runs.measures import Record
from lit_adv.runs.run import Run
from lit_adv.strokes.freehand import Stroke, draw_strokes
from lit_adv.studio.messages import write_strokes

_LONGEST_NAME = 60


class Study:
    """Each doodle goes to `copies` people. With `participants`, only they take part, and in equal shares.

    All that must outlast the server is in the submitted copies. `lock` guards the model too.
    """

    def __init__(self, run: Run, model: Classifier, participants: Sequence[str] = (), copies: int = 1) -> None:
        self.run, self.model, self.copies, self.lock = run, model, copies, threading.RLock()
        self.doodles = worth_copying(run)
        self.invited = {_tidy(name).casefold(): _tidy(name) for name in participants}
        # Dealt like cards, so that shares differ by one at most and are the same after a restart.
        names = sorted(self.invited.values())
        cards = [record for record in self.doodles for _ in range(min(copies, len(names)))]
        self._dealt = {name: cards[place :: len(names)] for place, name in enumerate(names)}
        self._submitted: list[Record] = []
        self._drawing: dict[str, Record] = {}

    def __enter__(self) -> Self:
        try:
            self._held = FileLock(self.run.inside(f"{COPIES}/.lock")).acquire(blocking=False)
        except Timeout as error:
            raise UserError(f"Another studio is serving {self.run.path}.\nUse that one, or stop it.") from error
        self._submitted = [copy for copy in read_copies(self.run) if copy["source"] == STUDIO]
        return self

    def __exit__(self, *reason: Any) -> None:
        self._held.__exit__(*reason)

    def participant(self, name: str) -> str:
        """The spelling under which `name` takes part. Letter case does not tell people apart."""
        name = _tidy(name)
        if self.invited and name.casefold() not in self.invited:
            raise UserError(f"{name} is not among this study's participants.")
        known = {each.casefold(): each for each in (*self._drawing, *(c["participant"] for c in self._submitted))}
        return (self.invited | known).get(name.casefold(), name)

    def submitted_by(self, name: str) -> list[Record]:
        return [copy for copy in self._submitted if copy["participant"] == name]

    def share_of(self, name: str) -> list[Record]:
        """The doodles that `name` may be given."""
        return self._dealt.get(name, self.doodles)

    def next_for(self, name: str) -> Record | None:
        """The doodle that `name` is to copy now. One that someone else is drawing comes last."""
        with self.lock:
            own = {copy["id"] for copy in self.submitted_by(name)}
            done, busy = (Counter(r["id"] for r in each) for each in (self._submitted, self._drawing.values()))
            left = [r for r in self.share_of(name) if r["id"] not in own and done[r["id"]] < self.copies]
            if name not in self._drawing and left:
                self._drawing[name] = min(left, key=lambda record: done[record["id"]] + busy[record["id"]])
            return self._drawing.get(name)

    def submit(self, name: str, record: Record, strokes: list[Stroke]) -> Record:
        """A first copy is final: its maker has since seen what the model said."""
        if not strokes or not record["success"]:
            raise UserError("Draw the doodle first." if record["success"] else "That image is not in the study.")
        picture, _ = draw_strokes(to_tensor(self.run.picture(record, "clean")), strokes)
        kept = write_strokes(strokes)
        with self.lock:
            if earlier := [copy for copy in self.submitted_by(name) if copy["id"] == record["id"]]:
                if earlier[0]["strokes"] == kept:  # Sent again, because the answer was lost.
                    return earlier[0]
                raise UserError("You have submitted this image already. Reload the page for the next.")
            origin = {"source": STUDIO, "participant": name, "width": record["width"], "strokes": kept}
            self._submitted.append(score_copy(self.run, self.model, record, picture, origin))
            self._drawing.pop(name, None)
            return self._submitted[-1]


def _tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(sign) in ("Cc", "Cs") for sign in name):
        raise UserError(f"A name must have 1 to {_LONGEST_NAME} printable characters.")
    return name
