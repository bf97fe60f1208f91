import asyncio
import logging
import math
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest

import ticktree
from tests import harness
from tests.predictor_service.markets import MONDAY_NS, bars, rising
from ticktree.decisions import Control
from ticktree.durations import HOUR, MINUTE, SECOND
from ticktree.ticks import Ticks

NEXT_NS = MONDAY_NS + HOUR


@pytest.fixture(scope="module")
def server():
    with harness.predictor() as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with ticktree.Predictor(server.address, timeout=60) as client:
        yield client


@pytest.fixture
def name(client):
    """An instrument that is long at 100.59 after three ticks."""
    name = uuid.uuid4().hex
    client.create(name, model="lz78", style="aggressive", threshold_bps=0.5, bar="1m", max_nodes=1)
    ticks = bars([100.57, 100.58, 100.59], NEXT_NS - 3 * MINUTE)
    client.observe(name, ticks.times_ns, ticks.prices)
    return name


@pytest.fixture(params=["embedded", "triggers"])
def mode(request):
    return request.param


@pytest.fixture
def live(client, mode):
    return partial(client.live, embedded=mode == "embedded")


def is_ready(feed):
    return feed.peek(NEXT_NS, 100.60) is not None


def test_a_trigger_answers_while_the_server_cannot_and_then_nothing_is_guessed(
    server, client, name
):
    with client.live(name, embedded=False, deadline=0.2, max_unacknowledged=3) as feed:
        assert feed.status[:2] == ("triggers", "It was opened with embedded=False.")
        with server.frozen():
            assert feed.on_price(NEXT_NS - 30 * SECOND, 1.0) == 1  # The same bar.
            assert [feed.peek(NEXT_NS, price) for price in (100.60, math.nan)] == [1, None]
            assert feed.on_price(NEXT_NS, 100.60) == 1
            assert feed.peek(NEXT_NS + MINUTE, 100.61) is None
            for minute in (1, 2):
                with pytest.raises(ticktree.Unavailable):
                    feed.on_price(NEXT_NS + minute * MINUTE, 100.61)
            with pytest.raises(ticktree.LimitExceeded):
                feed.on_price(NEXT_NS + 3 * MINUTE, 100.62)
    assert client.get(name).ticks == 3 + 3


def test_a_replica_answers_a_burst_while_the_server_cannot_until_there_is_no_room(
    server, client, name
):
    with client.live(name, deadline=0.1, max_unacknowledged=50) as feed:
        assert feed.status[:3] == ("embedded", "", True)
        with server.frozen():
            for minute in range(50):
                time_ns, price = NEXT_NS + minute * MINUTE, 100.60 + minute / 100
                assert feed.peek(time_ns, price) == feed.on_price(time_ns, price) == 1
                assert feed.decision.time_ns == time_ns
            with pytest.raises(ticktree.LimitExceeded):
                feed.on_price(NEXT_NS + HOUR, 101.2)
            assert feed.status.unacknowledged == 50
    assert client.get(name).ticks == 3 + 50


def test_trust_lapses_when_contact_is_lost_but_not_when_the_feed_is_idle(server, live, name):
    with live(name, deadline=0.1) as feed:
        time.sleep(1.2)
        harness.eventually(lambda: is_ready(feed))
        with server.frozen():
            harness.eventually(lambda: not feed.status.confirmed)
            assert not is_ready(feed)
            with pytest.raises(ticktree.Unavailable):
                feed.on_price(NEXT_NS, 100.60)


def test_unacknowledged_ticks_are_sent_again_after_a_restart(server, client, live, name):
    with live(name) as feed:
        server.freeze()
        assert feed.on_price(NEXT_NS, 100.60) == 1
        server.restart()
        assert feed.on_price(NEXT_NS + MINUTE, 100.61) == 1
    assert client.get(name).ticks == 3 + 2


def test_the_decision_is_this_ticks_and_tells_of_a_bad_print(client, live, caplog):
    name = client.create(uuid.uuid4().hex, style="aggressive", threshold_bps=0.5).name
    history = bars(rising(1200))
    client.observe(name, history.times_ns, history.prices)
    time_ns, price = history.times_ns[-1], history.prices[-1]
    with live(name) as feed:
        for minute, move in enumerate([0.01, 50, 0.02], 1):
            position = feed.on_price(time_ns + minute * MINUTE, price + move)
            decision = feed.decision
            assert (decision.time_ns, decision.position) == (time_ns + minute * MINUTE, position)
            assert decision.flagged == (move == 50)
    assert decision == client.get(name).decision
    assert "had a bad print" in caplog.text


