import logging
import sys
from pathlib import Path

import pytest
import yaml

from lit_adv.cli import main
from lit_adv.cli.configs import SHIPPED
from tests.processes import finish, start
from tests.toys import save_image


def printed_config(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, arguments), "--print_config"])
    return yaml.safe_load(capsys.readouterr().out)


def printed_after(arguments, expression, folder):
    """By a new process, whose imports are its own."""
    code = f"import sys, lit_adv.cli\ntry: lit_adv.cli.main({arguments})\nfinally: print({expression})"
    return finish(start(["-c", code], folder, [sys.executable]))


def test_help_needs_no_torch(tmp_path):
    out = printed_after(["--help"], "'torch' in sys.modules", tmp_path)
    assert "attack" in out and out.endswith("False\n")


def test_transformers_keeps_its_loading_reports_to_itself(tmp_path, monkeypatch):
    monkeypatch.delenv("TRANSFORMERS_VERBOSITY", raising=False)
    level = "__import__('transformers').logging.get_verbosity()"
    assert printed_after(["transfer", "--help"], level, tmp_path).endswith(f"{logging.ERROR}\n")


@pytest.mark.parametrize("name", sorted(path.relative_to(SHIPPED).as_posix() for path in SHIPPED.rglob("*.yaml")))
def test_every_shipped_config_parses(capsys, name):
    command = "fit" if name.startswith("finetune") else "attack"
    config = printed_config(capsys, command, "--config", name)
    written = yaml.safe_load((SHIPPED / name).read_text())
    assert written.get("data", {}).items() <= config["data"].items()
    assert command == "fit" or config["model"] == written.get("model", "resnet18.tv_in1k")


def test_the_papers_settings_can_be_overridden_one_by_one(capsys):
    config = printed_config(capsys, "attack", "--config=paper/doodle.yaml", "--attack=doodle", "--attack.jitter=0")
    expected = {
        "steps": 10000,
        "draws": 10,
        "lr": 1,
        "area_weight": 1,
        "starts": 3,
        "max_passes": None,
        "jitter": 0,
    }
    assert expected.items() <= config["attack"]["init_args"].items()


@pytest.mark.parametrize(
    "text",
    [
        "attack: {class_path: doodle, init_args: {curves: 1}}",
        "attack: doodle\nattack.curves: 1",
        "attack: {curves: '1', lr: 1e-1}\ntrainer:\n",
        "attack: {curves: 1}\nout: 🦆",
        "\ufeffattack:\r\n  curves: 1\r\n",
    ],
)
def test_a_config_in_the_working_directory_comes_first(capsys, tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    Path("finetune.yaml").write_bytes(text.encode())
    assert printed_config(capsys, "attack", "--config", "finetune.yaml")["attack"]["init_args"]["curves"] == 1


def test_an_emptied_group_is_no_setting(capsys, tmp_path):
    (config := tmp_path / "mine.yaml").write_text("attack:\n  class_path: simba\n  init_args:\n")
    assert printed_config(capsys, "attack", "--config", config)["attack"]["init_args"]["step"] == 0.2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("attack --attack dodle", "Did you mean doodle?"),
        ("attack --attack doodle --attack.curvs 1", "Did you mean --attack.curves?"),
        ("attack --attack.curves many", "attack.curves"),
        ("attack --attack.curves 0", "curves is 0"),
        ("attack --attack square --attack.max_querys 9", "Did you mean --attack.max_queries?"),
        ("attack --attack square --attack.max_l2 null", "max_l2"),
        ("attack --attack.max_queries 9", "an option of another attack"),
        ("attack --model tests.toys:save_image", "not a function"),
        ("attack --data.labels absent.csv", "no file absent.csv"),
        ("fit --model resnet18", "--model.architecture"),
        ("fit --data.root {colours} --trainer.precision bf16-true", "bf16-mixed"),
        ("attack --attack simba --attack.region objekt", "Did you mean object?"),
        ("attack --data.limt 1", "Did you mean --data.limit?"),
        ("attack --data.limit 0", "limit is 0"),
        ("attack --config paper/dodle.yaml", "Did you mean paper/doodle.yaml?"),
        ("attack --config typo.yaml", "Did you mean --data.limit?"),
        ("attack --config broken.yaml", "line 1"),
        ("attack --config twice.yaml", "data is given twice"),
        ("attack --config blank.yaml", "--data.labels takes bool or str"),
        ("attack --attack simba --attack.max_queries null", "--attack.max_queries takes int"),
        ("attack --config finetune.yaml", "lit-adv fit"),
        ("attack --model resnet18.tv_in1kk", "Did you mean resnet18.tv_in1k?"),
        ("attack --model resnett18", "Did you mean resnet18"),
        ("attack --model missing.ckpt", "no file missing.ckpt"),
        ("attack --model typo.yaml", "typo.yaml is"),
        ("attack --model absent:model", "No module named 'absent'"),
        ("attack --model tests.toys:SIDE", "not a function"),
        ("attack --data.root nowhere", "nowhere does not exist"),
        ("attack --data.root empty", "no images under empty"),
        ("attack --data.root pets", "not classes of resnet18.tv_in1k: cats"),
        ("attack --model tests.toys:spot --out typo.yaml", "is a file"),
        ("attack --model tests.toys:spot --trainer.precision bf16-mixed", "--attack.precision"),
        ("attack --attack Doodle", "Did you mean doodle?"),
        ("attack --DATA.LIMIT 1", "Did you mean --data.limit?"),
        ("attack --model tests.toys:spot --trainer.accelerator abacus", "abacus"),
        ("fit --data.root pets", "two classes"),
        ("fit --data.root pets/cats", "class folder"),
        ("fit --data.root {colours} --model.architecture resnett50", "Did you mean resnet50?"),
        ("fit --data.root {colours} --model.weights missing.pth", "no file missing.pth"),
        ("fit --data.root {colours} --model.weights {url}/gone.pth", "404"),
        ("fit --trainer.max_epoch 3", "Did you mean --trainer.max_epochs?"),
    ],
)
def test_a_mistake_gets_a_few_lines_and_writes_nothing(cli, colours, server, command, words):
    Path("typo.yaml").write_text("data:\n  limt: 3\n")
    Path("broken.yaml").write_text("data: [")
    Path("twice.yaml").write_text("data: {limit: 3}\ndata: {root: pets}")
    Path("blank.yaml").write_text("data:\n  labels:\n")
    Path("empty").mkdir()
    save_image(Path("pets/cats/a.png"))
    error = cli(*command.format(colours=colours, url=server[1]).split(), status=2).err
    assert words in error and len(error.splitlines()) <= 5
    assert not Path("runs").exists() and not Path("checkpoints").exists()
