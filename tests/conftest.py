import functools
import hashlib
import http.server
import io
import shutil
import tarfile
import threading
import zipfile
from dataclasses import dataclass

import pytest
import timm
import torch
from playwright.sync_api import sync_playwright

from lit_adv.cli import main
from lit_adv.data import caltech
from tests.toys import CORNER, SIDE, Box, save_colour_classes, save_image


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `lit-adv` in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(main([str(word) for word in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return save_colour_classes(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def tiny_fit(tmp_path_factory, colours):
    """The arguments of a fit that takes a second and downloads nothing."""
    weights = tmp_path_factory.mktemp("weights") / "tiny.pth"
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet", zero_init_last=False).state_dict(), weights)
    return [
        *("fit", "--model.architecture=test_resnet", f"--model.weights={weights}", "--model.lr=0.1"),
        *(
            f"--data.root={colours}",
            f"--data.image_size={SIDE}",
            "--data.batch_size=8",
            "--trainer.max_epochs=4",
        ),
    ]


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, tiny_fit):
    out = tmp_path_factory.mktemp("fitted")
    assert main([*tiny_fit, f"--out={out}"]) == 0
    return out / "best.ckpt"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def stand_ins(monkeypatch):
    """A detector that finds the middle 3/4 of the rows, and a saliency model that marks the same of the columns.

    The default surrogate is a toy too.
    """
    detector, saliency = Box(1 / 8, 7 / 8, 0, 1), Box(0, 1, 1 / 8, 7 / 8)
    monkeypatch.setattr("lit_adv.regions.finder.load_detector", lambda _: detector)
    monkeypatch.setattr("lit_adv.regions.finder.load_saliency", lambda _: saliency)
    monkeypatch.setattr("lit_adv.attacks.guided.SURROGATE", "tests.toys:spot")
    return detector, saliency


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture(scope="session")
def _doodle_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("doodles")
    for name in ("plain/a.png", "plain/b.jpg", "plain/<i>c.png", "plain/d.png"):
        save_image(root / "images" / name)
    options = [f"--data.root={root}/images", "--data.image_size=64", "--attack.curves=1", "--attack.max_passes=100"]
    assert main(["attack", f"--model={CORNER}", *options, f"--out={root}/run"]) == 0
    return root / "run"


@pytest.fixture
def doodle_run(_doodle_run, tmp_path):
    """Four doodles at 64 px that fool `toys.corner`."""
    return shutil.copytree(_doodle_run, tmp_path / "run")


@pytest.fixture
def server(tmp_path):
    """A folder that is served on loopback, and its URL."""
    folder = tmp_path / "served"
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def served_caltech(server, colours, monkeypatch):
    folder, url = server
    inner = io.BytesIO()
    with tarfile.open(fileobj=inner, mode="w:gz") as archive:
        archive.add(colours, "101_ObjectCategories")
    with zipfile.ZipFile(folder / "caltech-101.zip", "w") as archive:
        archive.writestr("__MACOSX/caltech-101/._101_ObjectCategories.tar.gz", "stray")
        archive.writestr("caltech-101/101_ObjectCategories.tar.gz", inner.getvalue())
    monkeypatch.setattr(caltech, "URL", f"{url}/caltech-101.zip")
    monkeypatch.setattr(caltech, "MD5", hashlib.md5((folder / "caltech-101.zip").read_bytes()).hexdigest())
    return folder / "caltech-101.zip"
