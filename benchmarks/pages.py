"""How long the report and the studio keep a user waiting, in headless Chromium.

`python -m benchmarks.pages report RUN` repeats a run's results up to 1,000, then times the command and the page.
`python -m benchmarks.pages studio RUN` times Explore, from lifting the pen to the new classes and Grad-CAM.
"""

import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

RESULTS, STROKES = 1000, 20
LIT_ADV = [sys.executable, "-m", "lit_adv"]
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


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        {"report": report, "studio": studio}[sys.argv[1]](browser.new_page(), Path(sys.argv[2]).resolve())
