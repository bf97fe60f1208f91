"""What can go wrong around a live feed. Each test runs in both of its ways of working."""

import asyncio
import logging
import os
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

import grpc
import pytest

import ticktree
from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.formats import snapshots
from tests.faults.markets import SETTINGS, market
from tests.faults.predictors import PredictorProcess
from tests.faults.proxy import Proxy
from tests.faults.traffic import Load
from tests.harness import RedisServer, eventually
from tests.predictor_service.markets import MONDAY_NS, bars, rising
from ticktree.decisions import Control
from ticktree.durations import HOUR, MINUTE

FOLLOWER = {"model": "lz78", "style": "aggressive", "threshold_bps": 0.5, "max_nodes": 1}


@pytest.fixture(params=[True, False], ids=["embedded", "triggers"])
def embedded(request):
    return request.param


@pytest.fixture(scope="module")
def shared_redis():
    with RedisServer() as redis:
        yield redis


@pytest.fixture(scope="module")
def server(shared_redis):
    with PredictorProcess(shared_redis.url) as server:
        yield server


@pytest.fixture
def client(up, server):
    return up(server.client())


def long_instrument(client, start_ns=MONDAY_NS, **options):
    name = client.create(uuid.uuid4().hex, **FOLLOWER, **options).name
    history = bars(rising(5), start_ns)
    assert client.observe(name, history.times_ns, history.prices).decision.position == 1
    return name


@pytest.fixture
def name(client):
    return long_instrument(client)


@pytest.fixture
def rises():
    """Ticks that keep a `long_instrument` long."""
    return ((MONDAY_NS + HOUR + n * MINUTE, rising(5)[-1] + 0.02 * n) for n in count(1))


def proxy_to(server):
    return Proxy(int(server.address.rpartition(":")[2]))


def test_after_a_halt_has_returned_the_next_price_gets_no_position(client, name, rises, embedded):
    with client.live(name, embedded=embedded, on_correction=lambda _: None) as feed:
        for _ in range(40):
            assert feed.on_price(*next(rises)) == 1
            client.halt(name)
            assert (feed.position, feed.on_price(*next(rises))) == (0, 0)
            client.resume(name)
        eventually(lambda: (feed.status.mode == "embedded") == embedded)
        client.halt(name)
        assert feed.on_price(*next(rises)) == 0


def test_a_cancelled_on_price_leaves_its_position_to_a_correction(
    up, server, client, name, rises, embedded
):
    proxy = up(proxy_to(server))

    async def main():
        heard = asyncio.Queue()
        async with (
            ticktree.AsyncPredictor(f"127.0.0.1:{proxy.port}", timeout=60) as own,
            own.live(name, embedded=embedded, on_correction=heard.put) as feed,
        ):
            proxy.hold()
            eventually(lambda: not feed.status.confirmed)
            client.halt(name)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(feed.on_price(*next(rises)), 0.05)
            proxy.release()
            told, decision, _ = await asyncio.wait_for(heard.get(), 60)
            assert (told, decision.position, decision.control) == (1, 0, Control.HALT)

    asyncio.run(main())


@pytest.mark.parametrize("while_opening", [True, False])
def test_a_cancelled_live_leaves_no_stream_or_thread(server, name, embedded, while_opening):
    def feed_threads():
        return [each for each in threading.enumerate() if each.name.startswith("ticktree-live")]

    async def main():
        opened = asyncio.Event()

        async def trade():
            async with own.live(name, embedded=embedded):
                opened.set()
                await asyncio.Event().wait()

        async with ticktree.AsyncPredictor(server.address, timeout=60) as own:
            if while_opening:
                server.freeze()
            task = asyncio.create_task(trade())
            await (asyncio.to_thread(eventually, feed_threads) if while_opening else opened.wait())
            while not task.done():
                task.cancel()
                await asyncio.sleep(0)
            server.thaw()
            eventually(lambda: not feed_threads() and server.metric("ticktree_open_streams") == 0)

    asyncio.run(main())


