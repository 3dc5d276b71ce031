"""`lit-adv draw`: its routes, and its page in a browser."""

import base64
import io
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from lit_adv import UserError
from lit_adv.data.images import to_tensor
from lit_adv.runs.copies import read_copies
from lit_adv.runs.run import Run
from lit_adv.runs.sources import model_of
from lit_adv.strokes.raster import draw, rasterise
from lit_adv.studio.app import create_app
from lit_adv.studio.study import Study
from tests.toys import CORNER, corner, save_image, snapshot

HIT, MISS = [{"points": [[4, 13], [22, 13]]}], [{"points": [[40, 50], [60, 55]]}]


@pytest.fixture
def client(doodle_run):
    """A test client, for the options of a Study."""
    run = Run.open(doodle_run)
    with ExitStack() as stack:
        yield lambda **options: create_app(
            stack.enter_context(Study(run, model_of(run, CORNER, "cpu"), **options))
        ).test_client()


@pytest.fixture
def serve(doodle_run):
    """Starts the real command. Gives its process and address."""
    processes = []

    def start():
        command = [sys.executable, "-m", "lit_adv", "draw", doodle_run, f"--model={CORNER}", "--port=0"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]))
        return processes[-1], re.search(r"http://127\.0\.0\.1:\d+/", processes[-1].stdout.readline())[0]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def post(address, path, **message):
    with urlopen(Request(address + path, json.dumps(message).encode(), {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def decoded(url):
    return to_tensor(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def encoded(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def stroke(page, mode, start, end):
    """With the mouse, between two points in the pixels of the 64 px image."""
    canvas = page.locator(f"#{mode} canvas")
    expect(canvas).to_have_attribute("aria-busy", "false")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    first, last = ((box["x"] + x * box["width"] / 64, box["y"] + y * box["height"] / 64) for x, y in (start, end))
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*last, steps=6)
    page.mouse.up()


def test_drawing_in_a_browser(browser, serve, doodle_run, tmp_path):
    _, address = serve()
    for name, width, height, ratio in [("<b>Ann</b>", 1280, 800, 1), ("李", 420, 760, 2.5)]:
        page, errors = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=ratio), []
        page.on("pageerror", errors.append)
        page.goto(address)
        page.fill("[name=participant]", name)
        page.keyboard.press("Enter")
        stroke(page, "copy", (40, 50), (60, 55))
        page.keyboard.press("x")
        stroke(page, "copy", (4, 13), (22, 13))
        stroke(page, "copy", (30, 30), (50, 30))
        page.keyboard.press("Control+z")
        expect(page.locator("#copy canvas")).to_have_attribute("aria-busy", "false")
        shown = decoded(page.get_attribute("#copy .pad img", "src"))
        assert "marked" not in page.content()
        page.keyboard.press("Enter")
        expect(page.locator("#submitted li")).to_have_count(1)

        page.reload()
        expect(page.locator("#submitted li")).to_contain_text("Fooled: plain became =marked")
        expect(page.locator("#progress")).to_contain_text(f"{name} has submitted 1")
        run = Run.open(doodle_run)
        [copy] = [copy for copy in read_copies(run) if copy["participant"] == name]
        [points] = (torch.tensor(each["points"]) for each in copy["strokes"])
        assert torch.allclose(points[[0, -1]], torch.tensor([[4.0, 13], [22, 13]]), atol=0.3)
        assert torch.equal(to_tensor(run.picture(copy, "adversarial")), shown)
        assert torch.equal(decoded(page.get_attribute("#submitted img", "src")), shown)
        assert copy["confidence"] == pytest.approx(corner()(shown[None]).softmax(1)[0, 1].item())
        assert errors == [] and page.locator("b").count() == 0

    page.click("text=Explore")
    page.set_input_files("#upload", save_image(tmp_path / "mine.png"))
    expect(page.locator("#top li").first).to_contain_text("plain")
    stroke(page, "explore", (20, 22), (34, 26))
    page.keyboard.press("r")
    expect(page.locator("#refined")).to_contain_text("It fools the model", timeout=60_000)
    expect(page.locator("#top li").first).to_contain_text("=marked")
    expect(page.locator("#gradcam")).to_be_visible()
    page.keyboard.press("z")
    expect(page.locator("#top li").first).to_contain_text("plain")


def test_submissions_at_once_outlast_a_killed_server(serve, doodle_run):
    process, address = serve()
    images = {name: post(address, "copy/task", participant=name)["image"] for name in ("ann", "bob", "cy")}
    assert len(set(images.values())) == 3

    def submit(name):
        return post(
            address, "copy/submit", participant=name, image=images[name], strokes=HIT if name == "ann" else MISS
        )

    with ThreadPoolExecutor() as pool:
        assert [reply["success"] for reply in pool.map(submit, ["ann", "bob", "ann"])] == [True, False, True]
    process.kill()
    process.wait()

    _, address = serve()
    submit("cy")  # From a page that stayed open.
    task = post(address, "copy/task", participant=" ANN ")
    assert [copy["id"] for copy in task["submitted"]] == [images["ann"]] and task["image"] not in images.values()
    assert len(read_copies(Run.open(doodle_run))) == 3


def test_the_picture_is_the_attacks_rasterisers(client, doodle_run):
    run = Run.open(doodle_run)
    reply = client().post("/explore/predict", json={"image": run.records[0]["id"], "strokes": HIT}).json
    expected = draw(
        to_tensor(run.picture(run.records[0], "clean")), rasterise(torch.tensor([HIT[0]["points"]]), (64, 64))
    )
    assert (decoded(reply["picture"]) - expected).abs().max() <= 0.51 / 255
    assert reply["top"][0]["probability"] == pytest.approx(corner()(expected[None]).softmax(1).max().item(), abs=0.01)


def test_a_study_has_equal_shares_hides_the_answers_and_takes_first_copies_only(client, doodle_run):
    study = client(participants=["Ann", "Bob"])
    assert study.post("/explore/predict", json={"image": "plain/a.png"}).status_code == 403
    assert "not among" in study.post("/copy/task", json={"participant": "Eve"}).json["error"]
    for name in ("ann", "bob"):
        for _ in range(2):
            task = study.post("/copy/task", json={"participant": name}).json
            drawing = {"participant": name, "image": task["image"], "strokes": MISS}
            assert set(study.post("/copy/preview", json=drawing).json) == {"picture"}
            assert study.post("/copy/submit", json=drawing).json["success"] is False
        assert "image" not in study.post("/copy/task", json={"participant": name}).json
    assert "already" in study.post("/copy/submit", json=drawing | {"strokes": HIT}).json["error"]
    assert len({copy["id"] for copy in read_copies(Run.open(doodle_run))}) == 4
    with pytest.raises(UserError, match="Another studio"):
        client()


def test_every_copy_is_dealt_and_shares_differ_by_one_at_most(doodle_run):
    study = Study(Run.open(doodle_run), None, ["a", "b", "c"], copies=2)
    shares = [[record["id"] for record in study.share_of(name)] for name in "abc"]
    assert [len(set(share)) for share in shares] == [3, 3, 2]
    assert sorted(id for share in shares for id in share) == sorted(2 * [record["id"] for record in study.doodles])


GOOD = {"participant": "ann", "image": "plain/a.png", "strokes": HIT}


@pytest.mark.parametrize(
    ("path", "message", "headers", "status"),
    [
        ("/copy/submit", GOOD, {"Origin": "http://elsewhere.example"}, 403),
        ("/copy/submit", GOOD, {"Origin": "null"}, 403),
        ("/copy/submit", GOOD, {"Origin": "http://rebound.example", "Host": "rebound.example"}, 403),
        ("/copy/submit", GOOD | {"image": "../images/plain/a.png"}, {}, 404),
        ("/copy/submit", GOOD | {"participant": " "}, {}, 400),
        ("/copy/submit", GOOD | {"strokes": []}, {}, 400),
        ("/copy/submit", GOOD | {"strokes": HIT * 101}, {}, 400),
        ("/copy/submit", GOOD | {"strokes": [{"points": [[1, 1]] * 6000}] * 2}, {}, 400),
        ("/copy/submit", GOOD | {"strokes": [{"points": [[1, 1]] * 300_000}]}, {}, 413),
        ("/copy/submit", GOOD | {"strokes": [{"points": [[1, float("nan")]]}]}, {}, 400),
        ("/copy/submit", GOOD | {"strokes": [{"points": [[0, 0], [64, 64]] * 1000}]}, {}, 400),
        ("/copy/submit", [], {}, 400),
        ("/explore/upload", {"upload": "bm8gcGljdHVyZQ=="}, {}, 400),
        ("/explore/upload", {"upload": "huge"}, {}, 400),
        ("/explore/upload", {"upload": "long"}, {}, 413),
        ("/explore/refine", GOOD | {"strokes": []}, {}, 400),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(client, doodle_run, path, message, headers, status):
    if message == {"upload": "huge"}:
        message = {"upload": encoded(Image.new("1", (16000, 16000)))}
    if message == {"upload": "long"}:
        message = {"upload": "A" * 31_000_000}
    before = snapshot(doodle_run.parent)
    reply = client().post(path, json=message, headers=headers)
    assert reply.status_code == status and reply.json["error"] and snapshot(doodle_run.parent) == before


def test_names_and_paths_stay_inside_the_run(client, doodle_run):
    studio, before = client(), snapshot(doodle_run.parent)
    assert studio.post("/copy/submit", json=GOOD | {"participant": "../../../x"}).status_code == 200
    assert {path.parent for path in set(snapshot(doodle_run.parent)) - set(before)} == {doodle_run / "copies/studio"}
    assert studio.get("/static/../app.py").status_code == studio.get("/static/%2e%2e/app.py").status_code == 404
