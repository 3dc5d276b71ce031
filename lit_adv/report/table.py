"""A table, and its forms as text, CSV and LaTeX."""

import csv
import io
import re
from dataclasses import dataclass

from lit_adv.analysis.intervals import Estimate

_ENDS = ("", " low", " high", " count")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # After a line break, these would be its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"}
)


@dataclass(frozen=True)
class Number:
    """An `estimate` with its format and, if no other column gives it, the `count` of images behind it."""

    estimate: Estimate
    form: str
    count: int | None = None

    @property
    def value(self) -> str:
        return format(self.estimate.value, self.form)

    @property
    def interval(self) -> str:
        _, low, high = self.estimate
        ends = "" if low is None else f"[{low:{self.form}}, {high:{self.form}}]"
        return ends if self.count is None else f"{ends} of {self.count}"

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


Cell = Number | str | float | None


@dataclass(frozen=True)
class Table:
    """`name` is that of its files. All `rows` have the same keys, which are the columns' titles."""

    name: str
    title: str
    rows: list[dict[str, Cell]]
    note: str = ""

    def as_text(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([self.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)])

    def as_csv(self) -> str:
        """With all digits, and an interval's ends in columns of their own."""
        rows = [dict(pair for column in row.items() for pair in _spread(*column)) for row in self.rows]
        titles = list(self.rows[0])
        columns = [title + end for title in titles for end in _ENDS if any(title + end in row for row in rows)]
        file = io.StringIO()
        file.write("\ufeff")  # Without it, Excel garbles other scripts.
        csv.writer(file).writerows([map(_inert, columns), *([_inert(row.get(c)) for c in columns] for row in rows)])
        return file.getvalue()

    def as_latex(self) -> str:
        """A booktabs `tabular`."""
        head, *body = (" & ".join(cell.translate(_LATEX) for cell in line) + r" \\" for line in self._lines())
        columns = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0].values())
        lines = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])

    def _lines(self) -> list[list[str]]:
        lines: list[list[Cell]] = [list(self.rows[0]), *(list(row.values()) for row in self.rows)]
        return [[printable("" if cell is None else str(cell)) for cell in line] for line in lines]


def printable(text: str) -> str:
    """On one line, and without the control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _spread(title: str, cell: Cell) -> list[tuple[str, Cell]]:
    parts = (*cell.estimate, cell.count) if isinstance(cell, Number) else (cell,)
    return [(title + end, part) for end, part in zip(_ENDS, parts, strict=False) if part is not None or not end]


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