def test_an_outage_ends_with_one_correction_to_the_present_position(up, server, client, embedded):
    name, proxy, heard = (
        client.create(uuid.uuid4().hex, SETTINGS["lz78"]).name,
        proxy_to(server),
        [],
    )
    ticks = market(2000)
    positions = decisions_of(Instrument(SETTINGS["lz78"]).observe(ticks)).positions
    last = next(row for row in range(1800, 2000) if positions[row] != positions[999])
    assert (positions[1000:last] != positions[999 : last - 1]).sum() > 20
    client.observe(name, ticks.times_ns[:1000], ticks.prices[:1000])
    own = up(ticktree.Predictor(f"127.0.0.1:{up(proxy).port}", timeout=60))
    with own.live(name, embedded=embedded, on_correction=heard.append, deadline=0) as feed:
        proxy.hold()
        eventually(lambda: not feed.status.confirmed)
        for row in range(1000, last + 1):
            with pytest.raises(ticktree.Unavailable):
                feed.on_price(ticks.times_ns[row], ticks.prices[row])
        proxy.release()
    assert [(each.told, each.decision.position) for each in heard] == [
        (positions[999], positions[last])
    ]
    assert heard[0].decision.time_ns == ticks.times_ns[last]


def test_a_feed_outlives_the_limit_of_streams(up, shared_redis, client, name, rises, embedded):
    server, heard = up(PredictorProcess(shared_redis.url, "--max-streams", "2")), []
    proxy, other = up(proxy_to(server)), up(server.client())
    own = up(ticktree.Predictor(f"127.0.0.1:{proxy.port}", timeout=60))

    def take_every_stream():
        proxy.hold()
        threading.Timer(0.3, crowd_in).start()

    def crowd_in():
        eventually(lambda: server.metric("ticktree_open_streams") == 0)
        crowd.extend(other.live(name, embedded=False) for _ in range(2))
        proxy.release()

    crowd = []
    with own.live(name, embedded=embedded, on_correction=heard.append) as feed:
        time_ns, price = next(rises)
        proxy.cut(time_ns.to_bytes(8, "little"), delivered=False, then=take_every_stream)
        feed.on_price(time_ns, price)
        eventually(
            lambda: server.metric("grpc_server_handled_total", grpc_code="ResourceExhausted")
        )
        client.halt(name)
        for each in crowd:
            each.close()
        assert eventually(lambda: heard)[0].decision.control == Control.HALT
    assert client.get(name).ticks == 5 + 1


@contextmanager
def resetting_proxy(address):
    """A gRPC proxy that ends every stream after two replies, with the status of nginx's reset."""

    class Relay(grpc.GenericRpcHandler):
        def service(self, details):
            def relay(requests, context):
                call = upstream.stream_stream(details.method)(requests)
                context.add_callback(call.cancel)
                with suppress(grpc.RpcError):
                    for number, reply in enumerate(call):
                        if number == 2 and "StreamDecisions" in details.method:
                            context.abort(grpc.StatusCode.INTERNAL, "Received RST_STREAM")
                        yield reply

            return grpc.stream_stream_rpc_method_handler(relay)

    proxy = grpc.server(ThreadPoolExecutor(8), [Relay()])
    port = proxy.add_insecure_port("127.0.0.1:0")
    with grpc.insecure_channel(address) as upstream:
        proxy.start()
        yield f"127.0.0.1:{port}"
        proxy.stop(0).wait()


def test_a_feed_outlives_streams_that_a_proxy_resets(up, server, client, name, rises, embedded):
    own, heard = up(ticktree.Predictor(up(resetting_proxy(server.address)), timeout=60)), []
    with own.live(name, embedded=embedded, on_correction=heard.append) as feed:
        for _ in range(10):
            assert feed.on_price(*next(rises)) == 1
            feed.flush()
        client.halt(name)
        assert eventually(lambda: heard)[0].decision.control == Control.HALT
    assert client.get(name).ticks == 5 + 10


def test_a_feed_outlives_an_exit_in_its_callback(client, name, embedded):
    heard = []

    def leave(correction):
        heard.append(correction.decision.position)
        sys.exit(1)

    with client.live(name, embedded=embedded, on_correction=leave):
        client.update(name, size=2)
        eventually(lambda: heard == [2])
        client.halt(name)
        eventually(lambda: heard == [2, 0])


def test_a_halt_overtakes_a_slow_callback_and_has_the_last_word(
    up, server, client, name, rises, embedded
):
    heard, orders, go_on, other = [], [], threading.Event(), up(server.client())

    def dawdle(correction):
        heard.append((correction.told, correction.decision.position))
        if correction.decision.position:
            go_on.wait(60)
        orders.append(correction.decision.position)

    with client.live(name, embedded=embedded, on_correction=dawdle) as feed:
        other.update(name, size=2)
        eventually(lambda: heard)
        other.update(name, size=3)
        eventually(lambda: feed.position == 3)
        other.halt(name)
        eventually(lambda: orders == [0])
        assert feed.on_price(*next(rises)) == 0
        go_on.set()
    assert heard == [(1, 2), (2, 0), (0, 0)]
    assert orders == [0, 2, 0]


