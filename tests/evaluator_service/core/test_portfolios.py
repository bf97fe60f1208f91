import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evaluator_service.core import portfolio_join
from evaluator_service.core.portfolio_history import portfolio_history
from evaluator_service.core.run import EvaluationRun, evaluate_datasets
from ticktree import Costs, Dataset, Evaluator, InvalidInput, LimitExceeded, options
from ticktree.durations import DAY, HOUR
from ticktree.options import Questions
from ticktree.portfolios import Account

START = 19_000 * DAY


def market(name, seed, rows=300, **terms):
    """Irregular hours, with repeated times, and the approaches a and b."""
    random = np.random.default_rng(seed)
    return Dataset(
        name,
        np.round(100 + random.normal(0, 0.3, rows).cumsum(), 2),
        {approach: random.choice([-2.0, 0.0, 1.0], rows) for approach in "ab"},
        Costs(point_value=1 + seed, commission=0.01),
        times=START + random.integers(0, 12, rows).cumsum() * HOUR,
        **terms,
    )


MARKETS = [market("x", 1), market("y", 2, rows=200), market("z", 3, rows=400)]


def plain_total(datasets, approach, rates=(1, 1, 1)):
    """The total gain at each time, by pandas."""
    curves = []
    for dataset, rate in zip(datasets, rates, strict=False):
        held, costs = pd.Series(dataset.positions[approach]), dataset.costs
        before = held.shift(fill_value=0)
        gains = costs.point_value * pd.Series(dataset.prices).diff().fillna(0) * before
        curve = rate * (gains - costs.commission * (held - before).abs()).cumsum()
        curves.append(curve.groupby(pd.to_datetime(dataset.times)).last())
    return pd.concat(curves, axis=1, sort=True).ffill().fillna(0).sum(axis=1)


def portfolio(datasets, approach="a", **keywords):
    portfolios = evaluate_datasets(datasets, **keywords).portfolios
    return next(each for each in portfolios if each.approach == approach)


@pytest.mark.parametrize("seed", range(5))
def test_the_total_and_its_returns_are_those_of_a_plain_join_by_time(seed):
    datasets = [market(name, 3 * seed + number) for number, name in enumerate("xyz")]
    total, found = plain_total(datasets, "a"), portfolio(datasets, capital=5000)
    peaks = total.clip(lower=0).cummax()
    daily = total.groupby(total.index.date).last()
    gains = daily.diff().fillna(daily.iloc[0])
    assert (found.net_profit, found.days) == (pytest.approx(total.iloc[-1]), len(daily))
    assert found.max_drawdown == pytest.approx((peaks - total).max())
    assert found.current_drawdown == pytest.approx(peaks.iloc[-1] - total.iloc[-1])
    assert found.sharpe_ratio == pytest.approx(gains.mean() / gains.std() * math.sqrt(365.25))
    assert sum(found.shares.values()) == pytest.approx(1)

    returns, years = found.returns, (daily.index[-1] - daily.index[0]).days / 365.25
    assert returns.total_return == pytest.approx(total.iloc[-1] / 5000)
    assert (1 + returns.compound_growth) ** years == pytest.approx(1 + returns.total_return)
    assert returns.max_drawdown == pytest.approx(((peaks - total) / (5000 + peaks)).max())
    daily_returns = gains / (5000 + daily - gains)
    assert returns.volatility == pytest.approx(daily_returns.std() * math.sqrt(365.25))
    equity = (5000 + total).resample("ME").last()
    assert [(each.year, each.month) for each in returns.months] == [
        (end.year, end.month) for end in equity.index
    ]
    expected = equity / equity.shift(fill_value=5000) - 1
    assert [each.total_return for each in returns.months] == pytest.approx(list(expected))
    assert [(each.year, each.total_return) for each in returns.years] == [
        (2022, pytest.approx(returns.total_return))
    ]


@pytest.mark.parametrize("step", [5 * HOUR, DAY, 30 * DAY])
def test_the_portfolio_of_one_market_has_the_figures_of_its_report(step):
    dataset = replace(MARKETS[0], times=START + step * np.arange(300))
    result = evaluate_datasets([dataset], capital=1e4)
    assert len(result.portfolios) == 2
    for found in result.portfolios:
        report = result.report(found.approach)
        for name in set(found.__slots__) & set(report.__slots__) - {"currency"}:
            assert getattr(found, name) == pytest.approx(getattr(report, name)), name
        deepest = portfolio_history([dataset], found.approach).drawdowns[0]
        assert deepest.days == report.drawdown_days


