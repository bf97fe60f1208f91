"""Sizes on their way through the clients, the server and its log. All quotes are simulated."""

import math
import secrets

import numpy as np
import pytest

from predictor_service.core.instrument import Instrument, decision_of, decisions_of
from tests.harness.desk import Desk
from ticktree import Advice, InvalidInput, Predictor, Settings
from ticktree_lab import simulated_book

SETTINGS = Settings(model="book", cost_bps=0, deadline="5s", delay="2ms")
QUOTES = simulated_book.queues(6000, seed=1)
HISTORY = 5900


@pytest.fixture
def predictor(predictor_address):
    with Predictor(predictor_address) as client:
        yield client


@pytest.fixture
def name(predictor):
    name = f"book-{secrets.token_hex(4)}"
    assert predictor.create(name, SETTINGS).settings == SETTINGS
    yield name
    predictor.delete(name)


def test_the_server_decides_as_the_engine_does(predictor, name):
    local = Instrument(SETTINGS)
    expected = decisions_of(local.observe(QUOTES))
    observed = predictor.observe(name, **QUOTES._asdict(), all_decisions=True)
    for column, values in vars(expected).items():
        assert np.array_equal(getattr(observed.decisions, column), values), column
    assert set(expected.buyer_advice) == {Advice.CROSS, Advice.WAIT}
    assert observed.decision == local.decision == predictor.predict(name).decision
    assert predictor.get(name).lifetime_scores.next_change_skill_millibits > 50


@pytest.mark.parametrize("embedded", [True, False])
def test_a_live_feed_sends_sizes_and_survives_missing_ones(predictor, name, embedded):
    ticks = QUOTES._replace(bid_sizes=QUOTES.bid_sizes.copy())
    ticks.bid_sizes[HISTORY + 10 :: 10] = math.nan
    expected = list(map(decision_of, Instrument(SETTINGS).observe(ticks)["decision"][HISTORY:]))
    predictor.observe(name, **ticks.rows(0, HISTORY)._asdict())
    found = []
    with predictor.live(name, embedded=embedded) as feed:
        for row in range(HISTORY, len(ticks.prices)):
            quote = {"bid": ticks.bids[row], "ask": ticks.asks[row]}
            sizes = {"bid_size": ticks.bid_sizes[row], "ask_size": ticks.ask_sizes[row]}
            if math.isnan(sizes["bid_size"]):
                sizes = (sizes, {}, sizes | {"bid_size": None})[row // 10 % 3]
            feed.on_price(int(ticks.times_ns[row]), ticks.prices[row], **quote, **sizes)
            found.append(feed.decision)
    assert found == expected
    assert found[-1].buyer_advice.name in ("CROSS", "WAIT")
    assert predictor.predict(name).decision == expected[-1]


def test_an_instrument_that_gets_no_sizes_says_so(
    predictor, predictor_address, name, capsys, caplog
):
    with predictor.live(name) as feed:
        feed.on_price(int(QUOTES.times_ns[0]), 100.0)
    assert f"{name} got no sizes" in caplog.text
    assert predictor.predict(name).decision.no_sizes
    shown = Desk(predictor_address, capsys)("show", name).out
    assert "no sizes at the bid and the ask" in " ".join(shown.split())


def test_one_column_of_sizes_is_refused(predictor, name):
    with pytest.raises(InvalidInput, match="bid_sizes and ask_sizes must be given together"):
        predictor.observe(name, **QUOTES._replace(ask_sizes=None)._asdict())
