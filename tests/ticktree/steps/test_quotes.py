from math import nan

import numpy as np
import pytest

from ticktree.steps.quotes import PATIENCE, QUOTES, note_quote

STOCK = [(170.00, 170.02), (170.50, 170.52)]


def follow(quotes):
    """Whether the last quote was real, and the mid and the spread after it."""
    state = np.zeros(1, QUOTES).view(np.recarray)[0]
    for bid, ask, *price in quotes:
        real = note_quote(state, bid, ask, price[0] if price else (bid + ask) / 2)
    return real, pytest.approx(state.mid), pytest.approx(state.spread)


@pytest.mark.parametrize("bid", [0, -1, nan, 0.01, 120])
def test_a_false_bid_follows_the_ask(bid):
    assert follow([*STOCK, (bid, 170.62)]) == (False, 170.61, 0.02)


@pytest.mark.parametrize("ask", [0, -1, nan, 99_999.99, 240])
def test_a_false_ask_follows_the_bid(ask):
    assert follow([*STOCK, (170.60, ask)]) == (False, 170.61, 0.02)


@pytest.mark.parametrize(
    "quote", [(0, 0), (-1, -1), (-1, 0), (nan, nan), (0.01, 199_999), (0, 99_999), (0.01, nan)]
)
def test_no_quote_keeps_the_last_good_one_however_long_it_lasts(quote):
    assert follow([*STOCK, *[quote] * 100]) == (False, 170.51, 0.02)


def test_with_no_quote_a_new_last_price_counts_and_a_stale_one_does_not():
    assert follow([(2.4, 2.5, 2.0), (nan, nan, 2.0)]) == (False, 2.45, 0.1)
    assert follow([(2.4, 2.5, 2.0), (nan, nan, 2.6)]) == (False, 2.6, 0.1)
    assert follow([(2.4, 2.5, 2.0), (nan, nan, 0.0)]) == (False, 2.45, 0.1)


def test_a_crossed_quote_has_its_width():
    assert follow([*STOCK, (170.55, 170.51)]) == (True, 170.53, 0.04)


@pytest.mark.parametrize(
    "quotes",
    [
        [(0.5, 0.75), (0, 0.25)],
        [(0.25, 0.5), (-0.25, 0)],
        [(1, 2), (-1, 0)],
        [(0.10, 0.15), (0, 0.05)],
        [(0, 0.25)],
        [(-1, 1)],
        [(18.26, 18.28), (-37.65, -37.61)],
    ],
)
def test_markets_at_zero_and_below_are_real(quotes):
    bid, ask = quotes[-1]
    assert follow(quotes) == (True, (bid + ask) / 2, ask - bid)


def test_a_jump_and_a_widening_are_believed():
    assert follow([*STOCK, (17.0, 17.02)]) == (True, 17.01, 0.02)
    assert follow([*STOCK, (168, 173)]) == (True, 170.5, 5)
    assert follow([*STOCK, *[(100, 140)] * PATIENCE, (101, 141)]) == (True, 121, 40)
    assert follow([*STOCK, (0, 120.02)]) == (False, 120.01, 0.02)


@pytest.mark.parametrize("quote", [(0, 3590), (3590, -1), (0.01, 3590), (3590, 999_999)])
def test_a_false_first_quote_spoils_nothing(quote):
    assert follow([quote]) == (False, 3590, 0)
    assert follow([quote, (3589, 3590), (0, 3591)]) == (False, 3590.5, 1)
