import json
import math
import time
import uuid
from contextlib import contextmanager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import ticktree
from predictor_service.core.instrument import Instrument, decision_of, decisions_of
from predictor_service.formats import snapshots
from tests.predictor_service import markets
from tests.predictor_service.markets import MONDAY_NS, awkward_ticks, bars, rising
from ticktree.decisions import Control
from ticktree.durations import HOUR, MINUTE
from ticktree.ticks import Ticks
from ticktree.v1 import instrument_pb2
from ticktree.v1 import predictor_pb2 as pb

CASES = json.loads((Path(__file__).parents[1] / "cases/lz78.json").read_text())
FOLLOWER = {"style": "aggressive", "threshold_price": 0.005}


def send(client, name, ticks, **options):
    return client.observe(name, **ticks._asdict(), **options)


@contextmanager
def fails(code, text):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code
    assert text in caught.value.details()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["about"])
def test_worked_cases(client, name, case):
    threshold = {f"threshold_{case['unit']}": case["threshold"]}
    client.create(name, model="lz78", style=case["style"], epsilon=case.get("epsilon"), **threshold)
    got = send(client, name, bars(case["prices"]), all_decisions=True).decisions
    expected, info = case["expected"], client.get(name)
    for field in ("p_down", "p_flat", "p_up"):
        wanted = [decision[field] for decision in expected["decisions"]]
        assert getattr(got, field).tolist() == pytest.approx(wanted, rel=1e-14)
    assert got.positions.tolist() == [decision["position"] for decision in expected["decisions"]]
    for field in ("nodes", "compression_ratio", "internal_node_ratio"):
        assert getattr(info, field) == pytest.approx(expected[field], rel=1e-12)


@hypothesis_settings(max_examples=25)
@given(markets.settings(), st.integers(0, 2**32), st.lists(st.integers(0, 3000), max_size=6))
def test_the_service_agrees_with_the_engine_tick_for_tick(client, settings, seed, cuts):
    name, ticks, offline = uuid.uuid4().hex, awkward_ticks(seed), Instrument(settings)
    assert client.create(name, settings).settings == settings

    def by_the_clock():
        return decision_of(offline.answer(time.time_ns())["decision"][0])

    edges = [0, *sorted(cuts), 3000]
    for start, stop in pairwise(edges):
        got = send(client, name, ticks.rows(start, stop), all_decisions=True)
        expected = decisions_of(offline.observe(ticks.rows(start, stop)))
        np.testing.assert_equal(vars(got.decisions), vars(expected))
        assert got.decision == (offline.decision if start < stop else by_the_clock())
        assert got.accepted + got.skipped == stop - start
    assert client.export(name) == snapshots.encode(offline)
    info = client.get(name)
    expected = asdict(offline.describe(name, info.generation))
    assert asdict(info) == expected | {"decision": by_the_clock()}
    client.delete(name)


def test_the_defaults_are_the_mixture_and_cost_aware_which_needs_a_cost(stub, client, name):
    with fails(StatusCode.INVALID_ARGUMENT, "needs the instrument's cost"):
        stub.CreateInstrument(pb.CreateInstrumentRequest(name=name))
    stub.CreateInstrument(
        pb.CreateInstrumentRequest(name=name, settings={"costs": {"cost_bps": 0}})
    )
    settings = client.get(name).settings
    assert (settings.model, settings.style, settings.costs.cost_bps) == ("mixture", "cost-aware", 0)