@pytest.mark.parametrize("halted", [False, True])
def test_the_decision_is_this_ticks_with_no_word_from_the_server(
    server, client, mode, name, halted
):
    if halted:
        client.halt(name)

    async def main():
        async with (
            ticktree.AsyncPredictor(server.address, timeout=60) as own,
            own.live(name, embedded=mode == "embedded") as feed,
        ):
            with server.frozen():
                await feed.on_price(NEXT_NS, 100.50)
                return feed.decision

    decision = asyncio.run(main())
    assert (decision.time_ns, decision) == (NEXT_NS, client.get(name).decision)


def test_a_handler_of_the_log_may_look_at_the_feed(client, live, monkeypatch):
    name, seen = client.create(uuid.uuid4().hex, style="aggressive", threshold_bps=0.5).name, []
    history = bars(rising(1200))
    client.observe(name, history.times_ns, history.prices)
    with live(name) as feed:
        handler = logging.Handler(logging.WARNING)
        handler.emit = lambda _: seen.append(feed.decision.flagged)
        monkeypatch.setattr(logging.getLogger("ticktree"), "handlers", [handler])
        feed.on_price(history.times_ns[-1] + MINUTE, 500.0)
        assert harness.eventually(lambda: seen) == [True]


def test_a_client_that_is_closed_first_stores_its_feeds_ticks(server, client, mode, name):
    with ticktree.Predictor(server.address, timeout=60) as own:
        feed = own.live(name, embedded=mode == "embedded")
        feed.on_price(NEXT_NS, 100.60)
    assert client.get(name).ticks == 3 + 1
    with pytest.raises(ticktree.InvalidInput, match="client is closed"):
        feed.on_price(NEXT_NS + MINUTE, 100.61)


def test_a_bad_tick_in_a_backlog_does_not_take_the_others_with_it(server, client, name):
    with client.live(name, embedded=False, deadline=0) as feed:
        with server.frozen():
            for minute in range(20):
                with suppress(ticktree.Unavailable):
                    feed.on_price(NEXT_NS + minute * MINUTE, math.nan if minute == 11 else 100.6)
        with pytest.raises(ticktree.InvalidInput, match="is nan"):
            feed.flush()
    assert client.get(name).ticks == 3 + 19


def test_a_change_of_settings_replaces_the_trigger(client, live, name):
    heard = []
    with live(name, on_correction=heard.append) as feed:
        client.update(name, size=5)
        (correction,) = harness.eventually(lambda: heard)
        assert (correction.told, correction.decision.position, feed.position) == (1, 5, 5)
        assert feed.on_price(NEXT_NS, 100.60) == 5


def test_the_caller_is_told_when_the_server_decided_otherwise(client, live, name, caplog):
    with live(name) as feed:
        # Another feed gets in first, with a run of falls.
        falls = bars(rising(5)[::-1], NEXT_NS)
        client.observe(name, falls.times_ns, falls.prices)
        assert feed.on_price(NEXT_NS, 100.60) == 1
        harness.eventually(lambda: "is now -1, not 1" in caplog.text)
        assert feed.position == -1


@pytest.mark.parametrize(
    ("time_ns", "price"), [(NEXT_NS, math.nan), (NEXT_NS, 0.0), (4 * 10**18, 100.0)]
)
def test_a_bad_tick_raises_and_the_feed_goes_on(client, live, name, time_ns, price):
    with live(name) as feed:
        with pytest.raises(ticktree.InvalidInput, match="row 0"):
            feed.on_price(time_ns, price)
        assert feed.on_price(NEXT_NS, 100.60) == 1
    assert client.get(name).ticks == 3 + 1


def test_a_future_time_is_never_answered(client, live):
    name = client.create(uuid.uuid4().hex, style="aggressive", threshold_bps=1).name
    client.observe_many({name: Ticks.of(MONDAY_NS, 1.0)})
    with live(name) as feed, pytest.raises(ticktree.InvalidInput, match="in the future"):
        feed.on_price(time.time_ns() + HOUR, 2.0)


