import grpc
import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from evaluator_service.gauges import MAX_EXPORTED_APPROACHES, TrackGauges
from tests import harness
from tests.evaluator_service.samples import add_rows, simulated, track_options
from ticktree import Evaluator, InvalidInput
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from ticktree_lab import evaluate


def test_restarts_kills_and_freezes_reach_no_caller_and_the_gauges_follow():
    dataset = simulated(400)
    with (
        harness.evaluator() as one,
        harness.evaluator() as two,
        Evaluator(f"{one.address},{two.address}", timeout=40) as client,
    ):

        def serving():
            shown = [each for each in (one, two) if each.metric("ticktree_track_samples")]
            return shown[0] if len(shown) == 1 else None

        with client.track("desk", **track_options(dataset)) as tracker:
            add_rows(tracker, dataset, slice(100))
            for start, fault in ((100, "stop"), (200, "kill"), (300, "freeze")):
                replica = harness.eventually(serving)
                getattr(replica, fault)()
                reports = add_rows(tracker, dataset, slice(start, start + 100))
                replica.restart()
            assert reports == evaluate(dataset).reports
            replica, labels = harness.eventually(serving), {"stream": "desk", "approach": "a1"}
            assert replica.metric("ticktree_track_gain", **labels) == reports[1].net_profit
            passed = replica.metric("ticktree_track_condition_passed", **labels)
            assert passed == reports[1].conditions_met
        harness.eventually(lambda: replica.metric("ticktree_track_gain") is None)


def test_a_refused_add_counts_nothing_and_a_checkpoint_outlives_its_tracker(evaluator_address):
    with Evaluator(evaluator_address) as client:
        with client.track() as tracker:
            tracker.add(100, 1)
            with pytest.raises(InvalidInput, match=r"prices\[100001\]"):
                tracker.add([*np.ones(100_000), np.nan], np.ones(100_001))
            assert tracker.add(103, 1)[0].samples == 2
        with client.track(checkpoint=tracker.checkpoint) as resumed:
            assert resumed.samples == 2
            assert resumed.add(101, 0) == evaluate([100, 103, 101], [1, 1, 0]).reports


def test_samples_sent_twice_count_once_and_a_gap_is_refused(evaluator_address):
    def batch(first, prices):
        positions = [{"values": [1] * len(prices)}]
        return pb.TrackRequest(
            batch={"first_index": first, "prices": prices, "positions": positions}
        )

    start = pb.TrackRequest(start={"dataset": {"name": "x", "approaches": ["a"]}})
    requests = [start, batch(0, [1, 2]), batch(0, [1, 2]), batch(1, [2, 5]), batch(4, [9])]
    with grpc.insecure_channel(evaluator_address) as channel:
        call = EvaluatorServiceStub(channel).Track(iter(requests))
        replies = [next(call) for _ in range(4)]
        assert [reply.samples for reply in replies] == [0, 2, 2, 3]
        assert replies[-1].reports[0].net_profit == 4
        with pytest.raises(grpc.RpcError, match="sample 3 is the next due"):
            next(call)


def test_gauges_are_bounded_and_a_name_shows_once():
    registry = CollectorRegistry()
    gauges = TrackGauges(registry)
    with gauges.showing("desk") as old, gauges.showing("desk") as new, gauges.showing("") as quiet:
        old.reports = quiet.reports = evaluate([1, 2], [1, 1]).reports
        new.reports = evaluate([1, 2], np.ones((2, MAX_EXPORTED_APPROACHES + 5))).reports
        gains = next(each for each in registry.collect() if each.name == "ticktree_track_gain")
        assert len(gains.samples) == MAX_EXPORTED_APPROACHES
        assert registry.get_sample_value("ticktree_track_omitted") == 5
