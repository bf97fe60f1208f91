"""Simulated ticks, and settings under which positions keep changing."""

import numpy as np

from predictor_service.core.instrument import Instrument
from ticktree.settings import Settings
from ticktree.ticks import Ticks

START_NS = 1_600_000_000 * 10**9
STEP_NS = 10 * 10**9

SETTINGS = {
    "mixture": Settings.from_options(threshold_bps=0.5, cost_bps=0.01),
    "lz78": Settings.from_options(model="lz78", style="aggressive", threshold_bps=0.5),
    # Its warm-up ends after 8,640 ticks.
    "warm-up": Settings.from_options(style="aggressive"),
}


def market(count, seed=0):
    """Prices whose moves tend to go on. A longer market of one seed starts with the shorter."""
    noise = np.random.default_rng(seed).normal(0, 1e-4, count + 1)
    prices = 100 * np.exp(np.cumsum(noise[1:] + 0.7 * noise[:-1]))
    return Ticks.of(START_NS + STEP_NS * np.arange(count), prices.round(4))


def replayed(settings, ticks):
    """The instrument of one process that was fed the ticks."""
    instrument = Instrument(settings)
    instrument.observe(ticks)
    return instrument


def send(client, name, ticks, **options):
    return client.observe(name, ticks.times_ns, ticks.prices, **options)
