import numpy as np
import pandas as pd
import polars as pl
import pytest

import ticktree
from predictor_service.core.instrument import Instrument
from tests.ticktree_lab.report.samples import bouncing_prices
from tests.ticktree_lab.rough_markets import HOURS, rough_ticks
from ticktree.costs import Costs
from ticktree.errors import InvalidInput
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import backtest, evaluate, simulated

TIMES, PRICES = simulated.planted(6000, seed=1)


def profits(result):
    return {name: style.report.net_profit for name, style in result.styles.items()}


def test_figures_of_a_case_worked_by_hand():
    # Long 2 from the second price, or from the third if filled late.
    result = backtest(
        [100, 101, 103, 107],
        model="lz78",
        style="aggressive",
        threshold_bps=1,
        size=2,
        point_value=10,
        commission=5,
        leverage=4,
    )
    (style,) = result.styles.values()
    assert style.positions.tolist() == [0, 2, 2, 2]
    assert (style.report.gain_before_costs, style.report.net_profit) == (120, 110)
    assert style.report.break_even_cost == 60
    assert (style.late_gain_before_costs, style.report.late_net_profit) == (80, 70)
    assert style.daily_return == pytest.approx(4 * (110 / 4) / (2 * 10 * 102.75))


def test_styles_side_by_side_equal_each_alone():
    together = profits(backtest(PRICES, TIMES, cost_bps=1))
    assert list(together) == ["cost-aware", "aggressive", "defensive"]
    for style, profit in together.items():
        assert profits(backtest(PRICES, TIMES, cost_bps=1, style=style)) == {style: profit}
        assert profit > 0


def test_with_no_cost_the_papers_styles_run_before_costs():
    result = backtest(PRICES, TIMES)
    assert list(result.styles) == ["aggressive", "defensive"]
    assert "before costs" in result.verdict
    with pytest.raises(InvalidInput, match="needs the instrument's cost"):
        backtest(PRICES, TIMES, style="cost-aware")


def test_every_form_of_input_gives_the_same_answer():
    stamps = TIMES.astype("datetime64[ns]")
    zoned = pd.DatetimeIndex(stamps, tz="UTC").tz_convert("Asia/Tokyo")
    expected = backtest(PRICES, TIMES, bar="4m", cost_bps=1).to_dict()
    for prices, times in [
        (PRICES.tolist(), stamps),
        (pd.Series(PRICES, zoned), None),
        (pd.DataFrame({"Open": 1.0, "Close": PRICES}, zoned), None),
        (pl.DataFrame({"timestamp": stamps, "price": PRICES}), None),
        (pl.Series(PRICES), pl.Series(stamps)),
    ]:
        assert backtest(prices, times, bar="4m", cost_bps=1).to_dict() == expected


