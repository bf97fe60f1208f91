"""The report in a real browser. All prices are simulated."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from ticktree.costs import Costs
from ticktree.datasets import Dataset
from ticktree_lab.evaluation import evaluate
from ticktree_lab.report import (
    CalibrationBin,
    Line,
    Page,
    TreeNode,
    gain_curves,
    notebook_html,
    write_report,
)
from ticktree_lab.report.verdicts import verdict

NAME = '</script><img src=x onerror="alert(1)"><b>&amp;%{x}'


@pytest.fixture(scope="module")
def browser():
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    assert chromium, "These tests need Chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report offline, and fails on any error, dialog or request for another file."""
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(120_000)

    def opened(page, charts):
        path = tmp_path / "report.html"
        write_report(path, page)
        assert path.stat().st_size < 10_000_000
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: line.type == "error" and faults.append(line.text))
        tab.on(
            "request", lambda request: request.url != path.as_uri() and faults.append(request.url)
        )
        tab.goto(path.as_uri())
        tab.locator(".chart .legend").nth(charts - 1).wait_for()
        assert tab.locator(".chart").count() == charts
        return tab

    yield opened
    context.close()
    assert faults == []


def market(name, samples, approaches, seed=0):
    random = np.random.default_rng(seed)
    prices = 1000 + random.normal(0, 0.1, samples).cumsum()
    positions = {each: random.integers(-1, 2, samples // 50).repeat(50) for each in approaches}
    times = 1_700_000_000 * 10**9 + np.arange(samples) * 60_001_000_000
    return Dataset(name, prices, positions, Costs(commission=0.001), times)


def page_of(datasets, **sections):
    evaluation = evaluate(datasets)
    return Page(evaluation, gain_curves(datasets, evaluation), **sections)


def test_every_section_is_drawn_and_names_stay_text(opened):
    page = page_of(
        [market(NAME, 500, [NAME, "other"])],
        title=NAME,
        facts={NAME: NAME},
        gain_by_threshold=[Line(NAME, [0.5, 1, 2], [1, 3, 2])],
        gain_by_cost=[Line("other", [0, 1], [3, -1])],
        calibration=[CalibrationBin(0, 0.5, 90, 0.3, 0.32), CalibrationBin(0.5, 1, 0, None, None)],
        tree=[TreeNode(["up"], 0, 0, 0), TreeNode([], 1200, 5, 6)],
        notes=[NAME],
    )
    tab = opened(page, charts=4)
    assert tab.locator("main > :first-child > :first-child").text_content() == verdict(
        page.evaluation
    )
    assert tab.locator("main img, main b").count() == 0
    legend = tab.locator(".legendtext").all_text_contents()
    assert legend.count(NAME) == 2
    assert {"trend", "maximal drawdown", "perfect"} <= set(legend)
    efficient = [each.name for each in page.evaluation.rating.approaches if each.efficient_by_c_i]
    assert tab.locator("tr.efficient td:nth-child(2)").all_text_contents() == efficient
    assert tab.locator(".tree td").all_text_contents()[:4] == ["(root)", "1,200", "5", "6"]


def test_millions_of_samples_keep_their_peak_trough_and_drawdown(opened):
    prices = 1000 + np.random.default_rng(0).normal(0, 0.1, 3_000_000).cumsum()
    prices[[1_234_567, 2_000_001]] += [900, -900]
    tab = opened(page_of([Dataset("long", prices, np.ones(len(prices)))]), charts=1)
    curve, _, marks = tab.evaluate("document.querySelector('.chart').data")
    high, low = prices.max() - prices[0], prices.min() - prices[0]
    assert [max(curve["y"]), min(curve["y"])] == pytest.approx([high, low])
    assert marks["x"] == [1_234_568, 2_000_002]
    assert marks["y"] == pytest.approx([high, low])


def test_the_fullest_page_is_small_and_says_what_it_leaves_out(opened):
    tab = opened(page_of([market(f"m{i}", 5000, "abcdef", i) for i in range(13)]), charts=12)
    assert tab.get_by_text("the first 12 of 13 markets").count() == 1


def test_a_notebook_gets_the_verdict_without_scripts():
    html = notebook_html(evaluate([market("a", 100, [NAME])]))
    assert "is not applicable" in html
    assert "script>" not in html
    assert "<img" not in html
