import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import whyflag
from whyflag.jobs.demo import write_demo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_demo(Path("whyflag-demo"))
    exec("\n".join(EXAMPLES[page]), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", whyflag.__all__)
def test_public_names_and_their_docstrings(name):
    assert getattr(whyflag, name) is not None
    assert doctest.testmod(import_module(f"whyflag.{whyflag._MODULES[name]}")).failed == 0