def test_portfolios_come_in_order_of_net_profit_and_only_for_several_markets():
    first, second = evaluate_datasets(MARKETS).portfolios
    assert (first.rank, second.rank, first.returns) == (1, 2, None)
    assert first.net_profit > second.net_profit
    assert evaluate_datasets(MARKETS[:1]).portfolios == []
    assert evaluate_datasets(MARKETS, portfolios=False).portfolios == []


def test_the_order_of_a_markets_approaches_changes_nothing():
    swapped = replace(MARKETS[1], positions=dict(reversed(MARKETS[1].positions.items())))
    one, other = (evaluate_datasets([MARKETS[0], y], luck=True) for y in (MARKETS[1], swapped))
    assert one == other


def test_a_hedge_has_no_drawdown_between_its_legs():
    prices = MARKETS[0].prices
    legs = [
        Dataset(name, prices + shift, {"a": np.full(300, side)}, times=MARKETS[0].times)
        for name, side, shift in (("long", 0.3, 0), ("short", -0.3, 0.1))
    ]
    found = portfolio(legs)
    assert (found.net_profit, found.max_drawdown, found.sharpe_ratio) == (0, 0, None)
    assert found.shares == {}


def test_a_session_that_crosses_midnight_makes_no_day_of_its_own():
    days = 19_002 + np.array([day for day in range(28) if day % 7 < 5])  # Mondays to Fridays.

    def sessions(name, hours, **terms):
        times = np.add.outer(days * DAY, np.array(hours) * HOUR).ravel()
        return replace(market(name, 1, rows=len(times), **terms), times=times)

    sydney = sessions("Sydney", [-1, 2, 5], day_end="00:00 Australia/Sydney")
    assert portfolio([sydney, sessions("New York", [15, 18, 21])]).days == 20


def test_currencies_are_converted_or_else_never_added():
    datasets = [replace(d, currency=c) for d, c in zip(MARKETS, ["USD", "EUR", "USD"], strict=True)]
    apart = [each for each in evaluate_datasets(datasets).portfolios if each.approach == "a"]
    assert [(each.currency, list(each.net_profits)) for each in apart] == [
        ("USD", ["x", "z"]),
        ("EUR", ["y"]),
    ]
    total, found = plain_total(datasets, "a", (1, 1.1, 1)), portfolio(datasets, rates={"EUR": 1.1})
    assert (found.currency, found.net_profit) == ("USD", pytest.approx(total.iloc[-1]))
    assert found.max_drawdown == pytest.approx((total.clip(lower=0).cummax() - total).max())
    in_yen = portfolio(datasets, currency="JPY", rates={"USD": 100, "EUR": 110})
    assert in_yen.net_profit == pytest.approx(100 * found.net_profit)


@pytest.mark.parametrize(
    ("currencies", "keywords", "cause"),
    [
        (["USD", "EUR", "USD"], {"capital": 1}, "several currencies"),
        (["USD", None, "USD"], {"capital": 1}, "one with no name"),
        (["USD", "EUR", "USD"], {"currency": "USD"}, "what one EUR is worth in USD"),
        (["USD", "EUR", "GBP"], {"rates": {"EUR": 1.1}}, "no rate for USD and none for GBP"),
        ([None] * 3, {"rates": {"EUR": 1.1}}, "No data set names EUR"),
        (["USD"] * 3, {"currency": "USD", "rates": {"USD": 2}}, "can only be 1"),
        (["USD"] * 3, {"rates": {"USD": math.nan}}, "above 0"),
        (["USD"] * 3, {"capital": 0}, "above 0"),
        (["USD"] * 3, {"capital": 1, "portfolios": False}, "need portfolios"),
    ],
)
def test_an_account_that_cannot_hold_the_markets_is_refused(currencies, keywords, cause):
    datasets = [replace(d, currency=c) for d, c in zip(MARKETS, currencies, strict=True)]
    with pytest.raises(InvalidInput, match=cause):
        evaluate_datasets(datasets, **keywords)


def test_without_times_only_markets_of_one_length_are_joined():
    one, other = Dataset("x", [1, 3, 2], {"a": [1] * 3}), Dataset("y", [5, 4, 7], {"a": [1] * 3})
    found = portfolio([one, other], capital=10)
    assert (found.net_profit, found.max_drawdown, found.returns.months) == (3, 0, [])
    for misfit in Dataset("y", [5, 4], {"a": [1, 1]}), replace(other, times=START + np.arange(3)):
        assert evaluate_datasets([one, misfit]).portfolios == []
        with pytest.raises(InvalidInput, match="must all have times"):
            evaluate_datasets([one, misfit], capital=10)


