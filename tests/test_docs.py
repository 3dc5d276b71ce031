import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_python_examples_run(page, capsys):
    exec(EXAMPLES[page], {"__name__": __name__})
    assert re.match("True|False", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_s_commands_run_on_tiny_data(cli, tiny_fit, served_caltech, stand_ins, monkeypatch):
    """The first command, which needs no stand-in, is in test_runs.py."""
    monkeypatch.setattr("waitress.server.BaseWSGIServer.run", lambda server: server.close())
    smaller = {
        "finetune.yaml": [option for option in tiny_fit[1:] if not option.startswith("--data.root")],
        "doodle": ["--attack.max_passes=60"],
        "object-simba": ["--attack.max_queries=20"],
        "draw": ["--port=0"],
    }
    lines = re.findall(r"^lit-adv (.*)", PAGES[0].read_text("utf-8"), re.M)
    for words in (shlex.split(line, comments=True) for line in lines):
        names = dict(zip(("RUN", "OTHER_RUN"), sorted(Path("runs").glob("*")), strict=False))
        names["M"] = "checkpoints/finetune/last.ckpt"
        options = [option for word in words for option in smaller.get(word, ())]
        assert cli(*(names.get(word, word) for word in words), *options).out
    assert len(lines) >= 7 and len(list(Path("runs").glob("*/report.html"))) == 1


def test_imports_run_down_the_table_of_packages():
    order = re.findall(r"^\| `(\w+)(?:/|\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
    for path in (ROOT / "lit_adv").glob("[!_]*"):
        files = [path] if path.suffix == ".py" else list(path.rglob("*.py"))
        used = {name for file in files for name in re.findall(r"from lit_adv\.(\w+)", file.read_text("utf-8"))}
        assert not files or used <= set(order[order.index(path.stem) :]), path
