import numpy as np
import pytest

from predictor_service.core import timing
from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.core.records import DECISION
from ticktree.decisions import Advice
from ticktree.durations import MILLISECOND, SECOND
from ticktree.settings import Settings
from ticktree_lab import simulated_book


def new_timing():
    return np.zeros(1, timing.TIMING).view(np.recarray)[0]


def advise(state, p_next_up):
    decision = np.zeros(1, DECISION).view(np.recarray)[0]
    timing.advise(state, p_next_up, 0.0, decision)
    return decision.buyer_advice, decision.seller_advice


def work(state, interval_ns, rise, delay_ns=MILLISECOND):
    timing.work_orders(state, timing.QuoteChange(interval_ns, rise, rise), SECOND, delay_ns)


def test_it_crosses_until_waiting_has_paid():
    state = new_timing()
    assert advise(state, 0.1) == (Advice.CROSS, Advice.CROSS)
    for _ in range(40):
        work(state, SECOND, -1.0)
    assert advise(state, 0.1) == (Advice.WAIT, Advice.CROSS)
    assert advise(state, 0.9) == (Advice.CROSS, Advice.WAIT)


@pytest.mark.parametrize(
    ("delay_ns", "saving"), [(0, 0.0), (MILLISECOND, 0.0), (2 * MILLISECOND, -1)]
)
def test_an_order_that_crossed_too_late_pays_the_rise(delay_ns, saving):
    state = new_timing()
    advise(state, 0.5)
    work(state, 1000 * SECOND, 0.0, delay_ns)  # All orders are now waiting.
    advise(state, 0.99)
    change = timing.QuoteChange(2 * MILLISECOND, 0.0, 1.0)
    timing.work_orders(state, change, SECOND, delay_ns)
    assert state.savings[0] == pytest.approx(saving, abs=1e-3)


def test_a_longer_deadline_waits_more():
    def waiting(deadline):
        instrument = Instrument(Settings(model="book", cost_bps=0, deadline=deadline))
        decisions = decisions_of(instrument.observe(simulated_book.queues(40_000, seed=1)))
        return (decisions.buyer_advice[20_000:] == Advice.WAIT).mean()

    assert 0.3 < waiting("500ms") < waiting("30s")


def test_on_noise_it_seldom_advises_waiting():
    shares = []
    for seed in range(8):
        instrument = Instrument(Settings(model="book", cost_bps=0))
        decisions = decisions_of(instrument.observe(simulated_book.noise(50_000, seed)))
        shares.append((decisions.buyer_advice == Advice.WAIT).mean())
    assert np.mean(shares) < 0.15
