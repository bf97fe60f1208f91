import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evaluator_service.core.run import evaluate_datasets
from tests.ticktree_lab.report.samples import three_markets
from ticktree import InvalidInput
from ticktree.results import Evaluation
from ticktree_lab import backtest, evaluate, simulated
from ticktree_lab.report.frames import to_frame


def test_it_is_an_evaluation_and_leaves_the_class_alone():
    explained, plain = evaluate(three_markets()), evaluate_datasets(three_markets())
    assert explained == plain
    assert plain == explained
    assert explained != evaluate(three_markets()[:2])
    assert explained.to_dict() == plain.to_dict()
    assert "<table" in explained._repr_html_()
    assert not hasattr(Evaluation, "_repr_html_")


def test_curves_end_at_the_net_profits():
    evaluation = evaluate(three_markets())
    ends = {market: curve.gain[-1] for market, curve in evaluation.curves("bold").items()}
    assert ends == {"a": 9000, "b": -300, "c": -300}
    assert evaluation.portfolio_curve().gain.tolist() == [0, 300, 600, 900]


@pytest.mark.parametrize(("library", "kind"), [("polars", pl.DataFrame), ("pandas", pd.DataFrame)])
def test_each_result_is_a_frame_in_one_call(library, kind):
    times, prices = simulated.planted(3000, 1)
    result = backtest(prices, times, cost_bps=1, capital=1000)
    total = sum(style.report.net_profit for style in result.styles.values())
    names = "reports", "portfolios", "trades", "curves", "decisions"
    frames = {name: result.to_frame(name, library) for name in names}
    assert all(isinstance(frame, kind) for frame in frames.values())
    assert frames["reports"]["net_profit"].sum() == pytest.approx(total)
    assert frames["portfolios"]["returns_total_return"].sum() == pytest.approx(total / 1000)
    assert frames["trades"]["gain"].sum() == pytest.approx(total)
    assert len(frames["curves"]) == 3 * len(prices)
    decisions = frames["decisions"]
    np.testing.assert_array_equal(decisions["position"], result.decisions.positions)
    assert (decisions["reason"][0], str(decisions["time"][0])) == (
        "warming_up",
        "2024-01-01 00:00:00+00:00",
    )
    assert len(to_frame(result.decisions, library)) == len(prices)
    assert list(to_frame(result.evaluation, library)["approach"]) == list(result.styles)


def test_prices_without_times_get_none_in_their_frames():
    result = backtest([100, 101, 102, 103], model="lz78", threshold_bps=1)
    for name in ("decisions", "curves"):
        assert result.to_frame(name)["time"].is_null().all()
        assert result.to_frame(name, "pandas")["time"].isna().all()


def test_an_unknown_frame_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match="reports, portfolios, trades, curves"):
        evaluate(three_markets()).to_frame("trade")


def test_a_verdict_loads_no_frame_library_and_no_charts():
    code = (
        "import sys, ticktree_lab; ticktree_lab.evaluate([1, 2], [1, 0]).verdict;"
        "print({'pandas', 'plotly', 'jinja2'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
