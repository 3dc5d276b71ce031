"""`lit-adv sheets` and `lit-adv score`."""

import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw

from lit_adv import UserError
from lit_adv.copies.drawings import read_drawing
from lit_adv.data.images import to_tensor
from lit_adv.runs.copies import read_copies
from lit_adv.runs.run import Run
from lit_adv.strokes.bezier import flatten
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.freehand import Stroke, fit_curves
from lit_adv.strokes.hand import simulated_copy
from tests.stored import table
from tests.toys import CORNER, snapshot

pytestmark = pytest.mark.usefixtures("doodle_run")
MODEL = f"--model={CORNER}"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" {}>{}</svg>'
LINE = '<g transform="translate(8 0) scale(2)"><path d="M 0 13 H 18" stroke="#000" stroke-width="3"/></g>'

UNSEEN = '<g opacity="0%"><path d="M 0 90 H 99" style="opacity:1;stroke:#000;stroke-width:6"/></g>'
PHOTO, SHIFT = '<image width="128" height="128" href="a.png"/>', 'transform="translate(9 9)"'


def with_line(picture, colour="black"):
    """From (4, 13) to (22, 13) and 3 px thick, at 64 px."""
    scale = picture.width / 64
    ImageDraw.Draw(picture).line([4 * scale, 13 * scale, 22 * scale, 13 * scale], colour, round(3 * scale))
    return picture


def clean(side=64):
    run = Run.open("run")
    record = next(record for record in run.records if record["id"] == "plain/a.png")
    return run.picture(record, "clean").resize((side, side), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.png", lambda path: with_line(clean()).save(path)),
        ("A.JPG", lambda path: with_line(clean(300)).save(path, quality=85)),
        ("plain/a.png", lambda path: with_line(clean(192)).convert("RGBA").save(path)),
        ("a.png", lambda path: with_line(Image.new("RGBA", (256, 256), (255, 0, 0, 0))).save(path)),
        ("a.png", lambda path: with_line(Image.new("LA", (128, 128)), (0, 255)).save(path)),
        ("a.svg", lambda path: path.write_text(SVG.format('viewBox="0 0 128 128" width="5cm" height="5cm"', LINE))),
        ("a.svg", lambda path: path.write_text(SVG.format('viewBox="0 0 128 128"', LINE), "utf-16")),
        ("a.svg", lambda path: path.write_text(SVG.format('viewBox="0 0 128 128" width="512"', LINE + UNSEEN))),
        ("a.svg", lambda path: path.write_text(SVG.format('viewBox="9 9 128 128"', f"<g {SHIFT}>{PHOTO}{LINE}</g>"))),
        (
            "a.svg",
            lambda path: path.write_text(
                SVG.format('width="128" height="128"', f'<rect width="128" height="128" fill="white"/>{LINE}')
            ),
        ),
    ],
    ids=[
        "flat",
        "enlarged JPEG",
        "opaque alpha",
        "layer",
        "grey layer",
        "SVG",
        "UTF-16 SVG",
        "hidden layer",
        "over a photo",
        "SVG on white",
    ],
)
def test_every_form_of_one_drawing_scores_alike(cli, name, save):
    Path("ann", name).parent.mkdir(parents=True)
    save(Path("ann", name))
    cli("score", "run", "ann", MODEL)
    [copy] = read_copies(run := Run.open("run"))
    assert (copy["id"], copy["participant"], copy["success"]) == ("plain/a.png", "ann", True)
    picture = to_tensor(run.picture(copy, "adversarial"))
    assert picture[:, 12:14, 6:20].max() < 0.15 and picture[:, 17:].min() > 0.8
    assert 54 <= (picture.mean(0) < 0.6).sum() <= 90


def test_a_doodles_own_svg_is_a_perfect_copy(cli):
    cli("score", "run", "run/svg", MODEL)
    run = Run.open("run")
    for record, copy in zip(run.records, read_copies(run), strict=True):
        assert copy["distance"] < 0.1 and copy["confidence"] == pytest.approx(record["confidence"], abs=0.005)


def test_a_drawing_that_cannot_be_used_is_named_and_skipped(cli):
    folder, square = Path("ann"), 'viewBox="0 0 128 128"'
    folder.mkdir()
    with_line(clean()).save(folder / "a.png")
    with_line(clean()).save(folder / "a.webp")
    with_line(clean()).save(folder / "stranger.png")
    with_line(clean()).resize((64, 80)).save(folder / "b.png")
    with_line(Image.new("RGB", (64, 64), "grey")).save(folder / "b.bmp")
    Image.new("RGBA", (64, 64)).save(folder / "d.png")
    (folder / "d.jpg").write_bytes(b"")
    (folder / "d.svg").write_text(SVG.format(square, '<circle cx="20" cy="20" r="9"/>'))
    (folder / "b.svg").write_text("<svg")
    (folder / "a.svg").write_text(SVG.format('viewBox="0 0 200 200"', PHOTO + LINE))
    (folder / "._a.png").write_bytes(b"")
    errors = cli("score", "run", folder, MODEL).err.splitlines()
    causes = {Path(line.split(": ")[0].removeprefix("Skipping ")).name: line for line in errors}
    expected = {"a.webp": "same image", "stranger.png": "no image", "b.png": "aspect ratio", "b.bmp": "differs"}
    expected |= {"d.png": "nothing is drawn", "d.jpg": "empty", "d.svg": "filled", "b.svg": "read as SVG"}
    expected |= {"a.svg": "fill the page"}
    assert set(causes) == set(expected) and all(words in causes[name] for name, words in expected.items())
    assert len(read_copies(Run.open("run"))) == 1


