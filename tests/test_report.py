"""`lit-adv report`, read as files and in a browser."""

import json
import shutil
from pathlib import Path

import pytest
from scipy.stats import binomtest

from tests.stored import CLASSES, doodle, perturbation, store, table
from tests.toys import SIDE, save_image

NAMES = ["<i>a</i>.png", "=cmd|x.png", "b_&_c.png", "犬.png", "e.png"]
QUERIES = [40, 10, 30, 20, 77]


@pytest.fixture
def visit(browser):
    """Opens a page from the disk. It may raise no error, ask nothing and load nothing else."""
    page, events = browser.new_page(), []
    page.on("pageerror", events.append)
    page.on("dialog", events.append)
    page.on("console", events.append)
    page.on("request", lambda request: request.url.endswith(".html") or events.append(request.url))
    yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
    page.close()
    assert events == []


def awkward_run(path="run", **options):
    results = [perturbation(name, QUERIES[n], success=n < 4, label=n) for n, name in enumerate(NAMES)]
    return store(path, results, **options)


def test_the_figures_and_their_intervals(cli):
    cli("report", awkward_run())
    [row] = table("run/report/black-box.csv")
    interval = binomtest(4, 5).proportion_ci(method="wilson")
    assert [float(row[f"Fooled{end}"]) for end in ("", " low", " high")] == pytest.approx([0.8, *interval])
    assert [float(row[f"{kind} queries"]) for kind in ("Median", "Mean")] == [30, 40]  # The failure counts as 100.
    assert float(row["Mean queries of successes"]) == 25
    assert 10 <= float(row["Mean queries low"]) < 40 < float(row["Mean queries high"]) <= 100
    assert Path("run/report/success-by-queries.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_in_csv_and_latex(cli):
    cli("report", awkward_run("=run_1"))
    rows = table("=run_1/report/results.csv")
    assert {row["id"] for row in rows} == {*NAMES} - {"=cmd|x.png"} | {"'=cmd|x.png"}
    assert {row["label"] for row in rows} == {*CLASSES} - {"=1+1"} | {"'=1+1"} and rows[0]["run"] == "'=run_1"
    latex = Path("=run_1/report/classes.tex").read_text("utf-8")
    for text in (r"\textless{}b\textgreater{}cat", r"\& dog", r"sea\_horse", r"猫 \$x\textasciicircum{}2\$", r"100\%"):
        assert text in latex
    assert {line.replace(r"\&", "").count("&") for line in latex.splitlines() if line.endswith(r"\\")} == {4}


def test_the_gallery_filters_and_sorts_in_a_browser(cli, visit):
    cli("report", awkward_run("<u>run"))
    page = visit("<u>run/report/report.html")

    def shown():
        cards = page.locator("article:visible h3").all()
        return [
            card.text_content() for card in sorted(cards, key=lambda card: tuple(card.bounding_box()[k] for k in "yx"))
        ]

    assert page.title() == "<u>run" and shown() == sorted(NAMES)
    assert page.locator("b, i, u").count() == 0 and page.locator("script").count() == 1
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode())).then(all => all.length)") == 2 + 5 * 3
    page.select_option("[name=sort]", "Queries")
    assert shown() == [NAMES[n] for n in (1, 3, 2, 0, 4)]
    page.check("[name=descending]")
    page.select_option("[name=Outcome]", "fooled")
    assert shown() == [NAMES[n] for n in (0, 2, 3, 1)] and page.text_content("output") == "4 of 5"
    for label in (0, 3):
        page.select_option("[name=Class]", CLASSES[label])
        assert shown() == [NAMES[label]]


@pytest.mark.parametrize("make", [lambda id: perturbation(id, 100, False), lambda id: doodle(id, 0.02, False)])
def test_an_unfinished_run_without_a_success(cli, visit, make):
    store("run", [make("a")], finished=False)
    with Path("run/results.jsonl").open("a") as file:
        file.write('{"id": "torn')
    cli("report", "run")
    page = visit("run/report/report.html")
    assert page.locator(".statement").all_text_contents() == [
        "run is unfinished. Results so far: 1.",
        "run has no success.",
    ]
    assert "nan" not in page.inner_text("body") and page.locator("article").count() == 1


