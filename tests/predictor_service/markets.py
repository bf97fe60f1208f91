"""Random settings and awkward ticks for property tests."""

import numpy as np
from hypothesis import strategies as st

from ticktree.durations import HOUR, MINUTE, SECOND
from ticktree.settings import Settings
from ticktree.ticks import Ticks

MONDAY_NS = 1_709_510_400 * SECOND  # 2024-03-04, the week before New York's clocks went forward


@st.composite
def settings(draw):
    def one_of(*choices):
        return draw(st.sampled_from(choices))

    return Settings.from_options(
        model=one_of("mixture", "lz78"),
        style=one_of("cost-aware", "aggressive", "defensive"),
        epsilon=one_of(0.0, -0.3),
        size=one_of(1.0, 2.5),
        cost_bps=one_of(0.0, 0.2),
        bar=one_of(None, "2m"),
        max_gap=one_of(None, "30m"),
        max_nodes=one_of(None, 20),
        bad_print_factor=one_of(None, 10.0),
        **one_of({"threshold_bps": 1.0}, {"threshold_price": 0.01}, {}, {"unit": "price"}),
        **one_of({}, {"hours": "Mon-Fri 03:00-20:00", "hours_zone": "America/New_York"}),
    )


def awkward_ticks(seed, count=3000):
    """Trending cent prices with repeats, late ticks, gaps, spikes, jumps, rolls and rejects."""
    random = np.random.default_rng(seed)
    steps = random.choice(
        [0, -MINUTE, 40 * SECOND, 2 * MINUTE, 3 * MINUTE, 2 * HOUR],
        count,
        p=[0.03, 0.01, 0.1, 0.7, 0.15, 0.01],
    )
    cents = np.repeat(random.integers(-3, 4, count), 4)[:count] + random.integers(-1, 2, count)
    jumps = 900 * (random.random(count) < 0.002)
    spikes = 2000 * (random.random(count) < 0.004)
    prices = (10_000 + np.cumsum(cents + jumps) + spikes) / 100
    held = np.where(random.random(count) < 0.02, random.integers(-1, 2, count), np.nan)
    half_spread = random.choice([0.0005, 0.001], count)
    return Ticks.of(
        MONDAY_NS + np.cumsum(steps),
        prices,
        bids=prices - half_spread,
        asks=prices + half_spread,
        held_positions=held,
        rebase=random.random(count) < 0.003,
    )


def bars(prices, start_ns=MONDAY_NS, **columns):
    """One tick a minute."""
    return Ticks.of(start_ns + MINUTE * np.arange(len(prices)), prices, **columns)


def rising(count, start=100.0):
    """Prices that rise by a cent each tick, which makes every style go long."""
    return np.round(start + 0.01 * np.arange(count), 2)
