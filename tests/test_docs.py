import doctest
import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import whyflag
from benchmarks import reproduce
from whyflag.jobs.demo import write_demo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES, COMMANDS = (
    {
        page.name: blocks
        for page in PAGES
        if (blocks := re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8")))
    }
    for language in ("python", "sh")
)


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch, capsys, request):
    if page == "spark.md":
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    write_demo(Path("whyflag-demo"))
    exec("\n".join(EXAMPLES[page]), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", COMMANDS)
def test_commands_run(page, tmp_path, request):
    if page == "spark.md":
        request.getfixturevalue("java")
    write_demo(tmp_path / "whyflag-demo")
    program = f'whyflag() {{ {shlex.quote(sys.executable)} -m whyflag "$@"; }}'
    script = "\n".join(["set -euo pipefail", program, *COMMANDS[page]])
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert made["page"]() == made["PAGE"].read_text("utf-8"), "run docs/make_reference.py"


@pytest.mark.parametrize("paper", ["glassboost", "eadmnc", "trust"])
def test_a_paper_is_reproduced_on_any_file(paper, flows, tmp_path, capsys):
    flows.write_csv(path := tmp_path / "flows.csv")
    reproduce.main([paper, str(path), "--label", "label", "--normal", "benign"])
    last = capsys.readouterr().out.splitlines()[-1]
    assert float(re.findall(r"(?<!± )\d\.\d{3}", last)[-1]) > 0.8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]


@pytest.mark.parametrize("name", whyflag.__all__)
def test_public_names_and_their_docstrings(name):
    assert getattr(whyflag, name) is not None
    assert doctest.testmod(import_module(f"whyflag.{whyflag._MODULES[name]}")).failed == 0
