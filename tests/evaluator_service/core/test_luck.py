from dataclasses import replace

import numpy as np
import pytest

from evaluator_service.core import run
from evaluator_service.core.run import evaluate_datasets
from studies.luck_cases import NO_EDGE, TRUE_EDGE, better_challenger
from studies.luck_rates import count_claims
from ticktree import Costs, Dataset, Evaluator, InvalidInput, LimitExceeded
from ticktree.durations import DAY, HOUR, MINUTE


def daily(moves, positions, name="x", **terms):
    """Each approach holds `positions[approach][day]` through `moves[day]`."""
    held = {str(number): np.append(each, 0) for number, each in enumerate(positions)}
    return Dataset(name, 1000 + np.append(0, np.cumsum(moves)), held, **terms)


def skilled(days, right, seed=0, guessers=0, name="x"):
    """Approach 0 is on the right side of this share of the moves."""
    random = np.random.default_rng(seed)
    moves = random.normal(size=days)
    sides = np.sign(moves) * np.where(random.random(days) < right, 1, -1)
    return daily(moves, [sides, *random.choice([-1, 1], (guessers, days))], name)


def luck_of(*datasets, **options):
    return evaluate_datasets(datasets, luck=True, **options).luck[0]


@pytest.mark.parametrize("name", NO_EDGE)
def test_at_most_5_runs_in_100_claim_an_edge_that_is_not_there(name):
    assert count_claims(NO_EDGE[name], range(1000, 1060)) <= 3


@pytest.mark.parametrize("name", TRUE_EDGE)
def test_95_runs_in_100_find_an_edge_that_is_there(name):
    assert count_claims(TRUE_EDGE[name], range(1000, 1060)) >= 57


def test_a_planted_edge_is_found_however_small_its_size():
    dataset = skilled(250, 0.78, guessers=19)
    dataset.positions["0"] /= 1000
    luck = luck_of(dataset)
    assert (luck.approach, luck.edge, luck.trials, luck.too_short) == ("0", True, 20, False)
    assert luck.deflated_sharpe_ratio > 0.95
    assert luck.overfitting_probability < 0.05


def test_the_best_of_noise_is_overfitted_about_half_the_time():
    verdicts = [luck_of(skilled(250, 0.5, seed, guessers=19)) for seed in range(25)]
    assert sum(luck.deflated_sharpe_ratio > 0.95 for luck in verdicts) <= 1
    assert 0.35 < np.mean([luck.overfitting_probability for luck in verdicts]) < 0.65


@pytest.mark.parametrize("days_out", [0, 1, 3])
def test_the_drift_beats_staying_flat_and_is_no_edge(days_out):
    moves = np.random.default_rng(0).normal(0.5, 1, 400)
    held = np.ones(400)
    held[np.argsort(np.abs(moves))[:days_out]] = 0  # Out on days when nothing happened.
    luck = luck_of(daily(moves, [0.3 * held]))
    assert (luck.beats_flat, luck.beats_holding, luck.edge) == (True, False, False)


def test_losing_less_than_holding_is_no_edge():
    random = np.random.default_rng(0)
    noise = random.normal(size=1000)
    luck = luck_of(daily(noise - 1, [(noise > 0) ^ (random.random(1000) < 0.35)]))
    assert (luck.beats_flat, luck.beats_holding, luck.edge) == (False, True, False)


def test_a_gain_with_an_objection_is_no_edge_and_hides_none():
    honest = skilled(600, 0.68)
    cheat = np.append(np.sign(np.diff(honest.prices)), 0)
    luck = luck_of(replace(honest, positions={"cheat": cheat}))
    assert (luck.spa_p_value < 0.05, luck.doubted, luck.edge) == (True, True, False)
    luck = luck_of(replace(honest, positions={"cheat": cheat, **honest.positions}))
    assert (luck.approach, luck.doubted, luck.edge) == ("0", False, True)


def test_trading_the_bounce_is_no_edge():
    random = np.random.default_rng(0)
    prices = 100 + random.normal(0, 0.002, 20_000).cumsum() + random.choice([-0.01, 0.01], 20_000)
    against_the_last_move = -np.sign(np.diff(prices, prepend=100))
    times = 19_000 * DAY + 5 * MINUTE * np.arange(20_000)
    luck = luck_of(Dataset("x", prices, against_the_last_move, Costs(cost_bps=0.1), times))
    assert (luck.beats_flat, luck.doubted, luck.edge) == (True, True, False)