@pytest.mark.parametrize(
    ("prices", "times", "options", "cause"),
    [
        ([], None, {}, "no prices"),
        ([1, np.nan], None, {}, "row 1 is nan"),
        ([1, -1], None, {}, "unit 'price'"),
        (PRICES, TIMES[::-1], {}, "oldest first"),
        (PRICES, TIMES[1:], {}, "rows"),
        (PRICES, None, {"bar": "2m"}, "bar needs times"),
        (PRICES, TIMES, {"leverage": 0}, "leverage"),
        (PRICES, TIMES, {"cost_bsp": 1}, "Did you mean cost_bps"),
        (pl.DataFrame({"open": [1.0], "volume": [1]}), None, {}, "is a close or a price"),
        (pl.DataFrame({"symbol": ["A", "B"], "close": [1.0, 9.0]}), None, {}, "holds 2 symbols"),
        (pd.Series([1.0, 2.0]), None, {"rebase": pd.Series([0, 1], [1, 0])}, "different indexes"),
    ],
)
def test_bad_input_is_refused(prices, times, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        backtest(prices, times, **options)


@pytest.mark.parametrize("factor", [0.5, 2.0])
def test_a_bad_print_is_neither_a_gain_nor_a_fill(factor):
    clean = backtest(PRICES, TIMES, threshold_bps=2, cost_bps=1)
    turn = 3000 + np.flatnonzero(np.diff(clean.styles["aggressive"].positions[3000:]))[0] + 2
    # One comes where a late order would fill, and one is the last price.
    rows = [turn, len(PRICES)]
    times = np.insert(TIMES, rows, TIMES[np.subtract(rows, 1)] + 10**9)
    prices = np.insert(PRICES, rows, factor * PRICES[turn])
    spoiled = backtest(prices, times, threshold_bps=2, cost_bps=1)
    assert spoiled.flagged == 2
    for name, style in clean.styles.items():
        other = spoiled.styles[name]
        assert other.report.net_profit == pytest.approx(style.report.net_profit)
        assert other.report.max_drawdown == pytest.approx(style.report.max_drawdown)
        printed = evaluate(np.append(prices[:-1], PRICES[-1]), other.positions, cost_bps=1)
        assert other.report.late_net_profit == pytest.approx(printed.reports[0].late_net_profit)


def test_a_true_jump_is_booked_even_if_the_close_falls_on_it():
    prices = 100 * 1.0001 ** np.arange(1500)
    prices[1198:] /= 2  # At 15:56 on Tuesday, the first tick that must be flat.
    hours = {"hours": "Mon 00:00-Tue 16:00", "hours_zone": "UTC"}
    result = backtest(prices, TIMES[:1500], style="aggressive", threshold_bps=0.5, **hours)
    assert result.flagged == 1
    assert result.decisions.positions[1197:1199].tolist() == [1, 0]
    entry = np.flatnonzero(result.decisions.positions)[0]
    assert profits(result)["aggressive"] == pytest.approx(prices[1199] - prices[entry])


@pytest.mark.parametrize("row", [3000, 3001])
def test_a_roll_is_no_gain_even_on_a_tick_that_the_bar_skips(row):
    rolled = np.arange(len(PRICES)) >= row
    rebase = np.arange(len(PRICES)) == row
    result = backtest(PRICES + 1000 * rolled, TIMES, rebase=rebase, bar="4m", threshold_price=0.02)
    assert np.abs(np.diff(result.history("aggressive").gain)).max() < 1


def test_prices_through_zero_gain_the_same_and_have_no_return():
    above, through = (
        backtest(PRICES - shift, TIMES, threshold_price=0.02, commission=0.01)
        for shift in (0, np.median(PRICES))
    )
    assert profits(through) == pytest.approx(profits(above))
    assert above.styles["aggressive"].daily_return > 0
    assert through.styles["aggressive"].daily_return is None
    assert "a day" not in through.verdict


def test_quotes_cost_half_their_spread():
    result = backtest(PRICES, TIMES, bids=PRICES - 0.01, asks=PRICES + 0.01)
    report = result.styles["aggressive"].report
    assert report.total_slippage == pytest.approx(-0.01 * report.turnover)
    assert "after costs" in result.verdict


@pytest.mark.parametrize("cost_bps", [None, 0.1])
def test_the_headline_and_the_json_lead_with_bid_ask_bounce(cost_bps):
    result = backtest(bouncing_prices(len(TIMES)), TIMES, threshold_bps=0.5, cost_bps=cost_bps)
    report = result.styles["aggressive"].report
    assert abs(report.late_net_profit - report.total_cost) < 0.1 * report.gain_before_costs
    assert result.verdict.startswith("No gain that an order could earn")
    assert "is bid-ask bounce" in result.verdict
    assert "a day" not in result.verdict
    document = result.to_dict()
    assert list(document)[:3] == ["name", "verdict", "objections"]
    assert document["objections"]["aggressive"] == "bounce"
    assert document["rating"]["best"] is None
    if cost_bps:
        assert "the move that it expected was only bid-ask bounce" in repr(result)


def test_a_true_pattern_draws_no_objection():
    result = backtest(PRICES, TIMES, cost_bps=1)
    assert "bounce" not in repr(result)
    assert result.to_dict()["objections"] == {}


def test_a_remark_on_late_fills_names_the_style_that_they_hurt():
    result = backtest(PRICES, TIMES, cost_bps=1)
    for name, style in result.styles.items():
        hurt = style.report.late_net_profit < style.report.net_profit / 2
        assert (f"Late fills take most of the gain of the {name} style" in repr(result)) == hurt


def test_several_markets_are_each_as_alone_and_add_up():
    prices = {"a": PRICES, "b": simulated.noise(6000, 2).prices}
    costs = {"a": Costs(10, cost_bps=1), "b": Costs(commission=0.01)}
    rows = [{"name": name, **vars(own)} for name, own in costs.items()]
    table = pl.DataFrame(rows).drop("slippage").with_columns(currency=pl.Series(["USD", "EUR"]))
    result = backtest(prices, TIMES, markets=table, rates={"EUR": 2}, capital=1e4)
    alone = {name: profits(backtest(prices[name], TIMES, **vars(costs[name]))) for name in prices}
    assert {name: profits(market) for name, market in result.markets.items()} == alone
    for total in result.evaluation.portfolios:
        expected = alone["a"][total.approach] + 2 * alone["b"][total.approach]
        assert total.net_profit == pytest.approx(expected)
    top = result.evaluation.portfolios[0]
    assert result.verdict.startswith(f"The {top.approach} style gains {top.net_profit:.2f} USD")


def test_a_style_that_one_market_cannot_run_is_run_on_none():
    result = backtest({"a": PRICES, "b": PRICES}, TIMES, markets={"a": Costs(1, 0), "b": Costs()})
    assert list(result.markets["a"].styles) == ["aggressive", "defensive"]
    assert "No cost was given for b" in repr(result)


def test_sessions_that_cross_midnight_count_as_one_day_each():
    opens = np.busday_offset("2024-01-08", np.arange(40)) - np.timedelta64(1, "h")  # Sydney's.
    times = (opens[:, None] + np.timedelta64(5, "m") * np.arange(72)).ravel()
    result = backtest(PRICES[: len(times)], times, cost_bps=1)
    assert result.styles["aggressive"].report.days == 40


def test_a_refusal_names_its_market():
    with pytest.raises(InvalidInput, match=r"In b: .*unit 'price'"):
        backtest({"a": PRICES, "b": -PRICES}, TIMES)


@pytest.mark.parametrize(
    ("market", "cost_bps", "why"),
    [
        (simulated.noise(6000, 1), 1, "did not differ from chance"),
        ((TIMES, PRICES), 20, "a round trip costs about 40"),
        ((TIMES[:500], PRICES[:500]), 1, "before the warm-up"),
    ],
)
def test_it_says_why_cost_aware_stayed_flat(market, cost_bps, why):
    result = backtest(market[1], market[0], cost_bps=cost_bps)
    assert result.styles["cost-aware"].report.trades == 0
    assert why in repr(result)


def test_only_memory_lifts_the_compression_ratio_above_the_shuffled():
    times, prices = simulated.noise(20_000, 1)
    noise = backtest(prices, times, threshold_bps=8).tree
    assert noise.compression_ratio > 1.5
    assert noise.shuffled_compression_ratio == pytest.approx(noise.compression_ratio, rel=0.02)
    planted = backtest(PRICES, TIMES).tree
    assert planted.compression_ratio > 1.03 * planted.shuffled_compression_ratio


def test_the_tree_is_the_services_for_either_model():
    instrument = Instrument(Settings(model="lz78", style="aggressive"))
    instrument.observe(Ticks.of(TIMES, PRICES))
    info = instrument.describe()
    for model in ("lz78", "mixture"):
        tree = backtest(PRICES, TIMES, model=model).tree
        assert (tree.nodes, tree.compression_ratio) == (info.nodes, info.compression_ratio)


def test_names_stay_text_in_a_notebook():
    html = backtest(PRICES, TIMES, name="<b>x</b>")._repr_html_()
    assert "&lt;b&gt;x" in html
    assert "<b>x" not in html


@pytest.mark.parametrize("options", [{}, {"model": "lz78", "bar": "2m", "threshold_bps": 2}])
def test_the_services_agree_tick_for_tick(predictor_address, evaluator_address, options):
    ticks = rough_ticks(8000, 3)
    options = options | HOURS | {"cost_bps": 0.2, "size": 2, "bad_print_factor": 10}
    local = backtest(ticks, **options)
    with ticktree.Predictor(predictor_address) as predictor:
        served = backtest(ticks, predictor=predictor, evaluator=evaluator_address, **options)
        assert not [each for each in predictor.list() if each.name.startswith("backtest-")]
    assert local.flagged
    for name, style in local.styles.items():
        assert style.positions.any()
        np.testing.assert_array_equal(served.styles[name].positions, style.positions)
    assert served.to_dict() == local.to_dict()


def test_the_scratch_instrument_is_deleted_after_a_failure(predictor_address):
    with ticktree.Predictor(predictor_address) as predictor:
        with pytest.raises(InvalidInput, match="in the future"):
            backtest(PRICES, TIMES + 4 * 10**18, predictor=predictor)
        assert not [each for each in predictor.list() if each.name.startswith("backtest-")]


def test_an_export_goes_on_live_as_the_backtest_would(predictor_address):
    whole = backtest(PRICES, TIMES, cost_bps=1).decisions
    with ticktree.Predictor(predictor_address) as predictor:
        predictor.import_("promoted", backtest(PRICES[:4000], TIMES[:4000], cost_bps=1).export())
        live = predictor.observe("promoted", TIMES, PRICES, all_decisions=True).decisions
        predictor.delete("promoted")
    np.testing.assert_array_equal(live.p_up, whole.p_up[4000:])
    np.testing.assert_array_equal(live.positions, whole.positions[4000:])


def test_a_gain_that_luck_could_give_is_called_so():
    times, prices = simulated.noise(6000, 1)
    lucky = backtest(prices, times, model="lz78")
    assert max(profits(lucky).values()) > 0
    assert "Luck could give this" in repr(lucky)
    assert lucky.verdict.endswith("that could be luck.")
    assert "do not confirm an edge" in backtest(prices, times, model="lz78", luck=True).verdict
    assert "Luck could give this" in repr(backtest({"a": prices, "b": prices}, times, model="lz78"))
    assert "Luck" not in repr(backtest(PRICES, TIMES))


def test_hours_are_refused_where_no_price_could_close_the_position():
    times = (1_709_510_400 + 3600 * np.arange(200)) * 10**9
    options = {"style": "aggressive", "hours": "Mon-Fri 09:00-16:00", "hours_zone": "UTC"}
    with pytest.raises(InvalidInput, match="set bar or flat_before_close to 1h"):
        backtest(100.0 + np.arange(200), times, threshold_bps=1, **options)
    result = backtest(100.0 + np.arange(200), times, threshold_bps=1, bar="1h", **options)
    assert 0 < result.styles["aggressive"].report.samples_long <= 6 * 7
