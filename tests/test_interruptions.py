"""Whenever a command is stopped, the same command finishes its work."""

import errno
import itertools
import os
import signal
import time
from pathlib import Path

import torch
from lightning import Callback

from lit_adv import cli as entry
from lit_adv.data.images import read_image
from lit_adv.runs.folder import RunFolder
from tests.processes import TIMEOUT, finish, start
from tests.toys import SIDE, save_image

ATTACK = ["attack", "--attack=simba", "--model=tests.toys:spot", f"--data.image_size={SIDE}", "--data.root=images"]


def save_images(folder, count):
    for number in range(count):
        save_image(folder / f"images/{number}.png", (214,) * 3)
    (folder / "images/broken.png").touch()


def contents(folder):
    """Without the order of the lines."""
    run = RunFolder(folder)
    assert run.summary()["finished"] and not list(run.path.rglob("*.partial"))
    pictures = [read_image(path).tobytes() for path in sorted(run.path.glob("[acm]*/*.png"))]
    return sorted((line["id"], line.get("queries")) for line in (*run.results(), *run.skipped())), pictures


def test_a_disk_that_fills_at_any_write(cli, tmp_path, monkeypatch):
    save_images(tmp_path, 2)
    monkeypatch.setattr("lit_adv.callbacks.writer.write_report", lambda *_: None)  # It takes most of the time.
    cli(*ATTACK, "--out=whole")
    sync = os.fsync
    for room in itertools.count():
        writes = itertools.count()

        def filling(descriptor, room=room, writes=writes):
            if next(writes) >= room:
                os.ftruncate(descriptor, max(0, os.fstat(descriptor).st_size - 9))
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", filling)
        status = entry.main([*ATTACK, f"--out={room}"])
        monkeypatch.setattr(os, "fsync", sync)
        if status == 0:
            break
        assert status == 1
        cli(*ATTACK, f"--out={room}")
        assert contents(str(room)) == contents("whole")
    assert room > 12


def test_signals_in_turn_lose_and_repeat_nothing(cli, tmp_path):
    save_images(tmp_path, 150)
    results, kept = Path("run/results.jsonl"), b""
    for number, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130), (signal.SIGINT, 130)]:
        process, deadline = start([*ATTACK, "--out=run"], tmp_path), time.monotonic() + TIMEOUT
        while not (results.exists() and results.read_bytes().count(b"\n") > kept.count(b"\n")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.005)
        process.send_signal(number)
        assert "Traceback" not in finish(process, status)
        assert results.read_bytes().startswith(kept)
        kept = results.read_bytes().rpartition(b"\n")[0] + b"\n"
    cli(*ATTACK, "--out=run")
    cli(*ATTACK, "--out=whole")
    assert results.read_bytes().startswith(kept) and contents("run") == contents("whole")


def test_an_image_that_changes_but_keeps_its_size_is_refused(cli, tmp_path):
    save_image(Path("images/a.bmp"))
    cli(*ATTACK, "--attack.max_queries=2", "--out=run")
    before = RunFolder("run").summary()
    save_image(Path("images/a.bmp"), (250, 240, 240))
    assert "another image under the id a.bmp" in cli(*ATTACK, "--attack.max_queries=2", "--out=run", status=2).err
    assert RunFolder("run").summary() == before


class KilledInTheThirdEpoch(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == 2:
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_fit_goes_on_from_its_last_epoch(cli, tiny_fit, checkpoint, tmp_path):
    killed = f"--trainer.callbacks={__name__}.KilledInTheThirdEpoch"
    finish(start([*tiny_fit, "--out=out", killed], tmp_path), -signal.SIGKILL)
    assert torch.load("out/last.ckpt")["epoch"] == 1
    cli(*tiny_fit, "--out=out")
    assert torch.load("out/last.ckpt")["global_step"] == torch.load(checkpoint.with_name("last.ckpt"))["global_step"]