def test_an_account_that_reaches_0_is_ruined_whatever_follows():
    dataset = Dataset("x", [10, 7, 4, 8, 12], {"a": [1] * 5}, times=START + 40 * DAY * np.arange(5))
    returns = portfolio([dataset], capital=5).returns
    assert (returns.ruined, returns.compound_growth, returns.volatility) == (True, None, None)
    assert (returns.max_drawdown, returns.months[3].total_return) == (1.2, None)


def test_turns_and_a_server_change_no_answer(monkeypatch, evaluator_address):
    prices = MARKETS[0].prices.copy()
    prices[99], prices[199:] = (
        1e4,
        prices[199:] - 60,
    )  # A bad print and a crash end turns.
    datasets, keywords = [replace(MARKETS[0], prices=prices), *MARKETS[1:]], {"capital": 1e4}
    whole = evaluate_datasets(datasets, luck=True, **keywords)
    assert whole.reports[0].wild_prices == 1
    monkeypatch.setattr(options, "_WAITING_GAINS", 12 * 19)
    monkeypatch.setattr(portfolio_join, "_WORTH_JOINING", 1)
    monkeypatch.setattr(portfolio_join, "MAX_WAITING_GAINS", 12 * 25)
    assert evaluate_datasets(datasets, luck=True, **keywords) == whole
    with Evaluator(evaluator_address) as client:
        assert client.evaluate(datasets, luck=True, **keywords) == whole


def test_markets_that_come_one_after_another_may_wait_only_so_much(monkeypatch):
    monkeypatch.setattr(portfolio_join, "_WORTH_JOINING", 1)
    monkeypatch.setattr(portfolio_join, "MAX_WAITING_GAINS", 1000)
    run, parts = EvaluationRun(Questions(account=Account())), [d.split() for d in MARKETS]
    for declared, _ in parts:
        run.declare(declared)
    with pytest.raises(LimitExceeded, match="in the order of their times"):
        run.add("x", parts[0][1])


def weakly_skilled(number, cheats=False):
    random = np.random.default_rng(number)
    moves = random.normal(size=250)
    right = np.where(random.random(250) < (1 if cheats else 0.545), 1, -1)
    positions = {"a": np.append(np.sign(moves) * right, 0), "b": random.choice([-1, 1], 251)}
    return Dataset(str(number), 100 + np.append(0, moves.cumsum()), positions)


def test_an_edge_too_weak_for_any_market_shows_in_the_total():
    result = evaluate_datasets(map(weakly_skilled, range(20)), luck=True)
    assert not any(luck.edge for luck in result.luck)
    assert [(each.approach, each.edge) for each in result.portfolios] == [("a", True), ("b", False)]


def test_a_total_with_a_doubted_gain_in_it_is_no_edge():
    found = portfolio([weakly_skilled(0), weakly_skilled(1, cheats=True)], luck=True)
    assert (found.spa_p_value < 0.05, found.doubted_markets, found.edge) == (True, ["1"], False)


def test_the_history_is_the_course_of_the_portfolio():
    total, found = plain_total(MARKETS, "a"), portfolio(MARKETS, capital=1e4)
    history = portfolio_history(MARKETS, "a", Account(capital=1e4))
    assert history.times.tolist() == total.index.as_unit("ns").asi8.tolist()
    assert history.gain == pytest.approx(total.to_numpy())
    assert history.holding[-1] == pytest.approx(found.holding_profit)
    assert (history.months, history.years) == (found.returns.months, found.returns.years)
    rolling = pd.Series(history.daily_gains).rolling(history.window_days)
    expected = rolling.mean() / rolling.std() * math.sqrt(365.25)
    assert history.rolling_sharpe == pytest.approx(expected.to_numpy(), nan_ok=True)
    deepest, *others = history.drawdowns
    assert (deepest.depth, deepest.days) == (pytest.approx(found.max_drawdown), found.drawdown_days)
    assert deepest.recovered == found.drawdown_recovered
    for spell in others:
        peak = history.gain[spell.peak] if spell.peak >= 0 else 0
        assert deepest.depth > spell.depth == pytest.approx(peak - history.gain[spell.trough])