def test_coroutine_callbacks_leave_the_present_position_last(server, name, embedded):
    async def main():
        heard, orders, go_on = asyncio.Queue(), asyncio.Queue(), asyncio.Event()

        async def dawdle(correction):
            heard.put_nowait(position := correction.decision.position)
            if position == 2:
                await go_on.wait()
            orders.put_nowait(position)

        async with (
            asyncio.timeout(60),
            ticktree.AsyncPredictor(server.address, timeout=60) as own,
            own.live(name, embedded=embedded, on_correction=dawdle) as feed,
        ):
            await own.update(name, size=2)
            assert await heard.get() == 2
            await own.update(name, size=3)
            await asyncio.to_thread(eventually, lambda: feed.position == 3)
            await own.halt(name)
            assert await orders.get() == 0
            go_on.set()
            assert [await orders.get(), await orders.get()] == [2, 0]

    asyncio.run(main())


def test_each_of_several_waiting_tasks_gets_a_position_no_older_than_its_tick(
    server, client, embedded
):
    name, ticks = client.create(uuid.uuid4().hex, **FOLLOWER).name, bars(rising(9))
    client.observe(name, ticks.times_ns[:1], ticks.prices[:1])

    async def main():
        async with (
            ticktree.AsyncPredictor(server.address, timeout=60) as own,
            own.live(name, embedded=embedded) as feed,
        ):
            assert feed.position == 0
            with server.frozen():
                eventually(lambda: not feed.status.confirmed)
                tasks = []
                for row in range(1, 9):
                    # Each ends its batch, as the next has other columns.
                    quote = {"bid": 1.0, "ask": -1.0} if row % 2 and row > 5 else {}
                    tick = feed.on_price(ticks.times_ns[row], ticks.prices[row], **quote)
                    tasks.append(asyncio.create_task(tick))
                await asyncio.sleep(0)
            assert (await asyncio.gather(*tasks))[3:] == [1] * 5

    asyncio.run(main())


def test_the_fetching_of_models_outlives_an_unforeseen_error(client, name, monkeypatch, caplog):
    def fail_once(*_):
        monkeypatch.undo()
        raise MemoryError

    with client.live(name, on_correction=lambda _: None) as feed:
        monkeypatch.setattr("ticktree.client.live_session.fetch_copy", fail_once)
        client.update(name, size=2)
        eventually(lambda: "begins again" in caplog.text and feed.status.mode == "embedded")


def test_a_feed_that_may_fetch_no_more_gives_up_every_replica(client, name, rises, monkeypatch):
    def refuse(*_):
        raise ticktree.PermissionDenied("No embed role.")

    other = long_instrument(client)
    with client.live_many([name, other], on_correction=lambda _: None) as feed:
        monkeypatch.setattr("ticktree.client.live_session.fetch_copy", refuse)
        client.update(other, size=2)
        eventually(lambda: feed.status.why == "No embed role.")
        # Its sender no longer looks for ticks that a replica has answered.
        assert not any(each.copy for each in feed._instruments.values())
        assert feed.on_price(name, *next(rises)) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_and_the_parent_goes_on(client, name, rises, embedded):
    with client.live(name, embedded=embedded) as feed:
        if not (child := os.fork()):
            refusals = 0
            try:
                uses = (
                    partial(feed.on_price, *next(rises)),
                    feed.flush,
                    partial(client.live, name),
                )
                for use in uses:
                    try:
                        use()
                    except ticktree.InvalidInput as error:
                        refusals += "fork" in str(error)
                refusals += feed.peek(*next(rises)) is None
                feed.close()
            finally:
                os._exit(refusals)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
        assert feed.on_price(*next(rises)) == 1
    assert client.get(name).ticks == 5 + 1


