"""Other people's files run no code and take no more memory than a photo."""

import json
import shutil
import struct
import sys
import zlib
from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image

from lit_adv.data.images import Preprocessing, UnreadableImageError, read_image
from lit_adv.runs.folder import RunFolder
from tests.toys import CORNER, SIDE, save_image

PAYLOAD = "import pathlib\npathlib.Path('ran').touch()\n"


@pytest.fixture
def theirs(cli, doodle_run):
    """A run in the working directory, with a module in it that tells when it has been imported."""
    (doodle_run / "theirs.py").write_text(PAYLOAD)
    yield doodle_run
    assert not Path("ran").exists() and "run.theirs" not in sys.modules


@pytest.mark.parametrize("command", ["report --gradcam", "transfer", "insights", "draw", "score --simulate=1"])
def test_a_command_that_reads_a_run_imports_nothing_that_it_names(cli, theirs, command):
    for name in ("summary.json", "config.yaml"):
        (theirs / name).write_text((theirs / name).read_text().replace(CORNER, "run.theirs:model"))
    assert "If you trust it" in cli(*command.split(), "run", status=2).err


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "run.theirs:model"},
        {"attack": "run.theirs.Attack"},
        {"attack": {"class_path": "run.theirs.Attack"}},
        {"attack.class_path": "run.theirs.Attack"},
        {"attack": {"class_path": "guided", "init_args": {"surrogate": "run.theirs:model"}}},
        {"attack": {"also": ["run.theirs:model"]}},
        {"attack.also": "['run.theirs:model']"},
        {"trainer": {"callbacks": ["run.theirs.Callback"]}},
        {"trainer.callbacks+": {"class_path": "LambdaCallback", "init_args": {"setup": "run.theirs.function"}}},
        {"trainer": {"logger": json.dumps({"class_path": "run.theirs.Logger"})}},
        {"trainer": "run/more.yaml"},
        {"config": "run/more.yaml"},
    ],
    ids=str,
)
def test_a_run_s_config_chooses_no_code(cli, theirs, settings):
    (theirs / "config.yaml").write_text(yaml.safe_dump(settings))
    assert "may run code" in cli("attack", "--config=run/config.yaml", status=2).err


def test_a_fit_s_config_chooses_no_code_but_is_otherwise_good(cli, theirs, checkpoint):
    config = Path(shutil.copytree(checkpoint.parent, "fitted"), "config.yaml")
    assert "Test accuracy" in cli("fit", f"--config={config}", "--out=fitted").out
    config.write_text(config.read_text().replace("callbacks: null", "callbacks: run.theirs.Callback"))
    assert "may run code" in cli("fit", f"--config={config}", status=2).err


def test_resuming_a_fit_imports_nothing_that_the_checkpoint_names(cli, theirs, tiny_fit, checkpoint):
    content = torch.load(checkpoint.with_name("last.ckpt"))
    content["hyper_parameters"] |= {"_instantiator": "run.theirs.function", "_class_path": "run.theirs.Module"}
    torch.save(content, "theirs.ckpt")
    assert "Test accuracy" in cli(*tiny_fit, "--ckpt_path=theirs.ckpt", "--trainer.max_epochs=5", "--out=out").out


def claiming(path, width, height):
    """A small PNG whose header claims that size."""
    content = bytearray(save_image(path).read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_812, 100_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, monkeypatch, side):
    path = claiming(tmp_path / "bomb.png", side, side)
    monkeypatch.setattr(Image.core, "new", lambda *_: pytest.fail("Memory was taken for it."))
    with pytest.raises(UnreadableImageError, match="limit of 250,000,000 pixels"):
        read_image(path)


@pytest.mark.filterwarnings("error")
def test_a_phone_s_200_million_pixels_are_read(tmp_path):
    Image.new("L", (16_320, 12_240), 200).save(tmp_path / "phone.jpg")
    assert read_image(tmp_path / "phone.jpg").getpixel((16_000, 12_000)) == (200, 200, 200)


def test_a_thin_strip_is_not_enlarged_whole():
    strip = Image.new("RGB", (1, 10_000_001))
    strip.paste("white", (0, 4_999_990, 1, 5_000_010))
    assert Preprocessing()(strip).min() == 1


def test_stray_broken_and_disguised_files_are_passed_over_or_named(cli, checkpoint):
    good = ["red/a.jpg", "red/a.png", "blue/a.PNG", "blue/две кошки 猫.JPEG"]
    for name in good:
        save_image(Path("images", name))
    for name in (".DS_Store", "red/._a.jpg", "red/Thumbs.db", "red/notes.txt", "__MACOSX/red/b.jpg"):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        Path("images", name).write_text("stray")
    Path("images/red/link.jpg").symlink_to("nowhere")
    Image.new("RGB", (SIDE, SIDE)).save("images/red/postscript.png", "EPS")
    claiming(Path("images/red/bomb.png"), 20_000, 20_000)
    options = ["--attack=square", "--attack.max_queries=2", "--data.root=images", "--data.labels=false", "--out=out"]
    outcome = cli("attack", f"--model={checkpoint}", *options)
    assert sorted(record["id"] for record in RunFolder("out").results()) == sorted(good)
    assert "3 unreadable" in outcome.out and all(name in outcome.err for name in ("link", "postscript", "bomb"))
