"""One self-contained HTML page, with its tables and plots as files beside it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image, ImageOps

from lit_adv.files import CONFIG, marked_config, replacing
from lit_adv.report.gallery import Card
from lit_adv.report.pictures import data_url
from lit_adv.report.plots import Plot
from lit_adv.report.table import Number, Table
from lit_adv.runs.ownership import claim

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lit_adv.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_THUMBNAIL = (224, 224)


@dataclass(frozen=True)
class Page:
    """`command` names the HTML file. `appendix` is folded away, and `exports` and `files` are not on the page."""

    command: str
    title: str
    statements: Sequence[str] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    cards: Iterable[Card] = ()
    gallery_note: str = ""
    appendix: Sequence[Table] = ()
    exports: Sequence[Table] = ()
    files: dict[str, bytes] = field(default_factory=dict)

    def write(self, folder: Path) -> Path:
        """Replaces what the same command has written to `folder` before, and nothing else."""
        files = {f"{self.command}.html": self._html()} | self.files
        for table in (table for table in (*self.tables, *self.appendix, *self.exports) if table.rows):
            files |= {f"{table.name}.csv": _encoded(table.as_csv()), f"{table.name}.tex": _encoded(table.as_latex())}
        files |= {f"{plot.name}.{extension}": data for plot in self.plots for extension, data in plot.files.items()}
        with claim(folder, self.command, list(files)):
            for name in _listed(folder / CONFIG) - set(files):
                (folder / Path(name).name).unlink(missing_ok=True)
            listing = marked_config(self.command, json.dumps({"files": sorted(files)}) + "\n").encode()
            for name, data in ({CONFIG: listing} | files).items():
                with replacing(folder / name) as file:
                    file.write(data)
        return folder / f"{self.command}.html"

    def _html(self) -> bytes:
        cards = [
            {**vars(card), "panels": [panel._replace(picture=_thumbnail(panel.picture)) for panel in card.panels]}
            for card in self.cards
        ]
        facets = {
            name: sorted({card["facets"][name] for card in cards}) for name in (cards[0]["facets"] if cards else ())
        }
        html = _TEMPLATES.get_template("page.html").render(
            page=self,
            plots=[(plot.title, data_url(plot.files["svg"], "svg+xml")) for plot in self.plots],
            cards=cards,
            facets={name: values for name, values in facets.items() if len(values) > 1},
            numbers=list(dict.fromkeys(name for card in cards for name in card["numbers"])),
            is_number=lambda cell: isinstance(cell, Number),
        )
        return _encoded(html)


def _listed(config: Path) -> set[str]:
    return set(json.loads(config.read_bytes().partition(b"\n")[2])["files"]) if config.exists() else set()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # A file's name need not be Unicode.


def _thumbnail(picture: Image.Image) -> Any:
    small = ImageOps.contain(picture, _THUMBNAIL) if max(picture.size) > _THUMBNAIL[0] else picture
    return data_url(small, "JPEG")