@pytest.mark.parametrize("frozen", ["predictor", "Redis"])
def test_a_feed_with_no_confirmation_goes_flat_says_why_once_and_comes_back(
    up, server, shared_redis, client, name, rises, embedded, frozen, caplog
):
    own, heard = up(server.client(timeout=3)), []
    with own.live(name, embedded=embedded, on_correction=heard.append) as feed:
        with (server if frozen == "predictor" else shared_redis).frozen():
            assert feed.on_price(*next(rises)) == 1
            told, decision, _ = eventually(lambda: heard)[0]
            assert (told, decision.position, decision.control) == (1, 0, Control.NO_CONTACT)
            assert [feed.on_price(*next(rises)) for _ in range(3)] == [0, 0, 0]
            assert feed.status.seconds_behind > 2
            assert (feed.status.confirmed, feed.status.unacknowledged) == (False, 4)
            eventually(lambda: "behind" in caplog.text)
        eventually(lambda: len(heard) == 2 and feed.status.confirmed)
        assert feed.position == feed.on_price(*next(rises)) == 1
    warnings = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert [sum(words in each for each in warnings) for words in ("gone flat", "behind")] == [1, 1]
    assert client.get(name).ticks == 5 + 5


def test_a_feed_goes_flat_when_the_store_can_be_read_but_takes_no_tick(
    up, server, shared_redis, name, rises, embedded
):
    own, heard = up(server.client(timeout=2)), []
    with own.live(name, embedded=embedded, on_correction=heard.append) as feed:
        shared_redis.client().config_set("maxmemory", 1)
        try:
            feed.on_price(*next(rises))
            assert eventually(lambda: heard)[0].decision.control == Control.NO_CONTACT
        finally:
            shared_redis.client().config_set("maxmemory", 0)
        eventually(lambda: feed.position == 1)


def test_a_feed_goes_flat_through_a_close_by_its_own_clock(server, client, embedded):
    with client.live(long_instrument(client), embedded=embedded):
        pass  # The engine is loaded before the clock runs.
    now, heard = datetime.now(UTC), []
    close = (now + timedelta(hours=1)).replace(second=0, microsecond=0)
    name = long_instrument(
        client,
        time.time_ns() - HOUR,
        hours=f"{now - timedelta(hours=2):%a %H:%M}-{close:%a %H:%M}",
        hours_zone="UTC",
        flat_before_close=close - now - timedelta(seconds=3),
    )
    with client.live(name, embedded=embedded, on_correction=heard.append) as feed:
        assert feed.position == 1
        with server.frozen():
            told, decision, _ = eventually(lambda: heard)[0]
        assert (told, decision.position, decision.control) == (1, 0, Control.TRADING_HOURS)
        # A tick from before the close that comes after it opens nothing.
        assert feed.on_price(time.time_ns() - MINUTE, rising(6)[-1]) == 0
    assert len(heard) == 1


class _Trader:
    """Gives each instrument of a feed its next few ticks at every step."""

    def __init__(self, feed, markets):
        self._feed, self._markets = feed, markets
        self.positions, self.calls, self.rows = {name: [] for name in markets}, 0, 0

    def step(self):
        for row in range(self.rows, end := self.rows + 1 + self.calls % 4):
            for name, ticks in self._markets.items():
                position = self._feed.on_price(name, ticks.times_ns[row], ticks.prices[row])
                self.positions[name].append(position)
        self.calls, self.rows = self.calls + 1, end


@pytest.mark.parametrize(
    "fault", ["SIGTERM of a predictor", "SIGKILL of a predictor", "SIGKILL of Redis"]
)
def test_a_feed_sees_no_error_through_restarts(up, redis, tally, soak, fault, embedded):
    replicas, corrections = [up(PredictorProcess(redis.url)) for _ in range(2)], []
    client = up(ticktree.Predictor(",".join(each.address for each in replicas), timeout=60))
    markets = {name: market(200_000, seed) for seed, name in enumerate(SETTINGS)}
    for name, settings in SETTINGS.items():
        client.create(name, settings)
    with client.live_many(markets, embedded=embedded, on_correction=corrections.append) as feed:
        trader = _Trader(feed, markets)
        with Load([trader]) as load:
            for replica in replicas * (15 if soak else 1):
                load.flows(10)
                if "SIGTERM" in fault:
                    assert replica.stop() == 0
                (redis if "Redis" in fault else replica).restart()
                tally.fault(f"{fault} under a live feed, {'embedded' if embedded else 'triggers'}")
                feed.flush()
            load.flows(10)
    assert not corrections
    for name, settings in SETTINGS.items():
        offline = Instrument(settings)
        expected = decisions_of(offline.observe(markets[name].rows(0, trader.rows))).positions
        tally.ticks(trader.rows, client.get(name).ticks)
        assert trader.positions[name] == expected.tolist()
        assert client.export(name) == snapshots.encode(offline)