def test_runs_are_paired_on_the_images_that_they_share(cli):
    store("first", [perturbation(str(n), 10 * n) for n in range(1, 7)], max_l2=5, max_queries=100)
    store("second", [perturbation(str(n), 5 * n, l2=1) for n in range(3, 10)], max_l2=3, max_queries=100)
    store("drawn", [doodle(str(n), 0.01) for n in range(9)], max_passes=50)
    out = cli("report", "first", "second", "drawn", "--out=all").out
    assert "L2 bound" in out and "5 in first; 3 in second" in out and "budget" not in out
    assert [float(row["Mean queries"]) for row in table("all/black-box-shared.csv")] == [45, 22.5]
    [row] = table("all/black-box-paired.csv")
    keys = ("Images", "Fooled", "Median queries", "Median queries high", "Mean L2")
    assert [float(row[key]) for key in keys] == [4, 0, 0.5, 0.5, 0.5]
    assert float(table("all/doodles.csv")[0]["Ink"]) == pytest.approx(0.01)


def test_a_sweep_gives_curves_and_a_later_report_leaves_none_behind(cli):
    runs = [
        store(
            f"{confidence}-{activation}", [perturbation("a", activation)], confidence=confidence, activation=activation
        )
        for confidence in (0.3, 0.5)
        for activation in (1, 2, 3)
    ]
    cli("report", *runs, "--out=all")
    curves = Path("all/black-box-sweep.svg").read_text()
    assert curves.count(">attack.activation<") == 5 and ">attack.confidence 0.5<" in curves
    Path("all/notes.txt").write_text("mine")
    cli("report", runs[0], "--out=all")
    assert not Path("all/black-box-sweep.svg").exists() and Path("all/notes.txt").exists()


def test_nothing_to_show_and_bad_folders(cli):
    assert "Nothing to report" in cli("report", store("empty", [])).out
    assert "no run folder" in cli("report", "absent", status=2).err
    assert "Did you mean --gradcam?" in cli("report", "empty", "--gradcm", status=2).err
    Path("mine").mkdir()
    Path("mine/results.csv").write_text("mine")
    assert "did not write" in cli("report", awkward_run(), "--out=mine", status=2).err
    assert Path("mine/results.csv").read_text() == "mine"


def test_a_run_cannot_pull_in_a_picture_from_outside(cli):
    lines = Path(store("run", [perturbation("a", 5)]), "results.jsonl")
    lines.write_text(
        json.dumps(json.loads(lines.read_text()) | {"clean": str(save_image(Path("private.png").resolve()))}) + "\n"
    )
    assert "outside" in cli("report", "run", status=2).err


def test_attack_writes_a_report_and_gradcam_finds_the_model_from_elsewhere(cli, checkpoint, monkeypatch, visit):
    shutil.copy(checkpoint, "model.ckpt")
    cli("attack", "--model=model.ckpt", "--attack.max_passes=16", "--data.limit=2", "--out=run")
    assert visit("run/report/report.html").locator("article img").count() == 4
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("report", "../run", "--gradcam")
    assert visit("../run/report/report.html").get_by_text("Grad-CAM after").count() == 2
    shutil.move("../model.ckpt", "moved.ckpt")
    assert "Pass --model" in cli("report", "../run", "--gradcam", status=2).err
    cli("report", "../run", "--gradcam", "--model=moved.ckpt")
    assert "not the model" in cli("report", "../run", "--gradcam", "--model=tests.toys:spot", status=2).err


def test_a_runs_function_is_imported_only_if_it_is_passed_again(cli):
    save_image(Path("a.png"))
    cli(
        "attack",
        "--model=tests.toys:spot",
        "--attack.max_passes=16",
        "--data.root=a.png",
        f"--data.image_size={SIDE}",
        "--out=run",
    )
    assert "runs code" in cli("report", "run", "--gradcam", status=2).err
    assert "no Grad-CAM" in cli("report", "run", "--gradcam", "--model=tests.toys:spot", status=2).err
