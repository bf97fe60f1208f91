"""The report in a real browser. All prices are simulated."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.ticktree_lab.report.samples import bouncing_prices, random_market, three_markets
from ticktree.durations import DAY
from ticktree_lab import backtest, evaluate, simulated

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

    def opened(result, **options):
        path = tmp_path / "report.html"
        result.write_report(path, **options)
        assert path.stat().st_size < 10_000_000
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: line.type == "error" and faults.append(line.text))
        tab.on(
            "request", lambda request: request.url != path.as_uri() and faults.append(request.url)
        )
        tab.goto(path.as_uri())
        tab.locator(".chart:not(:has(.main-svg))").first.wait_for(state="detached")
        return tab

    yield opened
    context.close()
    assert faults == []


def panel(tab, title):
    return tab.locator("section", has=tab.get_by_role("heading", name=title, exact=True))


def traces(tab, title):
    return panel(tab, title).locator(".chart").evaluate("chart => chart.data")


def test_an_investors_page_has_every_part_and_names_stay_text(opened):
    markets = [
        random_market(name, 1000, [NAME, "other"], seed, DAY, currency="<b>&")
        for seed, name in enumerate([NAME, "second"])
    ]
    evaluation = evaluate(markets, capital=100, luck=True)
    tab = opened(evaluation, notes=[NAME])
    assert tab.locator("h1").text_content() == evaluation.verdict
    assert tab.locator("main img, main b").count() == 0
    legend = tab.locator(".legendtext").all_text_contents()
    assert {NAME, "holding"} <= set(legend)
    titles = " | ".join(tab.locator("h3").all_text_contents())
    wanted = ["Monthly returns", "Rolling Sharpe", "worst drawdowns", "Costs by kind"]
    wanted += ["Year by year", "Dominance in gain", "more than luck"]
    assert [title for title in wanted if title not in titles] == []
    assert re.findall(r"\w+_\w+", tab.locator("main").inner_text().replace("c_I", "")) == []

    total = evaluation.portfolios[0]
    curve, holding = traces(tab, "Against holding")
    assert curve["y"][-1] == pytest.approx(total.returns.total_return)
    assert holding["y"][-1] == pytest.approx(total.holding_profit / 100)
    (drawdown,) = traces(tab, "Drawdown")
    assert min(drawdown["y"]) == pytest.approx(-total.returns.max_drawdown)
    assert sum(traces(tab, "Year by year")[0]["y"]) == pytest.approx(total.net_profit)
    tab.set_viewport_size({"width": 400, "height": 800})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 400")


def test_each_dominance_is_drawn_as_one_line_above_another(opened):
    evaluation = evaluate([random_market(n, 1000, "pqrstuvw", i) for i, n in enumerate("xy")])
    tab = opened(evaluation)
    dominated = [each for each in evaluation.rating.approaches if not each.efficient_by_gain]
    last, chart = dominated[-1], panel(tab, "Dominance in gain")
    chart.locator(".updatemenu-header").click()
    chart.locator(".updatemenu-dropdown-button").last.click()
    above, below = (
        trace
        for trace in traces(tab, "Dominance in gain")[len(evaluation.rating.approaches) :]
        if trace["visible"]
    )
    assert (above["name"], below["name"]) == (last.dominated_by, last.name)
    assert (np.array(above["y"]) >= below["y"]).all()


def test_costs_in_other_currencies_are_converted_and_else_kept_apart(opened):
    markets = [
        random_market(name, 500, "a", seed, DAY, currency=name)
        for seed, name in enumerate(["USD", "JPY"])
    ]
    (steps,) = traces(opened(evaluate(markets, rates={"JPY": 0.01})), "Costs by kind")
    assert sum(steps["y"][:-1]) == pytest.approx(steps["y"][-1])
    headings = opened(evaluate(markets)).locator("h2").all_text_contents()
    assert {"Performance in USD", "Performance in JPY"} <= set(headings)


def test_a_gain_that_fails_is_not_dressed_up(opened):
    prices = bouncing_prices(5000)
    tab = opened(evaluate(prices, -1000 * np.sign(np.diff(prices, prepend=prices[0]))))
    facts = tab.locator("header dl").inner_text()
    assert "bid-ask bounce" in facts
    assert "Sharpe" not in facts
    assert "on paper only" in tab.locator("h2").first.text_content()


def test_a_backtests_lines_pass_through_what_other_backtests_find(opened):
    times, prices = simulated.planted(4000, 1)
    tab = opened(backtest(prices, times, cost_bps=1))
    lines = traces(tab, "Gain against threshold"), traces(tab, "Gain against cost")
    for by_threshold, by_cost in zip(*lines, strict=True):
        style, threshold = by_threshold["name"], by_threshold["x"][3]
        other = backtest(prices, times, cost_bps=1, style=style, threshold_bps=threshold)
        assert by_threshold["y"][3] == pytest.approx(other.styles[style].report.net_profit)
        if style != "cost-aware":
            dearer = backtest(prices, times, cost_bps=2, style=style).styles[style].report
            assert np.interp(2, by_cost["x"], by_cost["y"]) == pytest.approx(dearer.net_profit)
    rows = [row.split() for row in tab.locator(".tree tbody tr").all_inner_texts()]
    _, down, _, up = next(row for row in rows if row[0] == "up" and len(row) == 4)
    assert int(up.replace(",", "")) > 2 * int(down)


def test_millions_of_samples_keep_their_peak_trough_and_drawdown(opened):
    prices = 1000 + np.random.default_rng(0).normal(0, 0.1, 3_000_000).cumsum()
    prices[1_234_567:1_234_569] += [900, 800]  # A spike of one sample would not be booked.
    prices[2_000_001:2_000_003] -= [900, 800]
    tab = opened(evaluate(prices, np.ones(len(prices))))
    curve, _, marks = traces(tab, "Gain on prices")
    high, low = prices.max() - prices[0], prices.min() - prices[0]
    for drawn in (curve, traces(tab, "Against holding")[0]):
        assert [max(drawn["y"]), min(drawn["y"])] == pytest.approx([high, low])
    assert marks["x"] == [1_234_568, 2_000_002]
    assert marks["y"] == pytest.approx([high, low])


def test_the_fullest_page_is_small_and_says_what_it_leaves_out(opened):
    tab = opened(evaluate([random_market(f"m{i}", 5000, "abcdefg", i) for i in range(13)]))
    assert tab.get_by_text("the first 12 of 13 markets").count() == 1


@pytest.mark.parametrize(
    "evaluation",
    [
        lambda: evaluate([1], [1]),
        lambda: evaluate([1, 2], [0, 0], capital=1),
        lambda: evaluate([9, 1, 5], [1, 1, 1], times=10**18 + 40 * DAY * np.arange(3), capital=1),
        lambda: evaluate([*three_markets()[:2], replace(three_markets()[2], times=None)]),
    ],
    ids=["one sample", "flat", "ruined", "markets that cannot be joined"],
)
def test_odd_evaluations_still_make_a_page(opened, evaluation):
    result = evaluation()
    assert opened(result).locator("h1").text_content() == result.verdict


def test_a_notebook_gets_the_verdict_without_scripts():
    html = evaluate([random_market("a", 100, [NAME])])._repr_html_()
    assert "is not applicable" in html
    assert "script>" not in html
    assert "<img" not in html
