"""A close ends a position although no tick says so, and every way of asking agrees."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import ticktree
from tests import harness
from tests.predictor_service.markets import bars, rising
from ticktree.decisions import Control
from ticktree.durations import DAY, HOUR

FOLLOWER = {"model": "lz78", "style": "aggressive", "threshold_bps": 0.5, "hours_zone": "UTC"}


@pytest.fixture(scope="module")
def server():
    with harness.predictor(None, "--cached-instruments", "1") as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with ticktree.Predictor(server.address, timeout=60) as client:
        yield client


def go_long(client, name, start_ns):
    history = bars(rising(50), start_ns)
    assert client.observe(name, history.times_ns, history.prices).decision.position == 1


@pytest.mark.parametrize(("days_ago", "position"), [(0, 1), (3, 0), (10, 0), (1000, 0)])
def test_all_agree_after_the_market_has_opened_again(server, client, name, days_ago, position):
    now = datetime.now(UTC)
    opens, closes = now - timedelta(hours=3), now + timedelta(hours=3)
    client.create(name, **FOLLOWER, hours=f"Mon-Sun {opens:%H:%M}-{closes:%H:%M}")
    go_long(client, name, time.time_ns() - days_ago * DAY - HOUR)
    decision = client.position(name).decision
    assert (decision.position, decision.control == Control.TRADING_HOURS) == (
        position,
        not position,
    )
    assert client.predict(name).decision == client.get(name).decision == decision
    assert {each.name: each.decision for each in client.list()}[name] == decision
    assert server.metric("ticktree_instrument_position", instrument=name) == position
    assert server.metric("ticktree_instrument_closed", instrument=name) == 0
    with client.live(name) as feed:
        assert (feed.position, feed.decision) == (position, decision)


def test_a_close_is_pushed_for_an_instrument_that_has_left_the_cache(server, client, name):
    now, heard = datetime.now(UTC), []
    close = (now + timedelta(hours=1)).replace(second=0, microsecond=0)
    hours = f"{now - timedelta(hours=2):%a %H:%M}-{close:%a %H:%M}"
    client.create(
        name, **FOLLOWER, hours=hours, flat_before_close=close - now - timedelta(seconds=5)
    )
    go_long(client, name, time.time_ns() - HOUR)
    with client.live(name, on_correction=heard.append) as feed:
        assert feed.position == 1
        client.create(f"{name} takes its place", cost_bps=1)
        harness.eventually(lambda: heard)
    assert [(each.told, each.decision.control) for each in heard] == [(1, Control.TRADING_HOURS)]
    assert client.position(name).decision == heard[0].decision
