"""The package as users get it, away from the checkout."""

import functools
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from lit_adv.data import caltech
from tests.processes import ROOT, finish, start

SHIPPED = {"lit_adv", "configs", "pyproject.toml", "README.md", "LICENSE", ".gitignore"}


def run(*command, cwd):
    subprocess.run([*map(str, command)], cwd=cwd, check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("git") or os.name != "posix", reason="it needs git and a POSIX layout")
def test_a_wheel_from_a_git_url_runs_the_two_commands(tmp_path, served_caltech, tiny_fit):
    """The dependencies are borrowed, the fitted model is a tiny one, and no compiler is in reach."""
    source, place = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, source, ignore=lambda folder, names: set(names) - SHIPPED if Path(folder) == ROOT else ())
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All", cwd=source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "wheel", *offline, f"git+{source.as_uri()}", cwd=tmp_path)
    shutil.rmtree(source)
    venv.create(place)
    [wheel] = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", place / "bin/python", "install", *offline, wheel, cwd=tmp_path)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": place}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert (packages / "lit_adv/py.typed").exists()

    caltech.download()  # From the loopback copy, into the cache that the commands then use.
    small = [option for option in tiny_fit[1:] if not option.startswith("--data.root")]
    launch = functools.partial(start, cwd=tmp_path / "work", program=[place / "bin/lit-adv"], PYTHONPATH="", PATH="")
    fit = launch(["fit", "--config", "finetune.yaml", *small])
    attack = launch(["attack", "--attack", "doodle", "--attack.max_passes=16"])
    assert "Test accuracy" in finish(fit) and "of 3" in finish(attack)
    assert len(list(tmp_path.glob("work/runs/*/report/report.html"))) == 1
