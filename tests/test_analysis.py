"""`lit-adv transfer` and `lit-adv insights`."""

from pathlib import Path

import pytest
import torch

from lit_adv import Classifier
from lit_adv.analysis import insights
from lit_adv.analysis.transfer import Count, survival, transfer
from lit_adv.data.images import Preprocessing, to_tensor
from lit_adv.runs.folder import RunFolder
from lit_adv.runs.run import Run
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.words import in_words
from tests.stored import CLASSES, doodle, store, table
from tests.toys import CORNER, Watched, save_image


def by_brightness(classes, bright, dark):
    """The stored results' clean pictures are bright, and their attacked ones dark."""

    def model(images):
        chosen = torch.where(images.mean((1, 2, 3)) > 0.5, classes.index(bright), classes.index(dark))
        return 5.0 * torch.nn.functional.one_hot(chosen, len(classes))

    model.classes = classes
    return model


def in_another_order():
    return by_brightness(["extra", "Sea Horse", CLASSES[0]], "Sea Horse", "extra")


def never_fooled():
    return by_brightness(CLASSES, CLASSES[2], CLASSES[2])


def unrelated():
    return by_brightness(["a", "b"], "a", "b")


@pytest.fixture
def run(tmp_path):
    labels = [(2, True), (2, True), (2, False), (0, True), (1, True)]
    return store(tmp_path / "run", [doodle(str(n), 0.01, success, label) for n, (label, success) in enumerate(labels)])


def test_the_score_is_over_successes_that_the_target_gets_right(cli, run):
    other = store("other", [doodle("a", 0.01, label=0)])
    models = [f"{__name__}:{name}" for name in ("in_another_order", "never_fooled")]
    out = cli("transfer", run, other, *(f"--model={name}" for name in models), "--out=out").out
    first, second = table("out/transfer.csv")
    assert [(first[name], first[f"{name} count"]) for name in models] == [("1.0", "2"), ("0.0", "2")]
    assert second[models[0]] == "" and "JPEG and resizing are left out" in out
    assert "none of the classes" in cli("transfer", run, f"--model={__name__}:unrelated", status=2).err


def test_a_runs_own_function_keeps_its_normalisation(cli):
    save_image(Path("a.png"))
    options = ["--data.root=a.png", "--data.image_size=64", "--data.mean=[-0.5,-0.5,-0.5]", "--data.std=[1.5,1.5,1.5]"]
    cli("attack", f"--model={CORNER}", "--attack.max_passes=100", *options, "--out=run")
    plain = transfer(Run.open("run"), Classifier.load(CORNER, mean=[0.5] * 3))
    cli("transfer", "run", f"--model={CORNER}", "--data.mean", 0.5, 0.5, 0.5)
    assert plain == Count(0, 0) and table("run/transfer/transfer.csv")[0][CORNER] == "1.0"


def test_a_target_gets_pictures_of_its_own_size(run):
    model = Classifier(
        torch.nn.Sequential(watched := Watched(never_fooled())), CLASSES, preprocessing=Preprocessing((9, 40))
    )
    model.opaque, model.accelerated = False, lambda *_: model
    assert transfer(Run.open(run), model) == Count(0, 2)
    assert {picture.shape for picture in watched.pictures} == {(3, 9, 40)}


def test_survival_tells_fine_attacks_from_coarse_ones(run):
    def by_sharpness(images):
        return by_brightness(CLASSES, CLASSES[2], CLASSES[3])(
            1.1 - images.diff().abs().amax((2, 3), keepdim=True).mul(1.1)
        )

    coarse, fine = (
        survival(Run.open(run), Classifier(m)) for m in (by_brightness(CLASSES, CLASSES[2], CLASSES[3]), by_sharpness)
    )
    assert set(coarse.values()) == {Count(2, 2)}
    assert (fine["JPEG 90"], fine["Resized to 50% and back"]) == (Count(2, 2), Count(0, 2))


@pytest.mark.parametrize("command", ["transfer", "insights"])
def test_a_run_without_a_success_has_nothing_to_show(cli, command):
    assert cli(command, store("run", [doodle("a", 0.01, False)])).out.startswith("No")


@pytest.mark.parametrize("folder", ["images/plain", "images/any"], ids=["labelled", "unlabelled"])
def test_an_insight_is_found_and_tested_on_separate_images(cli, monkeypatch, folder):
    for number in range(20):
        save_image(Path(folder, f"{number}.png"))
    options = ["--data.root=images", "--data.image_size=64", "--data.limit=2", "--attack.curves=1", "--out=run"]
    cli("attack", f"--model={CORNER}", "--attack.max_passes=150", f"--data.labels={'plain' in folder}", *options)
    assert "runs code" in cli("insights", "run", status=2).err

    tried, original = [], insights._try
    monkeypatch.setattr(insights, "_try", lambda *given: tried.append(given[2]) or original(*given))
    Path("moved").mkdir()
    Path(folder).rename("moved/plain")
    for path in sorted(Path("moved/plain").iterdir())[:9]:  # Other ids, and another folder that comes first.
        path.rename(path.with_stem(f"renamed {path.stem}"))
    if "any" in folder:
        Path("moved/aaa").mkdir()
        path.with_stem(f"renamed {path.stem}").rename("moved/aaa/one.png")
    out = cli("insights", "run", f"--model={CORNER}", "--data.root=moved").out
    assert "in the top left turns plain into =marked on 12 of 12 other images" in out and "beats chance" in out
    [row] = table("run/insights/insights.csv")
    assert float(row["By random doodles"]) < 0.2 and float(row["Lead low"]) > 0.4
    assert Path("run/insights/finding-1.png").is_file()

    stored = Run.open("run")
    made = [to_tensor(stored.picture(r, "clean")) for r in RunFolder("run").results()]
    assert [len(images) for images in tried] == [6, 6, 12]
    assert len(torch.cat([torch.stack(made), tried[0], tried[-1]]).unique(dim=0)) == 2 + 6 + 12


@pytest.mark.parametrize(
    ("curves", "words"),
    [
        ([[[20, 200], [30, 200], [40, 200], [60, 205]]], "a short horizontal line in the bottom left"),
        ([[[200, 10], [200, 80], [200, 150], [205, 210]]], "a long vertical line down the right side"),
        ([[[90, 130], [200, 60], [24, 60], [134, 130]]], "a loop in the middle"),
        ([[[90, 20], [190, 30], [40, 60], [130, 70]]], "an S-curve at the top"),
        ([[[10, 10], [20, 20], [30, 30], [40, 40]]] * 2, "two short diagonal lines in the top left"),
    ],
)
def test_a_doodle_in_words(curves, words):
    assert in_words(Doodles.of(torch.tensor(curves).float()), (224, 224)) == words
