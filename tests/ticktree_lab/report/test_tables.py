import re

import numpy as np
import pytest

from tests.ticktree_lab.report.samples import random_market, three_markets
from ticktree.durations import DAY
from ticktree_lab import evaluate
from ticktree_lab.report import portfolio_tables, rating_tables, tables


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


def test_the_ranking_places_doing_nothing_and_says_what_it_leaves_out():
    positions = {str(size): np.full(3, size) for size in (2, 1, -1, -2)}
    table = rating_tables.ranking(evaluate([100, 400, 900], positions), most=3)
    assert [row[1] for row in texts(table)] == ["2", "1", "(doing nothing)", "-1"]
    assert [row[-1] for row in texts(table)[:2]] == ["efficient", "2 dominates it in gain"]
    assert "1 more" in table.legend[-1]


def test_every_dominance_can_be_checked_from_the_tables():
    evaluation = evaluate([random_market(n, 1000, "pqrstuvw", i) for i, n in enumerate("xy")])
    gain, c_i = (
        {row[0]: np.array([float(text.rstrip("*")) for text in row[1:]]) for row in texts(table)}
        for table in rating_tables.by_market(evaluation)
    )
    dominated = [each for each in evaluation.rating.approaches if each.dominated_by]
    assert dominated
    for each in dominated:
        shown = c_i if each.efficient_by_gain else gain
        assert (shown[each.dominated_by] >= shown[each.name]).all()


def test_the_tables_use_the_papers_words_and_no_field_names():
    evaluation = evaluate(three_markets(), luck=True, capital=1e5, against="steady")
    words = " ".join(
        " ".join([table.title, *table.headings, *table.legend, *np.ravel(texts(table))])
        for table in tables.all_tables(evaluation)
    )
    for phrase in (
        "MFP, the mean",
        "c_I, the increase",
        "dominates",
        "Applicability needs",
        "currency",
    ):
        assert phrase in words
    assert re.findall(r"\w+_\w+", words.replace("c_I", "")) == []


def test_months_are_returns_on_the_equity_at_their_start():
    times = np.array(["2024-01-02", "2024-01-31", "2024-02-29", "2025-01-02"], "datetime64[ns]")
    evaluation = evaluate([100, 200, 90, 189], [1, 1, 1, 1], times=times, capital=1000)
    (table,) = portfolio_tables.returns_by_month(evaluation, "position")
    first, second = texts(table)
    assert (first[:3], first[-1]) == (["2024", "10.0", "-10.0"], "-1.0")
    assert (second[:3], second[-1]) == (["2025", "10.0", ""], "10.0")


def test_the_kinds_of_cost_lead_from_the_gain_before_costs_to_the_net_profit():
    terms = {"commission": 1, "slippage": 0.5, "cost_bps": 10, "fee_per_order": 2}
    days = 10**18 + 100 * DAY * np.arange(3)
    (report,) = evaluate([100, 90, 95], [-1, -1, 0], times=days, borrow_rate=0.1, **terms).reports
    kinds = tables.costs_by_kind([report])
    assert len(kinds) == 5
    assert report.gain_before_costs + np.sum(list(kinds.values())) == pytest.approx(
        report.net_profit
    )
