"""What the page and the server send each other."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field, ValidationError

from lit_adv.errors import UserError
from lit_adv.strokes.colours import to_hex, to_rgb
from lit_adv.strokes.freehand import Stroke

MOST_STROKES, MOST_POINTS, MOST_LENGTH = 100, 10_000, 50_000
_Coordinate = Annotated[float, Field(ge=-10_000, le=10_000)]


class _Stroke(BaseModel):
    points: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=1, max_length=MOST_POINTS)
    colour: str = Field("#000000", pattern="^#[0-9a-f]{6}$")


class Message(BaseModel):
    """`image` is the id of one of the run's. `upload`, in its place, is a picture's file in base64."""

    participant: str = ""
    image: str | None = None
    upload: str | None = None
    strokes: list[_Stroke] = Field([], max_length=MOST_STROKES)

    @classmethod
    def read(cls, body: bytes) -> "Message":
        try:
            message = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(
                f"Bad request at {'.'.join(map(str, first['loc'])) or 'its start'}: {first['msg']}."
            ) from error
        if sum(len(stroke.points) for stroke in message.strokes) > MOST_POINTS:
            raise UserError(f"A drawing may have {MOST_POINTS:,} points at most. Undo a stroke.")
        if sum(math.dist(*pair) for stroke in message.strokes for pair in pairwise(stroke.points)) > MOST_LENGTH:
            raise UserError(f"A drawing's lines may be {MOST_LENGTH:,} pixels long at most. Undo a stroke.")
        return message

    def drawn(self, width: float) -> list[Stroke]:
        return [Stroke(torch.tensor(stroke.points), width, to_rgb(stroke.colour)) for stroke in self.strokes]


def write_strokes(strokes: Sequence[Stroke]) -> list[dict[str, Any]]:
    return [{"points": stroke.points.tolist(), "colour": to_hex(stroke.colour)} for stroke in strokes]