def test_one_persons_copy_is_not_replaced_by_anothers(cli):
    for name, side in (("ann", 64), ("bob", 128)):
        Path(name, "sheets").mkdir(parents=True)
        with_line(clean(side)).save(f"{name}/sheets/a.png")
    cli("score", "run", "ann/sheets", MODEL)
    assert "--participant" in cli("score", "run", "bob/sheets", MODEL).err
    cli("score", "run", "bob/sheets", "--participant=bob", MODEL)
    assert [copy["participant"] for copy in read_copies(Run.open("run"))] == ["bob", "sheets"]


def test_a_runs_own_pictures_are_no_ones_copies(cli):
    assert "Nothing was scored" in cli("score", "run", ".", MODEL).out


def test_lines_on_a_white_page_are_no_copy_of_a_photo_with_a_white_background(cli):
    photo = torch.ones(3, 64, 64)
    photo[:, 30:50, 30:50] = 0.4
    with_line(Image.new("RGB", (64, 64), "white")).save("page.png")
    with pytest.raises(UserError, match="draw on the image itself"):
        read_drawing(Path("page.png"), photo, ["#000000"])


def test_sheets_go_out_and_come_back(cli):
    cli("sheets", "run", "--participants", "Ann", "=Bob")
    sheets = sorted(Path("run/sheets").glob("*/*.png"))
    assert (
        len({path.name for path in sheets}) == 4 and "9 pixels" in Path("run/sheets/Ann/instructions.txt").read_text()
    )
    assert "Nothing was scored" in cli("score", "run", "run/sheets", MODEL).out  # Guides are no one's drawings.
    for path in sheets[1:]:
        with_line(Image.open(path)).save(path)
    before = snapshot(Path("run/sheets"))
    assert "may hold drawings" in cli("sheets", "run", status=2).err and snapshot(Path("run/sheets")) == before

    cli("score", "run", "run/sheets", MODEL)
    with_line(Image.open(sheets[1]), "blue").save(sheets[1])
    cli("score", "run", "run/sheets", MODEL)
    assert sorted(row["participant"] for row in table("run/report/each-copy.csv")) == ["'=Bob", "Ann", "Ann"]
    assert len(list(Path("run/copies").rglob("*.png"))) == 3


def test_the_simulated_hand_is_never_counted_as_human(cli):
    assert "Human" not in cli("score", "run", "--simulate=3", MODEL).out
    Path("ann").mkdir()
    with_line(clean().rotate(180)).rotate(180).save("ann/a.png")  # In the wrong corner.
    cli("score", "run", "ann", MODEL)
    [row] = table("run/report/copies.csv")
    assert [float(row[key]) for key in ("Computer", "Human", "Human count", "Simulated hand count")] == [1, 0, 1, 4]
    assert float(row["Simulated hand"]) > 0.3 and float(row["Simulated hand distance"]) < 3 < float(
        row["Human distance"]
    )

    shutil.move("run", "moved")
    cli("report", "moved", "--gradcam", MODEL)
    page = Path("moved/report/report.html").read_text("utf-8")
    assert (page.count("Grad-CAM human"), page.count("Grad-CAM simulated")) == (1, 12)
    cli("transfer", "moved", MODEL)
    rows = {row["Run"]: row[CORNER] for row in table("moved/transfer/transfer.csv")}
    assert rows == {"moved": "1.0", "moved, human copies": "", "moved, simulated copies": "1.0"}
    assert int(table("moved/transfer/transfer.csv")[2][f"{CORNER} count"]) <= 4  # Doodles, and not their copies.


def test_the_simulated_hand_errs_in_each_stroke_apart():
    line = torch.tensor([[40.0, 60], [80, 60], [120, 60], [160, 60]])
    doodle, generator = Doodles.of(torch.stack([line, line])), torch.Generator().manual_seed(0)
    copies = [simulated_copy(doodle, 3, (224, 224), generator) for _ in range(200)]
    first, second = (torch.stack([torch.cat([s.points for s in copy[n : n + 4]]) for copy in copies]) for n in (0, 4))
    offsets = torch.stack([first[..., 1].mean(1), second[..., 1].mean(1)])
    assert offsets.std(1).tolist() == pytest.approx([3, 3], abs=0.5) and offsets.corrcoef()[0, 1].abs() < 0.2
    assert 122 < (first[:, -1] - first[:, 0]).norm(dim=1).mean() < 127
    assert len({stroke.width for stroke in copies[0]}) == 8


@pytest.mark.parametrize(
    "points",
    [[[5, 5]], [[5, 5], [90, 40]], [[0, 0], [50, 90], [100, 0], [150, 90], [200, 0]]],
    ids=["dot", "line", "zigzag"],
)
def test_fitted_curves_follow_a_stroke(points):
    points = torch.tensor(points).float()
    curves = fit_curves([Stroke(points, 3)], most=8)
    assert torch.cdist(points, flatten(curves, 200).flatten(0, 1)).amin(1).max() < 3
    assert len(curves) == (4 if len(points) > 2 else 1)


def test_a_drawing_that_has_moved_or_changed_replaces_its_score(cli):
    Path("first/ann").mkdir(parents=True)
    with_line(clean()).save("first/ann/a.png")
    cli("score", "run", "first", MODEL)
    Path("first").rename("second")
    assert "Scored 1," in cli("score", "run", "second", MODEL).out
    with_line(clean(128)).save("second/ann/a.png")
    assert "Scored 1," in cli("score", "run", "second", MODEL).out
    assert len(read_copies(Run.open("run"))) == 1
