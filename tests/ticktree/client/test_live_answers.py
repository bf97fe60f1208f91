"""Whichever way a feed works, its answers are the server's."""

import math
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import ticktree
from predictor_service.core.instrument import Instrument
from predictor_service.core.models.registry import MODELS
from predictor_service.formats import snapshots
from tests import harness
from tests.faults.proxy import Proxy
from tests.predictor_service import markets
from tests.predictor_service.markets import MONDAY_NS, awkward_ticks
from ticktree.durations import SECOND
from ticktree.ticks import COLUMNS, Ticks

both_ways = pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "triggers"])
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def client(predictor_address):
    with ticktree.Predictor(predictor_address, timeout=60) as client:
        yield client


def keywords(tick):
    """A tick's optional values, as `on_price` takes them."""
    return {
        COLUMNS[name].singular: column[0]
        for name, column in zip(Ticks._fields[3:], tick[3:], strict=True)
        if column is not None and not math.isnan(column[0])
    }


def numbered(ticks):
    return Ticks.of(**ticks._replace(sequences=None)._asdict())


@both_ways
@hypothesis_settings(max_examples=10)
@given(markets.settings(), seeds, st.booleans())
def test_every_answer_is_the_servers(client, embedded, settings, seed, patient):
    name, ticks, offline = uuid.uuid4().hex, awkward_ticks(seed, 1700), Instrument(settings)
    client.create(name, settings)
    client.observe(name, **ticks.rows(0, 1400)._asdict())
    offline.observe(ticks.rows(0, 1400))
    corrections, peeks, numbers = [], 0, {}
    with client.live(name, on_correction=corrections.append, embedded=embedded) as feed:
        for row in range(1400, 1700):
            tick = ticks.rows(row, row + 1)
            if row % 7 == 0:  # A trade between quotes.
                tick = Ticks(tick.times_ns, tick.prices)
            time_ns, price, values = int(tick.times_ns[0]), tick.prices[0], keywords(tick)
            numbers[time_ns] = numbers.get(time_ns, -1) + 1
            offline.observe(tick._replace(sequences=np.array([numbers[time_ns]])))
            peeked = None if values else feed.peek(time_ns, price)
            position = feed.on_price(time_ns, price, **values)
            assert position == offline.decision.position
            assert peeked in (None, position)
            peeks += peeked is not None
            assert feed.decision == offline.decision
            if patient:
                feed.flush()
        feed.flush()
        assert feed.status.mode == ("embedded" if embedded else "triggers")
    assert corrections == []
    assert peeks > 20 or not patient or settings.model == "book"
    assert client.export(name) == snapshots.encode(offline)


EVENTS = ("second feed", "same tick first", "swap", "halt", "resize", "reconnect")


@both_ways
@hypothesis_settings(max_examples=6)
@given(markets.settings(), seeds, st.permutations(EVENTS))
def test_a_feed_returns_to_the_servers_answers_whatever_else_the_log_holds(
    client, predictor_address, no_pause, embedded, settings, seed, events
):
    name, ticks = uuid.uuid4().hex, numbered(awkward_ticks(seed, 1900))
    ticks = ticks.take(np.flatnonzero(np.diff(np.maximum.accumulate(ticks.times_ns)) > 0) + 1)
    ticks, start = ticks._replace(sequences=None), len(ticks.prices) - 30 * len(EVENTS)
    client.create(name, settings)
    client.observe(name, **ticks.rows(0, start)._asdict())
    older_model, rows = client.export(name), iter(range(start, len(ticks.prices)))

    def send(tick):
        return feed.on_price(tick.times_ns[0], tick.prices[0], **keywords(tick))

    def some(count):
        return [ticks.rows(row, row + 1) for _, row in zip(range(count), rows, strict=False)]

    with (
        Proxy(int(predictor_address.rpartition(":")[2])) as proxy,
        ticktree.Predictor(f"127.0.0.1:{proxy.port}", timeout=60) as own,
        own.live(name, embedded=embedded, on_correction=lambda _: None) as feed,
    ):
        for event in events:
            before, others, after = some(5), some(1), some(8)
            for tick in before:  # These are still on their way when the event comes.
                send(tick)
            if event in ("second feed", "same tick first"):
                feed.flush()
                client.observe(name, others[0].times_ns, others[0].prices * 1.001)
                after = others + after if event == "same tick first" else after
            elif event == "swap":
                client.halt(name)  # A model that is warming up may not end a position.
                client.import_(name, older_model, replace=True)
                client.resume(name)
            elif event == "halt":
                client.halt(name)
            elif event == "resize":
                client.update(name, size=7)
            else:
                proxy.cut(after[0].times_ns.tobytes(), delivered=bool(seed % 2))
            for tick in after:
                send(tick)
            feed.flush()
            if embedded:
                harness.eventually(lambda: feed.status.mode == "embedded")
            stored = snapshots.decode(client.export(name))
            for tick in some(15):
                stored.observe(tick)
                assert send(tick) == stored.decision.position
                assert feed.decision == stored.decision
            feed.flush()
            assert client.export(name) == snapshots.encode(stored)


@pytest.fixture(scope="module")
def no_pause():
    """A model may be fetched again at once, so that the examples need not wait."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ticktree.client.live_session._REFETCH_SECONDS", 0)
        yield


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("style", ["aggressive", "defensive", "cost-aware"])
def test_a_replica_stays_in_step_through_a_burst_of_every_model_and_style(client, model, style):
    settings = ticktree.Settings.from_options(
        model=model, style=style, threshold_bps=0 if model == "book" else 0.5, cost_bps=0.01
    )
    name, offline = client.create(uuid.uuid4().hex, settings).name, Instrument(settings)
    mids = 100 + 0.02 * np.cumsum(np.resize([1, 1, 1, 1, 0, -1, -1, -1, -1], 3000))
    times = MONDAY_NS + SECOND * (np.arange(len(mids)) // 3)
    ticks = Ticks.of(times, mids, bids=mids - 0.001, asks=mids + 0.001)
    with client.live(name) as feed:
        copy, decisions = feed._instrument.copy, []
        for row in range(len(mids)):
            feed.on_price(times[row], mids[row], **keywords(ticks.rows(row, row + 1)))
            decisions.append(feed.decision)
        feed.flush()
        assert feed._instrument.copy is copy
    assert decisions == offline.observe(ticks)["decision"].tolist()
    assert client.export(name) == snapshots.encode(offline)
