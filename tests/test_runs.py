"""`lit-adv attack` and its run folder."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from filelock import FileLock
from lightning import Callback
from PIL import Image

from lit_adv.runs.folder import RunFolder
from tests.toys import SIDE, save_image, snapshot

QUICK = ["attack", "--attack", "doodle", "--attack.max_passes=60"]
TOY = [*QUICK, "--model=tests.toys:spot", f"--data.image_size={SIDE}", "--data.root=images", "--out=run"]


@pytest.fixture
def images(tmp_path):
    for name in ("a.png", "a.jpg", "b <c>.png", "猫.png"):
        save_image(tmp_path / "images/bright" / name)
    save_image(tmp_path / "images/dark/a.png")  # It is bright, so the model gets it wrong.
    (tmp_path / "images/dark/broken.png").write_bytes(b"")
    return tmp_path / "images"


def records(folder="run"):
    return sorted(RunFolder(folder).results(), key=lambda record: record["id"])


def read_plainly(path):
    return torch.tensor(np.array(Image.open(path))).permute(2, 0, 1)[None] / 255


def test_the_readmes_first_command_fools_plain_timm(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "lit_adv", "attack", "--attack", "doodle"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    [run] = (tmp_path / "runs").iterdir()
    model = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    assert len(records(run)) == 3 and any(record["success"] for record in records(run))
    for record in records(run):
        clean, attacked = (
            model((read_plainly(run / record[k]) - mean) / std).argmax() for k in ("clean", "adversarial")
        )
        assert (clean, attacked) == (record["label"], record["prediction"])
        assert record["success"] == (clean != attacked)


def test_the_folder_has_every_image_once(cli, images):
    outcome = cli(*TOY)
    assert [record["id"] for record in records()] == [
        "bright/a.jpg",
        "bright/a.png",
        "bright/b <c>.png",
        "bright/猫.png",
    ]
    assert {
        "label",
        "prediction",
        "success",
        "stop_reason",
        "control_points",
        "width",
        "area",
        "robustness",
        "passes",
    } <= set(records()[0])
    files = {Path("run", record[kind]) for record in records() for kind in ("clean", "adversarial", "svg")}
    assert len(files) == 12 and all(path.is_file() for path in files)
    summary = RunFolder("run").summary()
    counts = [summary[key] for key in ("format", "finished", "attacked", "successes", "misclassified", "unreadable")]
    assert counts == [1, True, 4, 4, 1, 1] and summary["classes"] == ["bright", "dark"]
    assert "4 of 4 (100%)" in outcome.out and "dark/broken.png" in outcome.err
    assert Image.open("run/contact-sheet.png").width > 1000


def test_a_torn_run_resumes_after_a_move_with_the_same_results(cli, images):
    cli(*TOY)
    whole, lines = records(), Path("run/results.jsonl").read_bytes().splitlines(keepends=True)
    Path("run/results.jsonl").write_bytes(lines[0] + lines[1][:40])
    Path("run").rename("moved")
    images.rename("elsewhere")
    first = Path("moved", json.loads(lines[0])["adversarial"])
    written = first.stat().st_mtime_ns
    cli(
        "attack",
        "--config=moved/config.yaml",
        "--model=tests.toys:spot",
        "--out=moved",
        "--data.root=elsewhere",
        "--attack.batch_size=1",
    )
    assert first.stat().st_mtime_ns == written
    for before, after in zip(whole, records("moved"), strict=True):
        assert before["id"] == after["id"] and np.allclose(before["control_points"], after["control_points"], atol=0.1)
    assert RunFolder("moved").summary()["misclassified"] == 1


def test_a_limit_counts_correct_images_and_holds_across_resumes(cli, images):
    cli(*TOY, "--data.limit=3")
    chosen = [record["id"] for record in records()]
    for kept in (3, 1):
        lines = Path("run/results.jsonl").read_bytes().splitlines(keepends=True)
        Path("run/results.jsonl").write_bytes(b"".join(lines[:kept]))
        cli(*TOY, "--data.limit=3")
        assert len(chosen) == 3 and [record["id"] for record in records()] == chosen


def test_other_settings_or_images_are_refused_by_name(cli, images):
    cli(*TOY)
    before = snapshot(Path("run"))
    assert "attack.curves: 3 there, 1 now" in cli(*TOY, "--attack.curves=1", status=2).err
    assert "seed_everything: 0 there, 5 now" in cli(*TOY, "--seed_everything=5", status=2).err
    save_image(images / "bright/new.png")
    assert "data.root: 6 images" in cli(*TOY, status=2).err
    assert snapshot(Path("run")) == before


def test_the_default_folder_follows_the_settings(cli, images):
    for curves in (1, 2, 1):
        cli(*TOY[:-1], f"--attack.curves={curves}")
    assert [len(records(run)) for run in Path("runs").iterdir()] == [4, 4]


def test_a_folder_in_use_or_of_the_users_own_is_left_alone(cli, images):
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "Another command" in cli(*TOY, status=2).err
    Path("run/config.yaml").write_text("mine: true")
    assert "did not write" in cli(*TOY, status=2).err
    assert snapshot(Path("run")) == {Path("run/config.yaml"): b"mine: true"}


def test_a_command_that_failed_at_once_does_not_hold_its_folder(cli, images):
    (images / "dark/broken.png").unlink()
    save_image(images / "third/a.png")
    assert "imply 3 classes" in cli(*TOY, status=2).err
    cli(*TOY, "--data.labels=false")
    assert len(records()) == 6


def test_nothing_to_attack_is_a_clean_exit(cli, images):
    shutil.rmtree(images / "bright")
    (images / "dark").rename(images / "1")
    assert "no image to attack" in cli(*TOY).out
    assert RunFolder("run").summary()["success_rate"] is None


def on_edge():
    """Any change to a white image fools it."""
    return lambda images: torch.stack([images.amin((1, 2, 3)), torch.full((len(images),), 0.999)], dim=1)


def test_images_that_the_first_step_fools_get_a_true_summary(cli):
    Image.new("RGB", (SIDE, SIDE), "white").save("white.png")
    cli("attack", "--attack=square", f"--model={__name__}:on_edge", "--data.root=white.png", "--out=run")
    summary = RunFolder("run").summary()
    assert [summary[key] for key in ("finished", "attacked", "successes", "mean_queries")] == [True, 1, 1, 3]


def test_a_checkpoints_training_images_are_left_out_under_any_name(cli, checkpoint, colours):
    held_out = sorted(torch.load(checkpoint)["TrainingData"]["splits"]["test"])
    cli(*QUICK, f"--model={checkpoint}", "--out=default")
    assert [record["id"] for record in records("default")] == held_out

    for path in colours.glob("red/*"):
        shutil.copy(path, save_image(Path("renamed", f"x{path.name}")))
    assert "8 seen in training" in cli(*QUICK, f"--model={checkpoint}", "--data.root=renamed", "--out=renamed-run").out
    cli(*QUICK, f"--model={checkpoint}", "--data.root=renamed", "--data.include_seen=true", "--out=all")
    assert (len(records("renamed-run")), len(records("all"))) == (2, 10)


def test_a_changed_checkpoint_is_refused(cli, checkpoint):
    command = [*QUICK, "--model=model.ckpt", "--data.limit=1", "--out=run"]
    shutil.copy(checkpoint, "model.ckpt")
    cli(*command)
    shutil.copy(checkpoint, "renamed.ckpt")
    assert "Resuming run" in cli(*command, "--model=renamed.ckpt").err
    content = torch.load("model.ckpt")
    content["state_dict"]["network.fc.bias"] += 1
    torch.save(content, "model.ckpt")
    assert "model: a local copy (contents" in cli(*command, status=2).err


def test_a_changed_function_is_refused(cli, images):
    command = [*TOY, "--model=own_model:model", "--data.limit=1"]
    Path("own_model.py").write_text("from tests.toys import Spot\nmodel = lambda: Spot().forward\n")
    cli(*command)
    Path("own_model.py").write_text("from tests.toys import Spot\nmodel = lambda: Spot(0.1).forward\n")
    assert "model: own_model:model" in cli(*command, status=2).err


def test_a_run_inside_the_data_root_is_not_data(cli, images):
    for _ in range(2):
        cli(*TOY, "--out=images/runs/first")
    assert len(records("images/runs/first")) == 4


def test_a_run_that_the_trainer_cuts_short_is_not_finished(cli, images):
    cli(*TOY, "--trainer.limit_predict_batches=2")
    assert not RunFolder("run").summary()["finished"]


class SignalAfterAResult(Callback):
    def __init__(self, number: int):
        self.number = number

    def on_predict_batch_start(self, trainer, pl_module, batch, batch_idx, dataloader_idx=0):
        if batch_idx == 2:
            signal.raise_signal(self.number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_run_and_it_resumes(cli, images, number):
    callback = ["--trainer.callbacks=tests.test_runs.SignalAfterAResult", f"--trainer.callbacks.number={int(number)}"]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "resumes" in cli(*TOY, *callback, status=130).err
    finally:
        signal.signal(signal.SIGINT, handler)  # Lightning ignores it from then on.
    assert 0 < RunFolder("run").summary()["attacked"] < 4
    cli(*TOY)
    assert len(records()) == 4
