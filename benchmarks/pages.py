"""How long the report and the studio keep a user waiting, in headless Chromium.

The report has a run's results repeated up to 1,000. Explore is timed from lifting the pen to new classes and Grad-CAM.
"""

import itertools
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.inputs import LARGE_MODEL, Inputs
from benchmarks.timing import LIT_ADV

RESULTS, STROKES = 1000, 20
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
STOPWATCH = """() => {
  const canvas = document.querySelector("#explore canvas");
  window.waits = [];
  let lifted;
  canvas.addEventListener("pointerup", () => lifted = performance.now());
  new MutationObserver(() => canvas.ariaBusy === "false" && waits.push(performance.now() - lifted))
    .observe(canvas, {attributeFilter: ["aria-busy"]});
}"""


def report(page: Page, run: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        large = shutil.copytree(run, Path(scratch, "run"))
        records = [json.loads(line) for line in (run / "results.jsonl").read_bytes().splitlines()]
        repeated = (record | {"id": f"{n}"} for n, record in zip(range(RESULTS), itertools.cycle(records)))
        (large / "results.jsonl").write_text("".join(json.dumps(record) + "\n" for record in repeated))
        start = time.perf_counter()
        subprocess.run([*LIT_ADV, "report", large], check=True, stdout=subprocess.DEVNULL)
        built, file = time.perf_counter(), large / "report/report.html"
        page.goto(file.as_uri())
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.select_option("[name=sort]", "Confidence")
        page.evaluate(PAINTED)
        print(
            f"{page.locator('article').count()} results, {file.stat().st_size / 1e6:.0f} MB: built in "
            f"{built - start:.1f} s, opened in {opened - built:.2f} s, sorted in {time.perf_counter() - opened:.2f} s"
        )


def studio(page: Page, run: Path) -> None:
    with subprocess.Popen([*LIT_ADV, "draw", run, "--port=0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http\S+", server.stdout.readline())[0] + "#explore")
            box = page.wait_for_selector("#explore canvas[aria-busy=false]").bounding_box()
            page.evaluate(STOPWATCH)
            for stroke in range(STROKES):
                page.mouse.move(box["x"] + 20, box["y"] + 20 + 15 * stroke)
                page.mouse.down()
                page.mouse.move(box["x"] + box["width"] - 20, box["y"] + box["height"] - 20 - 15 * stroke, steps=40)
                page.mouse.up()
                page.wait_for_selector("#explore canvas[aria-busy=false]")
            waits = page.evaluate("waits")
        finally:
            server.terminate()
    print(f"{len(waits)} strokes, one over another: median {statistics.median(waits):.0f} ms, most {max(waits):.0f} ms")


def in_a_browser(inputs: Inputs) -> None:
    squares = inputs.attack_command(10, "--attack=square", "--attack.max_queries=20")
    doodles = inputs.attack_command(1, f"--model={LARGE_MODEL}", "--attack.max_passes=16")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for time_it, command in ((report, squares), (studio, doodles)):
            subprocess.run([*LIT_ADV, *command], check=True, capture_output=True)
            time_it(browser.new_page(), command[-1])