def test_a_feed_whose_ticks_are_all_too_old_is_not_answered_for_long(client, live, name):
    with live(name) as feed:
        for minute in range(9):
            feed.on_price(MONDAY_NS + minute * MINUTE, 90.0)
        with pytest.raises(ticktree.InvalidInput, match="older than the last"):
            feed.on_price(MONDAY_NS + 9 * MINUTE, 90.0)
        assert feed.on_price(NEXT_NS, 100.60) == 1


def test_a_close_with_no_tick_is_pushed_and_a_resume_after_it_stays_flat(client, live):
    now = datetime.now(UTC)
    close = (now + timedelta(hours=1)).replace(second=0, microsecond=0)
    name = client.create(
        uuid.uuid4().hex,
        style="aggressive",
        threshold_bps=0.5,
        hours=f"{now - timedelta(hours=2):%a %H:%M}-{close:%a %H:%M}",
        hours_zone="UTC",
        flat_before_close=close - now - timedelta(seconds=4),
    ).name
    history, heard = bars(rising(50), time.time_ns() - HOUR), []
    assert client.observe(name, history.times_ns, history.prices).decision.position == 1
    with live(name, on_correction=heard.append) as feed:
        harness.eventually(lambda: feed.position == 0)
        assert feed.decision.control == Control.TRADING_HOURS
        client.halt(name)
        assert client.resume(name).decision.position == 0
        harness.eventually(lambda: feed.decision.revision == 3)
        assert all(correction.decision.position == 0 for correction in heard)


def test_an_unknown_or_deleted_instrument_ends_the_feed(client, live, name):
    with pytest.raises(ticktree.NotFound):
        live("unknown")
    feed = live(name)
    client.delete(name)
    harness.eventually(lambda: feed.position == 0)
    with pytest.raises(ticktree.NotFound):
        feed.on_price(NEXT_NS, 100.60)
    with pytest.raises(ticktree.NotFound):
        feed.close()


@pytest.mark.parametrize(
    ("mark", "rebased"),
    [(True, True), ("true", True), (1, True), ("false", False), (math.nan, False), (None, False)],
)
def test_a_rebase_mark_reads_as_in_a_file(client, live, name, mark, rebased):
    with live(name) as feed:
        feed.on_price(NEXT_NS, 100.60, rebase=mark)
        feed.flush()
        assert (feed.decision.control == Control.REBASE) == rebased


def test_a_value_that_no_column_can_hold_is_refused_and_the_feed_goes_on(client, live, name):
    with live(name) as feed:
        with pytest.raises(ticktree.InvalidInput, match="must be true or false"):
            feed.on_price(NEXT_NS, 100.60, rebase="maybe")
        with pytest.raises(ticktree.InvalidInput, match="held_position must be a number"):
            feed.on_price(NEXT_NS, 100.60, held_position="long")
        with pytest.raises(TypeError, match="but not 'bids'"):
            feed.on_price(NEXT_NS, 100.60, bids=1, asks=2)
        assert feed.on_price(NEXT_NS, 100.60) == 1
    assert client.get(name).ticks == 4


def test_a_feed_judges_a_quoted_tick_by_its_mid_as_the_server_does(client, live):
    name = client.create(uuid.uuid4().hex, style="aggressive", threshold_bps=0.5).name
    mids = 100 + 0.02 * np.cumsum(np.resize([1, 1, 1, 1, -1, -1, -1, -1], 240))
    trades = mids + np.random.default_rng(0).choice([-0.05, 0.05], len(mids))
    times, corrections, positions = MONDAY_NS + SECOND * np.arange(len(mids)), [], set()
    with live(name, on_correction=corrections.append) as feed:
        for time_ns, trade, mid in zip(times, trades, mids, strict=True):
            positions.add(position := feed.on_price(time_ns, trade, bid=mid - 0.05, ask=mid + 0.05))
            feed.flush()
            assert (feed.decision.position, feed.decision.price) == (position, pytest.approx(mid))
    assert not corrections
    assert {1, -1} <= positions