def test_create_is_idempotent_for_the_same_settings_only(client, name):
    first = client.create(name, **FOLLOWER)
    send(client, name, bars(rising(5)))
    again = client.create(name, **FOLLOWER)
    assert (again.generation, again.ticks) == (first.generation, 5)
    with pytest.raises(ticktree.AlreadyExists, match="size"):
        client.create(name, **FOLLOWER, size=2)


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ({"prices": [1, math.nan]}, "prices at row 1 is nan"),
        ({"prices": [1]}, "prices has 1 rows but times_ns has 2"),
        ({"prices": []}, "prices has 0 rows"),
        ({"bids": [1, 1]}, "bids and asks"),
        ({"rebase": [True]}, "rebase has 1 rows"),
        ({"times_ns": [MONDAY_NS, time.time_ns() + 2 * HOUR]}, "row 1"),
    ],
)
def test_a_bad_batch_changes_nothing_and_does_not_fail_the_others(
    stub, client, name, columns, text
):
    for each in (name, f"{name}-other"):
        client.create(each, **FOLLOWER)
    good = {"times_ns": [MONDAY_NS, MONDAY_NS + 1], "prices": [1, 2]}
    bad = pb.TickBatch(instrument=name, **good | columns)
    with fails(StatusCode.INVALID_ARGUMENT, text):
        stub.Observe(pb.ObserveRequest(batches=[bad]))
    others = [pb.TickBatch(instrument=f"{name}-{each}", **good) for each in ("unknown", "other")]
    results = stub.Observe(pb.ObserveRequest(batches=[bad, *others])).results
    assert [(each.error.code, each.accepted) for each in results] == [(3, 0), (5, 0), (0, 2)]
    assert client.get(name).ticks == 0


def test_one_instrument_may_not_have_two_batches(stub, name):
    with fails(StatusCode.INVALID_ARGUMENT, "only one batch"):
        stub.Observe(pb.ObserveRequest(batches=[{"instrument": name}] * 2))


@pytest.mark.parametrize(
    "call", ["get", "predict", "position", "halt", "resume", "delete", "export"]
)
def test_an_unknown_instrument_is_named(client, name, call):
    with pytest.raises(ticktree.NotFound, match=name):
        getattr(client, call)(name)


def test_predict_and_get_position_change_nothing_and_say_when_they_are_stale(client, name):
    client.create(name, **FOLLOWER, bar="1m")
    last = send(client, name, bars(rising(50))).decision
    before = client.export(name)
    assert client.predict(name, time_ns=last.time_ns + MINUTE) == (last, False, MINUTE)
    assert client.position(name, held_position=-1).stale
    assert client.export(name) == before
    with pytest.raises(ticktree.InvalidInput, match="held_position"):
        client.position(name, held_position=math.nan)
    with pytest.raises(ticktree.InvalidInput, match="must be nanoseconds"):
        client.position(name, time_ns=int(time.time()))


def test_an_update_names_its_revision_and_cannot_change_what_a_symbol_means(stub, client, name):
    client.create(name, **FOLLOWER, hours="Mon-Fri 00:00-24:00", hours_zone="UTC")
    send(client, name, bars(rising(50)))

    def update(revision, paths=(), **settings):
        request = pb.UpdateInstrumentRequest(
            name=name, revision=revision, settings=settings, update_mask={"paths": paths}
        )
        return stub.UpdateInstrument(request)

    changed = update(1, size=3)
    assert (changed.revision, changed.decision.revision) == (2, 2)
    assert client.position(name, time_ns=changed.decision.time_ns).decision.position == 3
    assert changed.settings.style == instrument_pb2.STYLE_AGGRESSIVE
    for code, text, arguments in [
        (StatusCode.ABORTED, "at revision 2, not 1", {"revision": 1, "size": 4}),
        (StatusCode.INVALID_ARGUMENT, "revision is required", {"revision": 0, "size": 4}),
        (StatusCode.INVALID_ARGUMENT, "threshold cannot be", {"revision": 2, "threshold": 1}),
        (StatusCode.INVALID_ARGUMENT, "epsilon must be", {"revision": 2, "epsilon": 1}),
        (StatusCode.INVALID_ARGUMENT, "style has the unknown", {"revision": 2, "style": 9}),
        (StatusCode.INVALID_ARGUMENT, "'sise'", {"revision": 2, "paths": ["sise"]}),
    ]:
        with fails(code, text):
            update(**arguments)
    cleared = update(2, ["hours", "size"])
    assert not cleared.settings.HasField("hours")
    assert (cleared.revision, cleared.settings.size) == (3, 1)


