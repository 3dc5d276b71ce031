import json
import shutil
import subprocess
import sys

import pytest
import timm
import torch
from lightning import Callback

from lit_adv import Classifier
from lit_adv.data.images import read_image
from lit_adv.models.finetune import FineTuner
from tests.stored import table
from tests.toys import SIDE, save_image, snapshot


class StopInThirdEpoch(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 2:
            raise OSError("the power failed")


class Forget(Callback):
    def on_validation_start(self, trainer, pl_module):
        pl_module.head.weight.data.zero_()


def weights(path):
    return torch.load(path)["state_dict"]


def test_the_checkpoint_stands_alone_and_gives_the_reported_score(checkpoint, colours):
    model = Classifier.load(checkpoint)
    assert model.classes == ["blue", "green", "red"] and model.preprocessing.size == (SIDE, SIDE)
    held_out = list(torch.load(checkpoint)["TrainingData"]["splits"]["test"])
    images = torch.stack([model.preprocessing(read_image(colours / id)) for id in held_out])
    assert [model.classes[n] for n in model(images).argmax(1)] == [id.split("/")[0] for id in held_out]
    scores = json.loads(checkpoint.with_name("scores.json").read_text())
    assert (scores["test_accuracy"], scores["test_images"]) == (1, 6)
    torch.testing.assert_close(FineTuner.load_from_checkpoint(checkpoint).eval()(images), model(images))
    assert torch.load(checkpoint.with_name("last.ckpt"))["epoch"] == 3


@pytest.mark.parametrize(("augment", "reads"), [(False, 30), (True, 9 + 4 * 21)])
def test_a_frozen_backbone_sees_an_image_once_unless_it_is_augmented(cli, tiny_fit, monkeypatch, augment, reads):
    paths = []
    monkeypatch.setattr("lit_adv.data.training.read_image", lambda path: paths.append(path) or read_image(path))
    cli(*tiny_fit, f"--data.augment={augment}")
    assert len(paths) == 30 + reads  # Every file is checked first.
    start = torch.load(tiny_fit[2].partition("=")[2])
    fitted = weights("checkpoints/finetune/last.ckpt")
    assert [key for key in start if not torch.equal(start[key], fitted[f"network.{key}"])] == [
        "fc.weight",
        "fc.bias",
    ]


def test_the_vit_config_trains_every_layer(cli, colours):
    start = timm.create_model("test_vit", img_size=SIDE).state_dict()
    torch.save(start, "vit.pth")
    tiny = ["--model.architecture=test_vit", "--model.weights=vit.pth", f"--data.image_size={SIDE}"]
    cli("fit", "--config=finetune_vit.yaml", *tiny, f"--data.root={colours}", "--data.batch_size=8")
    fitted = weights("checkpoints/finetune_vit/last.ckpt")
    assert [key for key in start if torch.equal(start[key], fitted[f"network.{key}"])] == []


def test_the_same_command_resumes(cli, tiny_fit, tmp_path):
    cli(*tiny_fit, "--out=out", "--trainer.callbacks=tests.test_fit.StopInThirdEpoch", status=1)
    assert torch.load("out/last.ckpt")["global_step"] == 6
    cli(*tiny_fit, "--out=out")
    logged = (tmp_path / "out/logs/version_1/metrics.csv").read_text().splitlines()
    assert logged[1].startswith("2,") and torch.load("out/last.ckpt")["global_step"] == 12

    finished = (tmp_path / "out/last.ckpt").read_bytes()
    assert "Test accuracy: 100.0%" in cli(*tiny_fit, "--out=out").out
    assert (tmp_path / "out/last.ckpt").read_bytes() == finished
    cli(*tiny_fit, "--out=out", "--trainer.max_epochs=5")
    assert torch.load("out/last.ckpt")["global_step"] == 15


def test_a_moved_fit_keeps_its_best_checkpoint(cli, tiny_fit, checkpoint, tmp_path):
    shutil.copytree(checkpoint.parent, "moved")
    cli(*tiny_fit, "--out=moved", "--trainer.max_epochs=5", "--trainer.callbacks=tests.test_fit.Forget")
    assert torch.load("moved/last.ckpt")["epoch"] == 4
    assert (tmp_path / "moved/best.ckpt").read_bytes() == checkpoint.read_bytes()


def test_of_equally_good_epochs_the_last_is_the_best(checkpoint):
    scores = [row["val_accuracy"] for row in table(checkpoint.parent / "logs/version_0/metrics.csv")]
    assert scores.count("1.0") > 1 and torch.load(checkpoint)["epoch"] == 3


def test_a_checkpoint_says_that_its_data_has_gone(cli, checkpoint):
    stored = torch.load(checkpoint)
    stored["TrainingData"]["root"] = "gone"
    torch.save(stored, "other.ckpt")
    assert "other.ckpt was fitted on gone" in cli("attack", "--model=other.ckpt", status=2).err


def test_another_fit_is_never_overwritten(cli, tiny_fit, checkpoint, colours, tmp_path):
    out = checkpoint.parent
    before = snapshot(out)
    assert "model.lr: 0.1 there, 0.5 now" in cli(*tiny_fit, f"--out={out}", "--model.lr=0.5", status=2).err
    save_image(shutil.copytree(colours, tmp_path / "more") / "red/new.png")
    assert "data.root: 30 images" in cli(*tiny_fit, f"--out={out}", "--data.root=more", status=2).err
    assert "model.lr" in cli(*tiny_fit, f"--ckpt_path={checkpoint}", "--model.lr=0.5", status=2).err
    assert snapshot(out) == before


def test_the_last_epoch_is_saved_without_a_validation(cli, tiny_fit):
    assert "--model out/last.ckpt" in cli(*tiny_fit, "--out=out", "--trainer.check_val_every_n_epoch=5").out
    assert torch.load("out/last.ckpt")["epoch"] == 3


@pytest.mark.parametrize("option", ["fast_dev_run=true", "limit_test_batches=1", "limit_test_batches=0"])
def test_a_partial_test_gives_no_score(cli, tiny_fit, checkpoint, tmp_path, option):
    shutil.copytree(checkpoint.parent, "out")
    assert "No test score" in cli(*tiny_fit, "--out=out", f"--trainer.{option}").out
    assert (tmp_path / "out/scores.json").read_bytes() == checkpoint.with_name("scores.json").read_bytes()


def test_two_processes_report_the_exact_test_loss(tiny_fit, colours, tmp_path):
    devices = ["--trainer.accelerator=cpu", "--trainer.devices=2", "--data.test_share=0.3", "--out=out"]
    subprocess.run([sys.executable, "-m", "lit_adv", *tiny_fit, *devices], cwd=tmp_path, check=True, timeout=200)
    model = Classifier.load(tmp_path / "out/best.ckpt")
    held_out = list(torch.load(tmp_path / "out/best.ckpt")["TrainingData"]["splits"]["test"])
    logits = model(torch.stack([model.preprocessing(read_image(colours / id)) for id in held_out]))
    labels = torch.tensor([model.classes.index(id.split("/")[0]) for id in held_out])
    loss = torch.nn.functional.cross_entropy(logits, labels)
    assert len(held_out) % 2 == 1
    assert json.loads((tmp_path / "out/scores.json").read_text())["test_loss"] == pytest.approx(loss.item(), rel=1e-4)
