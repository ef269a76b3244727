import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import pytest
import shap
from matplotlib import pyplot
from matplotlib.axes import Axes
from playwright.sync_api import sync_playwright

import whyflag
from whyflag import WhyflagError, plots
from whyflag.flows.simulation import simulate_flows

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
MARKUP = "</script></svg><img src=x.png onerror=document.title=1>"
NAME = f"$\\frac{{$ {{{{7*7}}}} 名前 {MARKUP} \x1b[31m [bold]" + " long" * 12
COMMANDS = {
    "rules": ["rules", "t.csv", "--label", "y", "--normal", "ok", "--max-depth", 5],
    "anomalies": ["anomalies", "t.csv", "--ignore", "y", "--contamination", 0.05],
    "incidents": ["anomalies", "flows.csv"],
    "explain": ["explain", "t.csv", "--predictions", "y"],
    "paper": ["explain", "t.csv", "--predictions", "y", "--method", "paper"],
}


def hostile(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    size, kind = rng.lognormal(size=rows).round(2), rng.choice([MARKUP, "$a$", "=1+1"], rows)
    bad = (size > 2) | ((kind == MARKUP) & (size > 0.8))
    return pl.DataFrame(
        {
            NAME: size,
            "$kind$": kind,
            "n": rng.integers(9, size=rows),
            "id": [f"secret{n}" for n in range(rows)],
            "y": np.where(bad, f"$\\x${MARKUP}", "ok"),
        }
    )


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.mark.parametrize("job", COMMANDS)
def test_reports_work_offline_and_text_stays_text(job, run, browser):
    hostile().write_csv("t.csv")
    simulate_flows(2000).with_columns(pl.col("id.orig_h", "uid") + f"$\\x${MARKUP}").write_csv(
        "flows.csv"
    )
    status, out, _ = run(*COMMANDS[job])
    assert (status, "\x1b" in out) == (0, False)
    path, page, problems = Path("whyflag-out/report.html").resolve(), browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    page.goto(path.as_uri())
    text = page.inner_text("main")
    assert MARKUP in text
    assert "<code>" not in text and "secret" not in path.read_text("utf-8")
    assert f"whyflag {COMMANDS[job][0]} {COMMANDS[job][1]}" in text
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.locator("svg").count() > 0

    box = (
        page.locator(".table").last if job in ("explain", "paper") else page.locator(".table").first
    )
    rows = box.locator("tbody tr:visible")

    def numbers():
        return rows.evaluate_all("rows => rows.map(row => +row.cells[0].dataset.value)")

    before = numbers()
    for descending in (False, True):
        box.locator("th button").first.click()
        assert numbers() == sorted(before, reverse=descending)
    box.locator("input").fill("no such words")
    assert numbers() == []
    box.locator("input").fill(box.locator("tbody tr").first.text_content())
    assert 0 < len(numbers()) <= len(before)
    if job in ("anomalies", "incidents"):
        closed = rows.last.locator("details")
        was = closed.locator("li").first.is_visible()
        closed.locator("summary").click()
        assert closed.locator("li").first.is_visible() != was
    box.locator("input").fill("")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert problems == []


def test_a_report_says_when_it_is_given_training_rows(tmp_path):
    train, test = hostile(3000, 1).with_columns(n=pl.int_range(3000) / 7), hostile(1000, 2)
    rules = whyflag.GlassBoostClassifier(normal="ok").fit(train.drop("y"), train["y"])

    def page(rows):
        return whyflag.report(rules, rows, rows["y"], tmp_path / "r.html").read_text("utf-8")

    assert "These are the training rows" in page(train)
    assert "These are the training rows" in page(train[:300])
    assert "were also training rows" in page(
        pl.concat([train[:1000], test], how="vertical_relaxed")
    )
    assert "flatter" not in page(test)
    with pytest.raises(WhyflagError, match="needs the labels"):
        whyflag.report(rules, test)
    with pytest.raises(WhyflagError, match="cannot be written"):
        whyflag.report(rules, test, test["y"], tmp_path / "absent" / "r.html")


@pytest.mark.parametrize("rows", [1, 60])
def test_python_reports_on_arrays_and_on_few_rows(rows, flows, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = np.digitize(X[:, 0], [-1, 0, 1])
    cases = [
        (whyflag.GlassBoostClassifier().fit(X, y), X[:rows], y[:rows]),
        (
            whyflag.GlassBoostClassifier().fit(
                np.ones((400, 1)) * (np.arange(400) % 2)[:, None], np.arange(400) % 40 < 2
            ),
            X[:rows, :1],
            y[:rows] > 1,
        ),
        (whyflag.ADMNCDetector().fit(X), X[:rows], None),
        (whyflag.TrustExplainer().fit(X, y), X[:rows], None),
        (whyflag.IncidentFinder(True).fit(flows), flows[:rows], None),
    ]
    for case in cases:
        assert "What to distrust" in whyflag.report(*case, path=tmp_path / "r.html").read_text(
            "utf-8"
        )


@pytest.mark.filterwarnings("ignore")
def test_figures_notebooks_and_shap(flows):
    table = hostile()
    X, y = table.drop("y"), table["y"]
    rules, detector = (
        whyflag.GlassBoostClassifier(normal="ok").fit(X, y),
        whyflag.ADMNCDetector().fit(X),
    )
    explainer = whyflag.TrustExplainer(normal="ok").fit(X, y)
    whys = [model.explain(X[:50]) for model in (rules, detector, explainer)]
    drawn = [
        plots.plot_tree(rules),
        plots.plot_tree(detector),
        plots.plot_confusion(rules),
        plots.plot_recall(rules.training_.quality),
        plots.plot_rankings(rules.importances_),
        plots.plot_correlations(rules, X),
        plots.plot_mcc(explainer),
        plots.plot_sweep(whyflag.sweep(X, y, n_features=[1, 2])),
        plots.plot_scores(-detector.score_samples(X), -detector.offset_),
        plots.plot_timeline(whyflag.incidents(flows, top=5).table),
        plots.plot_densities(whys[2], 0, 0),
        *(plots.plot_contributions(why, 0) for why in whys),
        plots.plot_importances(explainer),
    ]
    for ax in drawn:
        assert isinstance(ax, Axes)
        ax.figure.canvas.draw()  # a $ that was read as a formula would fail here
    assert [bar.get_width() for bar in drawn[-1].patches] == explainer.importances_[
        "importance"
    ].to_list()
    for shown in (rules.rules_, rules.tree_, *whys):
        assert shown._repr_html_().startswith("<table") and "<img" not in shown._repr_html_()
    assert "&lt;img" in rules.rules_._repr_html_()
    why = whyflag.ADMNCDetector().fit(flows).explain(flows[:80]).to_shap()
    for draw, given in (
        (shap.plots.beeswarm, why),
        (shap.plots.bar, why),
        (shap.plots.waterfall, why[0]),
    ):
        pyplot.figure()
        assert draw(given, show=False).has_data() or pyplot.gcf().axes[0].has_data()
    pyplot.close("all")


def test_progress_shows_on_a_terminal_only(tmp_path):
    hostile(300).write_csv(tmp_path / "t.csv")
    command = [sys.executable, "-m", "whyflag", "check", str(tmp_path / "t.csv")]
    reader, terminal = pty.openpty()
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Reading" in os.read(reader, 2**16)
    piped = subprocess.run(command, capture_output=True)
    assert (piped.stdout, b"Reading" in piped.stderr, b"\x1b" in piped.stdout) == (
        done.stdout,
        False,
        False,
    )
    assert max(map(len, piped.stdout.decode().splitlines())) <= 80
