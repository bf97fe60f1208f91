from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from studies.tuning_luck import count_claims
from tests.ticktree_lab.rough_markets import HOURS, rough_ticks
from ticktree.costs import Costs
from ticktree.durations import DAY
from ticktree.errors import InvalidInput
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import backtest, evaluate, simulated, tune
from ticktree_lab.backtesting import replay

TIMES, PRICES = simulated.planted(10_000, seed=1)
SMALL = {"bars": "2m,6m", "thresholds": "2,1/3", "epsilons": [0]}


@pytest.fixture(scope="module")
def planted():
    return tune(PRICES, TIMES, cost_bps=1, **SMALL)


def test_noise_is_not_an_edge_and_a_planted_pattern_is():
    noise = count_claims(simulated.noise, cost_bps=0, runs=6, bars=5000)
    assert (noise.gained, noise.claimed) == (6, 0)
    assert count_claims(simulated.planted, cost_bps=1, runs=4, bars=5000).claimed == 4


def test_an_edge_that_ends_with_the_search_is_not_claimed():
    moves = np.append(simulated.PATTERNS["one-step"].moves(7999, 1), simulated.NOISE.moves(2000, 1))
    times, prices = simulated.from_moves(moves)
    result = tune(prices, times, cost_bps=1, **SMALL)
    assert result.luck.edge
    assert not result.edge
    assert result.verdict.startswith("No edge")


def test_the_search_never_sees_the_final_stretch():
    times, prices = TIMES.copy(), PRICES.copy()
    prices[8000:] = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 2000).cumsum())
    times[8000:] += DAY * np.arange(2000)
    one, other = tune(PRICES, TIMES, cost_bps=1), tune(prices, times, cost_bps=1)
    for part in ("candidates", "chosen", "search", "sections", "luck"):
        assert getattr(one, part) == getattr(other, part)
    assert one.final["prices"].report != other.final["prices"].report


def test_a_step_of_the_walk_sees_no_later_section():
    prices = PRICES.copy()
    prices[4000:] = prices[3999] / 100 * simulated.noise(6000, 2)[1]
    one, other = tune(PRICES, TIMES, cost_bps=1), tune(prices, TIMES, cost_bps=1)
    assert one.sections[:3] == other.sections[:3]
    assert one.sections[3].candidate == other.sections[3].candidate
    assert one.sections[3].net_profits != other.sections[3].net_profits


def test_every_candidate_gains_what_its_backtest_gains(planted):
    assert len(planted.candidates) == 2 * 2 * 2 * 3
    for name, settings in planted.candidates.items():
        (style,) = backtest(PRICES[:8000], TIMES[:8000], settings=settings).styles.values()
        # A longer bar's open position is marked to the search's last price, not its last bar's.
        last_bar = 7999 if "2m" in name else 7998
        marked = style.report.net_profit + style.positions[-1] * (PRICES[7999] - PRICES[last_bar])
        assert planted.search.report(name).net_profit == pytest.approx(marked)


def test_the_search_honours_every_control():
    ticks = rough_ticks(10_000, 5)
    controls = HOURS | {"size": 2.5, "bad_print_factor": 10}
    result = tune(ticks, bar="2m", thresholds="auto,2", cost_bps=0.2, **controls)
    for name, settings in result.candidates.items():
        (style,) = backtest(ticks.rows(0, 8000), settings=settings).styles.values()
        assert result.search.report(name) == replace(style.report, approach=name)


def test_the_final_stretch_is_the_end_of_the_chosen_backtest(planted):
    positions = backtest(PRICES, TIMES, settings=planted.settings).decisions.positions
    expected = evaluate(PRICES[8000:], positions[8000:], cost_bps=1).reports[0]
    final = planted.final["prices"]
    assert (final.from_ns, final.report.net_profit) == (TIMES[8000], expected.net_profit)
    assert planted.edge


def test_cross_validation_learns_from_the_other_sections_only():
    settings = Settings(model="lz78", style="aggressive", threshold=1)
    steps = np.repeat([0.001, -0.001], 200)
    ticks = Ticks.of(TIMES[:400], 100 * np.cumprod(1 + steps))
    (sides,) = replay.cross_validate([settings], ticks, [0, 200, 400])
    assert sides.tolist() == [-1] * 200 + [1] * 200


def test_cross_validation_reports_eight_sections():
    result = tune(PRICES, TIMES, cost_bps=1, method="cross-validation", **SMALL)
    gains = [section.net_profits["prices"] for section in result.sections]
    assert len(gains) == 8
    assert sum(gains) == pytest.approx(result.search.report(result.chosen).net_profit)
    assert result.edge