def test_a_late_resume_cannot_end_a_newer_halt(client, name):
    client.create(name, **FOLLOWER)
    first = client.halt(name)
    assert client.halt(name).revision == first.revision
    client.resume(name)
    client.halt(name)
    with pytest.raises(ticktree.Conflict):
        client.resume(name, revision=first.revision)
    assert client.get(name).halted


def test_a_delete_names_its_generation(client, name):
    old = client.create(name, **FOLLOWER).generation
    client.delete(name)
    client.create(name, **FOLLOWER)
    with pytest.raises(ticktree.Conflict):
        client.delete(name, generation=old)
    assert client.get(name).generation != old


def test_list_comes_in_pages_and_names_stay_text(stub, client, name):
    names = sorted(f"{name} {each}" for each in ["a}b{", "*", "%2A", "日本", '"\\', "a/b"])
    for each in names:
        client.create(each, **FOLLOWER)
    first = stub.ListInstruments(pb.ListInstrumentsRequest(page_size=4, page_token=name))
    request = pb.ListInstrumentsRequest(page_size=2, page_token=first.next_page_token)
    assert [
        each.name for each in [*first.instruments, *stub.ListInstruments(request).instruments]
    ] == names
    assert [each.name for each in client.list() if each.name.startswith(name)] == names
    assert [each for each in client.names() if each.startswith(name)] == names
    bare = stub.ListInstruments(
        pb.ListInstrumentsRequest(page_size=2, page_token=name, names_only=True)
    )
    assert ([each.name for each in bare.instruments], bare.next_page_token) == (names[:2], names[1])


def test_an_import_goes_on_exactly_as_its_original(client, name):
    ticks = awkward_ticks(3)
    client.create(name, cost_bps=0.1)
    send(client, name, ticks.rows(0, 500))
    client.import_(f"{name}-copy", client.export(name))
    with pytest.raises(ticktree.AlreadyExists, match="replace"):
        client.import_(name, client.export(name))
    for each in (name, f"{name}-copy"):
        send(client, each, ticks)
    assert client.export(name) == client.export(f"{name}-copy")


def test_replacing_keeps_the_position_the_last_key_and_a_halt(client, name):
    client.create(name, **FOLLOWER)
    ticks = bars(rising(100))
    send(client, name, ticks)
    bearish = Instrument(ticktree.Settings.from_options(model="lz78", **FOLLOWER))
    bearish.observe(bars(rising(50)[::-1]))
    model = snapshots.encode(bearish)

    with pytest.raises(ticktree.Conflict):
        client.import_(name, model, replace=True, revision=7)
    untrained = snapshots.encode(Instrument(ticktree.Settings.from_options(cost_bps=0)))
    with pytest.raises(ticktree.InvalidInput, match="still warming up"):
        client.import_(name, untrained, replace=True)
    swapped = client.import_(name, model, replace=True)
    assert (swapped.settings.model, swapped.revision, swapped.decision.position) == ("lz78", 2, 1)
    assert send(client, name, ticks).accepted == 0
    assert send(client, name, Ticks.of(MONDAY_NS + 2 * HOUR, 100.98)).decision.position == -1

    client.halt(name)
    swapped = client.import_(name, model, replace=True)
    assert (swapped.halted, swapped.decision.position) == (True, 0)


def test_a_stream_answers_in_order_and_pushes_changes_between_ticks(stub, client, name):
    client.create(name, **FOLLOWER)
    outbox = SimpleQueue()
    replies = stub.StreamDecisions(iter(outbox.get, None), timeout=60)
    for time_ns, price in enumerate([1, math.nan, 2]):
        batch = pb.TickBatch(instrument=name, times_ns=[time_ns], prices=[price])
        outbox.put(pb.ObserveRequest(batches=[batch]))
    results = [next(replies).results[0] for _ in range(3)]
    assert [(each.error.code, each.ticks) for each in results] == [(0, 1), (3, 0), (0, 2)]

    client.halt(name)
    news = next(replies)
    assert (news.pushed, news.results[0].decision.control) == (True, Control.HALT)
    client.delete(name)
    assert next(replies).results[0].error.code == StatusCode.NOT_FOUND.value[0]
    outbox.put(None)
    assert list(replies) == []
