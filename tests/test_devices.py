"""Several processes do what one does."""

import itertools
import json
import os
import random
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning import Callback

from lit_adv.attacks.sharing import own_share
from lit_adv.runs.folder import RunFolder
from tests.processes import finish, on_loopback, start
from tests.toys import SIDE, save_image

CPU = "--trainer.accelerator=cpu"


class Tally(Callback):
    """Notes each image that a process finishes. Process `victim` is killed after its second."""

    def __init__(self, victim: int = -1):
        self.victim, self.attacked = victim, 0

    def on_predict_batch_end(self, trainer, pl_module, outputs, *_):
        with Path(f"tally-{trainer.global_rank}").open("a") as file:
            print(outputs.id, file=file)
        self.attacked += outputs.attacked
        if trainer.global_rank == self.victim and self.attacked == 2:
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def attack(tmp_path):
    """Some images take ten times the queries of others, a third are misclassified, and two are unreadable."""
    for number in range(18):
        level = 100 if number % 3 == 0 else 211 + 3 * (number % 5)
        save_image(tmp_path / f"images/0/{number}.png", (level,) * 3)
    for name in ("x.png", "y.png"):
        (tmp_path / "images/0" / name).touch()
    data = [f"--data.root={tmp_path}/images", f"--data.image_size={SIDE}"]
    return ["attack", "--model=tests.toys:spot", *data, CPU, "--trainer.callbacks=tests.test_devices.Tally"]


def lines(folder):
    run, fields = RunFolder(folder), ("id", "stop_reason", "queries", "success", "passes")
    return sorted(tuple(line.get(field) for field in fields) for line in (*run.results(), *run.skipped()))


def tallies(*folders):
    return [path.read_text().split() for folder in folders for path in sorted(folder.glob("tally-*"))]


def start_nodes(arguments, folder):
    """Each has a working directory of its own, so they share no run folder."""
    arguments, address = [*arguments, "--trainer.num_nodes=2"], on_loopback()
    return [start(arguments, folder / f"node{rank}", NODE_RANK=str(rank), **address) for rank in (0, 1)]


def test_two_processes_attack_each_image_once_and_agree_with_one(cli, attack, tmp_path):
    command = [*attack, "--attack=simba", "--data.limit=9", "--out=run"]
    output = finish(start([*command, "--trainer.devices=2"], tmp_path / "two"))
    cli(*command)
    assert lines(tmp_path / "two/run") == lines("run") and output.count("9 of 9 (100%)") == 1
    first, second = tallies(tmp_path / "two")
    assert sorted(first + second) == sorted(tallies(tmp_path)[0]) and len(second) >= 4
    summary = RunFolder(tmp_path / "two/run").summary()
    assert summary["finished"] and summary["misclassified"] and summary["unreadable"]


def test_two_nodes_with_an_empty_shard(cli, attack, tmp_path):
    command = [*attack, "--attack.max_passes=60", "--data.limit=1", "--out=run"]
    for node in start_nodes(command, tmp_path):
        finish(node)
    cli(*command)
    assert lines(tmp_path / "node0/run") == lines("run") and RunFolder(tmp_path / "node0/run").summary()["finished"]
    assert list((tmp_path / "node1").iterdir()) == []


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_node_stops_the_other_and_one_process_finishes_the_run(cli, attack, tmp_path, victim):
    command = [*attack, "--attack=simba", "--attack.batch_size=1", "--data.limit=10"]
    nodes = start_nodes([*command, f"--trainer.callbacks.victim={victim}", "--out=run"], tmp_path)
    finish(nodes[victim], -signal.SIGKILL)
    assert "has stopped" in finish(nodes[1 - victim], 1)
    assert not RunFolder("node0/run").summary()["finished"]
    cli(*command, "--out=node0/run")
    cli(*command, "--out=alone")
    assert lines("node0/run") == lines("alone")


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_sigterm_stops_all_processes_though_one_has_finished(attack, tmp_path, strategy):
    endless = ["--attack=nes", "--attack.max_l2=0.01", "--attack.max_queries=99999999", "--data.limit=1"]
    command = [*attack, *endless, "--trainer.devices=2", f"--trainer.strategy={strategy}", "--out=run"]
    process = start(command, tmp_path)
    while not (tmp_path / "run/results.jsonl").exists():
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(2)
    process.terminate()
    assert "resumes" in finish(process, 130)  # It returns only once no process holds the pipe.


def test_torchrun_resumes_one_process_s_class_wide_run(cli, attack, tmp_path):
    command = [*attack, "--attack.class_images=2", "--attack.max_passes=50", "--data.labels=false", "--data.limit=8"]
    cli(*command, "--out=run", "--trainer.limit_predict_batches=4")
    port = f"--master-port={on_loopback()['MASTER_PORT']}"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", port, "-m", "lit_adv"]
    finish(start([*command, "--out=run", "--trainer.devices=2"], tmp_path, torchrun))
    cli(*command, "--out=alone")
    assert lines("run") == lines("alone") and {line["label"] for line in RunFolder("run").results()} == {0, 1}


def test_nodes_with_other_settings_are_refused(attack, tmp_path):
    command, address = [*attack, "--trainer.num_nodes=2", "--out=run"], on_loopback()
    nodes = [start([*command, f"--attack.curves={n + 1}"], tmp_path, NODE_RANK=str(n), **address) for n in (0, 1)]
    assert all("attack.curves: 1 in process 0, 2 in process 1" in finish(node, 2) for node in nodes)
    assert not (tmp_path / "run").exists()


def test_a_fit_resumes_on_slurm_s_two_tasks_with_the_same_schedule(cli, tiny_fit, checkpoint, tmp_path):
    cli(*tiny_fit, "--out=out", "--trainer.max_epochs=2")
    slurm = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_NAME": "fit", "SLURM_NODEID": "0"}
    command, slurm = [*tiny_fit, "--out=out", CPU, "--trainer.devices=2"], slurm | on_loopback()
    for task in [start(command, tmp_path, SLURM_PROCID=n, SLURM_LOCALID=n, **slurm) for n in "01"]:
        finish(task)
    resumed, alone = (torch.load(path / "last.ckpt") for path in (tmp_path / "out", checkpoint.parent))
    assert resumed["global_step"] == alone["global_step"]
    assert resumed["lr_schedulers"][0]["_last_lr"] == alone["lr_schedulers"][0]["_last_lr"]
    assert json.loads(Path("out/scores.json").read_text())["test_accuracy"] == 1


@pytest.mark.parametrize("seed", range(30))
def test_a_limit_is_met_by_the_same_images_at_any_pace(seed):
    chance, numbers = random.Random(seed), itertools.count()
    size, limit, good = chance.randint(1, 5), chance.randint(1, 30), [chance.random() < 0.6 for _ in range(40)]
    teams = [SimpleNamespace(rank=rank, size=size, draw_number=numbers.__next__) for rank in range(size)]
    shares, taken = [list(own_share(range(40), limit, team)) for team in teams], []
    while shares := [share for share in shares if share[1]]:
        share = chance.choice(shares)
        place = next(share[0], None)
        share[1] = 0 if place is None else share[1] - good[place]
        taken += [place] * (place is not None)
    assert sorted(taken) == [place for place in range(40) if sum(good[:place]) < limit]