def test_the_p_value_allows_for_other_data_sets_but_not_for_copies():
    dataset = skilled(400, 0.59)
    alone = luck_of(dataset)
    others = [skilled(400, 0.5, seed, name=f"noise {seed}") for seed in range(10, 40)]
    among = luck_of(dataset, *others)
    assert (alone.datasets, among.datasets) == (1, 31)
    assert among.spa_p_value > 8 * alone.spa_p_value
    copies = {str(number): dataset.positions["0"] for number in range(30)}
    assert luck_of(replace(dataset, positions=copies)).spa_p_value < 3 * alone.spa_p_value


def test_too_few_days_claim_nothing_and_say_so():
    long = skilled(400, 0.7)
    seldom = long.positions["0"] * (np.arange(401) < 19)
    for dataset in skilled(18, 0.7), replace(long, positions=seldom):
        luck = luck_of(dataset)
        assert (luck.too_short, luck.spa_p_value, luck.edge) == (True, None, False)
    idle = luck_of(replace(long, positions=0 * seldom))
    assert (idle.too_short, idle.spa_p_value, idle.edge) == (False, None, False)


def test_approaches_that_rarely_trade_do_not_hide_an_edge():
    dataset = skilled(250, 0.72, guessers=19)
    for name in list(dataset.positions)[1:]:
        dataset.positions[name][3:] = 0
    assert luck_of(dataset).spa_p_value < 0.01


def test_a_very_long_history_is_judged_too():
    assert not luck_of(skilled(200_000, 0.5, guessers=1)).edge
    assert luck_of(skilled(200_000, 0.512, guessers=1)).edge


def test_days_are_trading_days():
    times = 19_000 * DAY + np.add.outer(2 * DAY * np.arange(30), HOUR * np.arange(23, 26)).ravel()
    dataset = replace(skilled(89, 0.5), times=times)
    assert luck_of(dataset).days == 60
    assert luck_of(replace(dataset, day_end="00:00 Australia/Sydney")).days == 30


def test_the_seed_settles_the_answer():
    dataset = skilled(250, 0.62, guessers=5)
    assert luck_of(dataset, seed=3) == luck_of(dataset, seed=3) != luck_of(dataset, seed=4)


def test_kept_days_are_limited_only_when_luck_is_asked_for(monkeypatch):
    monkeypatch.setattr(run, "MAX_DAILY_GAINS", 10)
    assert evaluate_datasets([skilled(10, 0.5)]).luck == []
    with pytest.raises(LimitExceeded, match="days × approaches"):
        luck_of(skilled(10, 0.5))


def test_a_challenger_is_tested_on_each_market_and_on_the_total(evaluator_address):
    datasets = [
        replace(better_challenger(np.random.default_rng(seed))[0], name=name)
        for seed, name in enumerate("ab")
    ]
    result = evaluate_datasets(datasets, against="0", luck=True)
    assert [(each.dataset, each.better) for each in result.challenges] == [
        *(("a", True), ("b", True), ("", True))
    ]
    winner, loser = result.portfolios
    assert result.challenges[-1].lead == pytest.approx(winner.net_profit - loser.net_profit)
    assert not any(each.better for each in evaluate_datasets(datasets, against="1").challenges)
    with Evaluator(evaluator_address) as client:
        assert client.evaluate(datasets, against="0", luck=True) == result


def test_a_challenger_that_looks_ahead_or_hardly_differs_is_not_better():
    live = skilled(400, 0.5)
    cheat = np.append(np.sign(np.diff(live.prices)), 0)
    twin = np.where(np.arange(401) < 19, cheat, live.positions["0"])
    dataset = replace(live, positions={"live": live.positions["0"], "cheat": cheat, "twin": twin})
    cheat, twin = evaluate_datasets([dataset], against="live").challenges
    assert (cheat.p_value < 0.05, cheat.doubted, cheat.better) == (True, True, False)
    assert (twin.too_short, twin.p_value, twin.better) == (True, None, False)


@pytest.mark.parametrize(
    ("guessers", "against", "cause"), [(1, "live", "'live' has not run"), (0, "0", "no other")]
)
def test_a_challenge_needs_both_approaches(guessers, against, cause):
    with pytest.raises(InvalidInput, match=cause):
        evaluate_datasets([skilled(30, 0.5, guessers=guessers)], against=against)


def test_a_gain_from_look_ahead_does_not_deflate_an_honest_sharpe_ratio():
    dataset = skilled(400, 0.68, guessers=9)
    alone = luck_of(dataset).deflated_sharpe_ratio
    dataset.positions["peek"] = np.sign(np.diff(dataset.prices, append=0))
    assert luck_of(dataset).deflated_sharpe_ratio == pytest.approx(alone, abs=0.05)
