"""A feed's mistakes must not spoil a model, or pass unseen."""

import time

import pytest

from predictor_service.formats import snapshots
from tests.faults.markets import SETTINGS, START_NS, market, replayed, send
from tests.faults.predictors import PredictorProcess
from ticktree.errors import InvalidInput

LZ78, TICKS = SETTINGS["lz78"], market(100)


def test_a_time_in_the_future_or_in_the_wrong_unit_is_refused_with_its_whole_batch(up, redis):
    client = up(up(PredictorProcess(redis.url)).client())
    client.create("x", LZ78)
    for time_ns, cause in [
        (time.time_ns() + 3600 * 10**9, "in the future"),
        (START_NS // 10**9, "in seconds"),
        (START_NS // 10**6 + 1, "in milliseconds"),
        (START_NS // 10**3 + 1, "in microseconds"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            client.observe("x", [START_NS, time_ns], [1.0, 2.0])
    assert send(client, "x", TICKS).accepted == 100
    assert client.export("x") == snapshots.encode(replayed(LZ78, TICKS))


def test_old_ticks_and_a_quiet_instrument_show_in_replies_and_metrics(up, redis):
    predictor = up(PredictorProcess(redis.url))
    client, name = up(predictor.client()), 'a"b\\n{c="d"}'
    client.create(name, LZ78, max_gap="1m")
    send(client, name, TICKS)
    assert send(client, name, TICKS.rows(0, 60)).skipped_older == 60
    assert client.position(name).stale
    assert not client.position(name, time_ns=int(TICKS.times_ns[-1])).stale

    def metric(suffix, **labels):
        return predictor.metric(f"ticktree_instrument_{suffix}", instrument=name, **labels)

    assert metric("skipped_ticks_total", cause="older") == 60
    assert metric("last_tick_timestamp_seconds") == TICKS.times_ns[-1] / 1e9
    assert metric("max_gap_seconds") == 60