def test_an_edge_must_hold_in_every_market():
    index = pd.to_datetime(TIMES)
    markets = {"a": pd.Series(PRICES, index), "b": pd.Series(simulated.noise(10_000, 1)[1], index)}
    costs = {"a": Costs(cost_bps=1), "b": Costs(point_value=50, cost_bps=0.5)}
    result = tune(markets, markets=costs, style="aggressive", bar="2m")
    assert {name: final.settings.costs for name, final in result.final.items()} == costs
    assert "cost_bps" not in result.options()
    assert result.luck.edge
    assert not result.edge
    assert result.final["a"].t_statistic > 5
    assert result.verdict.startswith("No edge")


def test_when_everything_loses_the_choice_is_to_stay_flat():
    result = tune(PRICES, TIMES, cost_bps=50, **SMALL)
    assert result.settings.style == "cost-aware"
    assert "stays flat" in result.verdict


def test_decades_are_tested_for_luck_by_the_day():
    result = tune(PRICES, TIMES[0] - DAY * np.arange(10_000)[::-1], bar="1d", threshold_bps=2)
    assert (result.luck.days, result.period_ns, result.edge) == (8000, DAY, True)
    assert "before costs" in result.verdict


def test_the_days_of_a_search_end_where_the_caller_says():
    times = 19_000 * DAY + np.add.outer(2 * DAY * np.arange(100), DAY // 200 * np.arange(150, 250))
    days = [
        tune(PRICES, times.ravel(), bar="0", threshold_bps=2, day_end=end).luck.days
        for end in ("00:00", "12:00")
    ]
    assert days == [160, 80]


def test_threads_and_a_server_change_no_answer(planted, evaluator_address):
    shares = []
    alone = tune(PRICES, TIMES, cost_bps=1, workers=1, on_progress=shares.append, **SMALL)
    served = tune(PRICES, TIMES, cost_bps=1, evaluator=evaluator_address, **SMALL)
    assert alone.to_dict() == served.to_dict() == planted.to_dict()
    assert shares == sorted(shares)
    assert (len(shares), shares[-1]) == (4, 1)


def test_earlier_settings_give_only_what_is_not_searched():
    earlier = Settings.from_options(threshold_price=9, bar="1h", model="lz78", commission=0.01)
    result = tune(PRICES, TIMES, settings=earlier, bars=["2m"])
    assert (result.settings.unit, result.settings.costs) == ("price", earlier.costs)
    assert len(result.candidates) == 50


def test_the_options_are_only_what_was_searched_or_given():
    result = tune(PRICES, TIMES, cost_bps=1, learning=True, size=None, bar="2m", thresholds="2")
    assert result.options().keys() == {
        *("model", "bar", "threshold_bps", "threshold_down", "style", "epsilon"),
        *("cost_bps", "learning"),
    }
    assert Settings(**result.options()) == result.settings


@pytest.mark.parametrize("style", ["cost-aware", "defensive"])
def test_the_options_replace_an_earlier_search_and_leave_the_size_alone(style):
    earlier = Settings(cost_bps=1, alpha=2)
    result = tune(PRICES, TIMES, settings=earlier, style=style, bar="2m", thresholds="2")
    live = Settings(
        style="aggressive", bar="1h", threshold_bps=9, threshold_down=4, epsilon=0.5, size=10_000
    )
    updated = live.with_options(**result.options())
    assert updated == replace(result.settings, size=10_000)


def test_bid_ask_bounce_is_no_edge():
    prices = 100 + 0.01 * np.random.default_rng(0).choice([-1, 1], len(TIMES))
    result = tune(prices, TIMES, bar="2m", threshold_bps=0.5, cost_bps=0.1)
    assert (result.luck.beats_flat, result.luck.doubted, result.edge) == (True, True, False)


def test_a_notebook_shows_the_verdict(planted):
    assert planted.chosen in planted._repr_html_()
    assert repr(planted).startswith("An edge after costs")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"times": None}, "needs times"),
        ({"prices": PRICES[:50], "times": TIMES[:50]}, "too few"),
        ({"prices": -PRICES}, "unit 'price'"),
        ({"holdout": 0}, "holdout"),
        ({"workers": 0}, "workers"),
        ({"method": "shuffle"}, "method"),
        ({"bar": "2m", "bars": "5m"}, "not both"),
        ({"bars": []}, "no bars"),
        ({"bars": "2"}, "length of time"),
        ({"bars": "3000d"}, "shorter than one bar"),
        ({"thresholds": "1/2/3"}, "a, a/b or auto"),
        ({"thresholds": "-1"}, "0 or more"),
        ({"epsilons": "x"}, "numbers"),
        ({"models": "lstm"}, "mixture or lz78"),
        ({"styles": "cost-aware"}, "needs the instrument's cost"),
        ({"markets": {"other": Costs()}}, "no costs for the market"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(InvalidInput, match=cause):
        tune(**{"prices": PRICES, "times": TIMES} | options)
