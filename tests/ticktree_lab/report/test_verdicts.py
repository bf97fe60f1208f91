import numpy as np
import pytest

from tests.ticktree_lab.report.samples import bouncing_prices, random_market, three_markets
from ticktree.datasets import Criteria
from ticktree_lab import evaluate, simulated

RISING = [100, 400, 900]
UNREACHABLE = Criteria(net_profit=1e6)


@pytest.mark.parametrize(
    ("positions", "sentence"),
    [
        (
            {"a": [1, 1, 0]},
            "'a' is applicable: it gains 798.00 on prices after costs and meets all 6 conditions.",
        ),
        (
            {"a": [-1, -1, 0]},
            "'a' is not applicable: it loses 802.00 on prices after costs and meets 1 of 6",
        ),
        ({"a": [0, 0, 0]}, "'a' is not applicable: it never trades and meets 1 of 6 conditions."),
        ({"a": [0, 0, 0], "b": [1, 1, 0]}, "'b' is the best of 2 approaches and is applicable"),
    ],
)
def test_the_verdict(positions, sentence):
    assert evaluate(RISING, positions, commission=1).verdict.startswith(sentence)


def test_a_gain_that_may_be_luck_says_so():
    verdict = evaluate(RISING, [1, 1, 0], luck=True).verdict
    assert "do not confirm an edge (too few days to tell)" in verdict


def test_the_headline_leads_with_bounce():
    prices = bouncing_prices(5000)
    evaluation = evaluate(prices, {"fade": -1000 * np.sign(np.diff(prices, prepend=prices[0]))})
    opening = evaluation.verdict.split(". ")[0]
    assert opening.startswith("'fade' is not applicable")
    assert "is bid-ask bounce" in opening
    assert "that these prices bounce across, it loses" in evaluation.remarks[0]


def test_the_headline_leads_with_look_ahead():
    prices = simulated.noise(3000, 0).prices
    evaluation = evaluate(prices, {"seer": 1e4 * np.sign(np.diff(prices, append=prices[-1]))})
    assert "not applicable" in evaluation.verdict
    assert "looks like look-ahead" in evaluation.verdict
    assert "right side of 100.0% of the moves" in evaluation.remarks[0]


def test_a_failed_gain_that_ranks_first_is_ruled_out_before_anything_else_is_said():
    prices = simulated.noise(3000, 0).prices
    seer = np.sign(np.diff(prices, append=prices[-1]))
    evaluation = evaluate(prices, {"seer": seer, "long": np.ones(3000)})
    opening, rest = evaluation.verdict.split(". ")
    assert opening.startswith("'seer' is ruled out")
    assert "the nearest, 'long'" in rest
    assert "seer dominates it in gain, on paper" in evaluation._repr_html_()


def test_with_none_applicable_the_headline_names_the_largest_total_and_places_the_nearest():
    evaluation = evaluate(three_markets(), criteria=UNREACHABLE)
    assert evaluation.rating.nearest == "steady"
    assert "the largest total, 'bold', gains 8,400 over 3 markets" in evaluation.verdict
    assert "'steady', meets 15 of 18 conditions" in evaluation.remarks[0]
    assert "gains 900.00, 2nd of 2" in evaluation.remarks[0]


def test_the_best_approach_is_placed_among_the_totals():
    evaluation = evaluate(three_markets())
    assert evaluation.verdict.startswith("'steady' is the best of 2 approaches")
    assert "'steady' is 2nd of 2. The largest total is that of 'bold'" in evaluation.remarks[0]


def test_currencies_without_rates_are_never_added_in_the_words():
    markets = three_markets(currency=["USD", "EUR", "EUR"])
    apart = evaluate(markets)
    assert "gains on 3 of 3 markets" in apart.verdict
    assert "are not added up" in apart.remarks[-1]
    converted = evaluate(markets, currency="USD", rates={"EUR": 2})
    assert "gains 1,500 USD over 3 markets" in converted.verdict


@pytest.mark.parametrize("seed", range(6))
def test_any_table_that_begins_with_another_approach_is_explained(seed):
    markets = [random_market(n, 3000, "pqrstu", 3 * seed + i, 10**14) for i, n in enumerate("xyz")]
    evaluation = evaluate(markets, luck=True)
    rating, said = evaluation.rating, " ".join([evaluation.verdict, *evaluation.remarks])
    firsts = {rating.nearest, rating.approaches[0].name, evaluation.portfolios[0].approach}
    firsts |= {luck.approach for luck in evaluation.luck} - {None}
    assert [name for name in firsts if repr(name) not in said] == []


def test_a_challenger_is_set_against_the_live_approach():
    evaluation = evaluate(RISING, {"live": [0, 1, 0], "new": [1, 1, 0]}, against="live")
    assert "'new' is 300.00 ahead of 'live', but is not shown" in evaluation.remarks[-1]


def test_an_applicable_approach_is_named_with_the_honest_one_that_dominates_it():
    random = np.random.default_rng(3)
    signal = random.choice([-1, 1], 500)
    prices = 1000 + np.append(0, 0.35 * signal[:-1] + random.normal(0.1, 1, 499)).cumsum()
    positions = {
        "peek": 1000 * np.sign(np.diff(prices, append=0)),
        "skill": 1000 * signal,
        "big": 3000 * (random.random(500) < 0.9),
    }
    verdict = evaluate(prices, positions, commission=0.01).verdict
    assert verdict.endswith("'skill' is applicable, but big dominates it in gain.")


def test_real_fills_draw_no_remark_on_late_ones():
    prices, positions = [100, 110, 100, 110], [1, 0, 1, 0]
    assert evaluate(prices, positions).remarks[0].startswith("Late fills take")
    assert evaluate(prices, positions, fills=prices).remarks == []
