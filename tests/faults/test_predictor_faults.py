"""Predictors are killed, restarted and raced against each other."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import ticktree
from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.formats import snapshots
from predictor_service.store.redis import scripts
from tests.faults.markets import SETTINGS, market, replayed, send
from tests.faults.predictors import PredictorProcess
from tests.faults.proxy import Proxy
from tests.faults.traffic import COMPARED, Feed, Load, Traffic, table_of
from tests.harness import eventually
from ticktree.errors import NotFound
from ticktree.ticks import Ticks

REVISION = 1 + COMPARED.index("revisions")


def client_of(replicas):
    return ticktree.Predictor(",".join(each.address for each in replicas), timeout=60)


@pytest.fixture(params=["redis", "sqlite"])
def store(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return f"sqlite://{tmp_path / 'store.db'}"


def test_sigkill_at_random_moments_loses_and_doubles_nothing(up, store, tally, soak):
    chance = random.Random(1)
    replicas = [up(PredictorProcess(store)) for _ in range(2)]
    on_redis = store.startswith("redis")
    with Traffic([up(client_of(replicas))], tally) as traffic:
        for _ in range((200 if on_redis else 50) if soak else 5):
            traffic.flows(1)
            time.sleep(chance.uniform(0, 0.25))
            chance.choice(replicas).restart()
            tally.fault(f"SIGKILL of a predictor on {'Redis' if on_redis else 'SQLite'}")
        traffic.flows()
    traffic.verify(*(up(each.client()) for each in replicas))


def test_sigkill_in_mid_snapshot_loses_and_doubles_nothing(up, redis, tally, soak):
    proxy = up(Proxy(redis.port))
    predictor = up(PredictorProcess(proxy.url))
    moments = [
        (scripts.STAGE_CHECKPOINT, True),
        (scripts.CHECKPOINT, False),
        (scripts.CHECKPOINT, True),
    ]
    with Traffic([up(predictor.client())], tally) as traffic:
        for script, delivered in moments * (10 if soak else 1):
            assert proxy.cut(script, delivered=delivered, then=predictor.kill).wait(120)
            predictor.start()
            tally.fault("SIGKILL of a predictor in mid-snapshot")
        traffic.flows()
    traffic.verify(up(up(PredictorProcess(redis.url)).client()))


class _Persistent(Feed):
    def step(self):
        with suppress(NotFound):
            super().step()


def test_three_replicas_agree_through_changes_a_swap_and_a_new_life(up, store, tally, soak):
    """Each decision names its revision, which tells where among the ticks each change fell."""
    clients = [up(up(PredictorProcess(store)).client()) for _ in range(3)]
    first, second, third = clients
    ticks = market(500_000)
    model = snapshots.encode(trained_before(ticks))

    def swapped(live):
        new = snapshots.decode(model)
        new.change(live.settings.with_model_of(new.settings), new.halted, live.timetable)
        new.take_over(live.state["feed"], live.revision + 1, live.halted)
        return new

    def changed(halted, **options):
        def change(live):
            live.change(live.settings.with_options(**options), halted)
            return live

        return change

    steps = [
        (lambda: first.halt("x"), changed(True)),
        (lambda: second.import_("x", model, replace=True), swapped),
        (lambda: third.resume("x"), changed(False)),
        (lambda: first.update("x", size=3), changed(False, size=3)),
        (lambda: third.import_("x", model, replace=True), swapped),
        (lambda: second.update("x", size=2), changed(False, size=2)),
    ] * (20 if soak else 1)

    first.create("x", SETTINGS["mixture"])
    first.update("x", size=2)  # So that only the second life has revision 1.
    feeds = [_Persistent("x", ticks, clients, seed) for seed in range(2)]
    with Load(feeds) as load:
        for act, _ in steps:
            load.flows()
            act()
            tally.fault("change or swap of a model under load")
        load.flows()
        second.delete("x")
        third.create("x", SETTINGS["lz78"])
        tally.fault("delete and re-create under load")
        load.flows(30)

    told = np.concatenate([table for feed in feeds for table in feed.tables])
    told = told[np.argsort(told[:, 0], kind="stable")]

    def follow(instrument):
        lines = told[told[:, REVISION] == instrument.revision]
        rows = lines[:, 0].astype(int)
        records = instrument.observe(Ticks.of(ticks.times_ns[rows], ticks.prices[rows]))
        np.testing.assert_array_equal(lines, table_of(decisions_of(records)))
        return len(rows)

    offline = changed(False, size=2)(Instrument(SETTINGS["mixture"]))
    for _, change in steps:
        assert follow(offline)
        offline = change(offline)
    assert follow(offline)
    first_life = told[told[:, REVISION] > 1, 0]
    np.testing.assert_array_equal(first_life, np.arange(len(first_life)))

    offline = Instrument(SETTINGS["lz78"])
    tally.ticks(follow(offline), first.get("x").ticks)
    for client in clients:
        assert client.export("x") == snapshots.encode(offline)


def trained_before(ticks):
    history = market(3000, seed=9)
    span = history.times_ns[-1] - ticks.times_ns[0] + 10**9
    return replayed(SETTINGS["lz78"], history._replace(times_ns=history.times_ns - span))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_history_load_goes_on_when_its_predictor_ends(up, redis, tally, end):
    proxy = up(Proxy(redis.port))
    predictor = up(PredictorProcess(proxy.url))
    client, ticks = up(predictor.client()), market(400_000)
    client.create("x", SETTINGS["mixture"])
    signal = predictor.popen.terminate if end == "stop" else predictor.kill
    reached = proxy.cut(ticks.times_ns[100_000].tobytes(), delivered=True, then=signal)
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(send, client, "x", ticks)
        assert reached.wait(120)
        eventually(lambda: not predictor.running)
        predictor.start()
        observed = loading.result()
    tally.fault("predictor ended during a history load")
    tally.ticks(len(ticks.prices), client.get("x").ticks)
    offline = replayed(SETTINGS["mixture"], ticks)
    assert observed.resent
    assert observed.decision == offline.decision
    assert client.export("x") == snapshots.encode(offline)
