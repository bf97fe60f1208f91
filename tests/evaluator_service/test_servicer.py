import asyncio
import json
import threading
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.evaluator_service.samples import simulated
from ticktree import AsyncEvaluator, Costs, Criteria, Dataset, Evaluator
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.v1 import evaluator_pb2 as pb
from ticktree.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from ticktree_lab import evaluate

CASES = json.loads((Path(__file__).parent / "data" / "cases.json").read_text())
GOOD = Dataset("x", [1, 2, 3], {"a": [1, 0, 1]})


@pytest.fixture(scope="module")
def client(evaluator_address):
    with Evaluator(evaluator_address) as client:
        yield client


def dataset_of(case):
    prices, more = np.array(case["prices"]), {}
    if "spreads" in case:
        half = np.array(case["spreads"]) / 2
        more = {"bids": prices - half, "asks": prices + half}
    if "times" in case:
        more["times"] = np.array([time.rstrip("Z") for time in case["times"]], "datetime64[s]")
    return Dataset(case["name"], prices, case["positions"], Costs(**case["market"]), **more)


def assert_holds(actual, expected):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(actual[name], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_holds(*pair)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9)
    else:
        assert actual == expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["about"])
def test_worked_cases(client, case):
    result = client.evaluate(map(dataset_of, case["datasets"]))
    assert_holds(json.loads(json.dumps(result.to_dict(), allow_nan=False)), case["expected"])
    assert client.rank(result.reports) == result.rating


def test_a_server_answers_as_the_process_does(evaluator_address):
    datasets = [simulated(30_000, seed=1), simulated(300, seed=2, name="y")]
    options = {"criteria": Criteria(profit_factor=0.1), "seed": 5}
    assert evaluate(datasets, evaluator=evaluator_address, **options) == evaluate(
        datasets, **options
    )
    remote = evaluate(datasets[1], evaluator=evaluator_address, luck=True, seed=5)
    assert remote.luck == evaluate(datasets[1], luck=True, seed=5).luck != []


def test_many_approaches_come_in_pages(client):
    dataset = simulated(400, approaches=1200)
    result = client.evaluate(dataset)
    assert result == evaluate(dataset)
    assert client.rank(result.reports) == result.rating


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prices": [1, np.nan, 3]}, r"prices\[1\] in data set 'x' is nan"),
        ({"positions": {"a": [1, 0, np.inf]}}, r"positions\[2\] of approach 'a'"),
        ({"times": [5, 6, 4]}, r"times\[2\] .* earlier"),
        ({"position_limit": 0.5}, r"positions\[0\] .* position_limit of 0.5"),
        ({"bids": [1, 2, np.inf], "asks": [1, 2, 3]}, r"bids\[2\]"),
        ({"fills": [1, np.inf, 3]}, r"fills\[1\]"),
        ({"prices": [1, 1e300, 3]}, r"prices\[1\] .* beyond"),
        ({"prices": [], "positions": {"a": []}}, "has no samples"),
        ({"max_gain": 1, "min_gain": 2}, "below its min_gain"),
    ],
)
def test_bad_input_is_named(client, changes, message):
    with pytest.raises(InvalidInput, match=message):
        client.evaluate(replace(GOOD, **changes))


def test_a_missing_pair_is_named(client):
    with pytest.raises(InvalidInput, match="'a' has not run on data set 'y'"):
        client.evaluate([GOOD, Dataset("y", [1], {"b": [1]})])


def test_limits(client):
    with pytest.raises(LimitExceeded, match="at most 200 data sets"):
        client.evaluate([replace(GOOD, name=str(n)) for n in range(201)], luck=True)
    with pytest.raises(InvalidInput, match="the limit is 256"):
        client.evaluate(replace(GOOD, name="n" * 257))
    with pytest.raises(LimitExceeded, match="approaches × data sets"):
        client.evaluate(Dataset(str(n), [], np.zeros((0, 20_000))) for n in range(6))
    with pytest.raises(LimitExceeded, match="1,000 approaches"):
        client.track(approaches=[str(n) for n in range(1001)])


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ({"positions": [{"values": [1]}]}, "2 prices but 1 positions of 'a'"),
        ({"position_matrix": [1, 1, 1]}, "position_matrix"),
        ({"position_matrix": [1, 1], "positions": [{"values": [1, 1]}]}, "position_matrix"),
        ({"position_matrix": [1, 1, 1, 1]}, "1 approaches but 2 columns"),
    ],
)
def test_uneven_columns_from_another_client_are_refused(evaluator_address, columns, text):
    request = pb.EvaluateRequest(
        datasets=[{"name": "x", "approaches": ["a"]}],
        batch={"dataset": "x", "prices": [1, 2], **columns},
    )
    with (
        grpc.insecure_channel(evaluator_address) as channel,
        pytest.raises(grpc.RpcError) as caught,
    ):
        list(EvaluatorServiceStub(channel).Evaluate(iter([request])))
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert text in caught.value.details()


def test_an_endless_evaluate_stalls_no_other_call(client, evaluator_address):
    column, busy, done = [1.0] * 100_000, threading.Event(), threading.Event()
    batch = pb.EvaluateRequest(
        batch={"dataset": "x", "prices": column, "positions": [{"values": column}]}
    )

    def endless():
        yield pb.EvaluateRequest(datasets=[{"name": "x", "approaches": ["a"]}])
        yield from [batch] * 20
        busy.set()
        while not done.is_set():
            yield batch

    with grpc.insecure_channel(evaluator_address) as channel:
        call = EvaluatorServiceStub(channel).Evaluate(endless())
        try:
            assert busy.wait(60)
            check = health_pb2_grpc.HealthStub(channel).Check
            assert check(health_pb2.HealthCheckRequest(), timeout=30).status == 1
            assert client.evaluate(GOOD) == evaluate(GOOD)
        finally:
            done.set()
        assert next(call).reports[0].samples >= 2_000_000


def test_the_asyncio_client(evaluator_address):
    async def run():
        async with AsyncEvaluator(evaluator_address) as client:
            result = await client.evaluate(GOOD)
            assert await client.rank(result.reports) == result.rating
            async with await client.track(dataset="x", approaches=["a"]) as tracker:
                await asyncio.gather(*map(tracker.add, GOOD.prices, GOOD.positions["a"]))
                assert tracker.reports == result.reports
            return result

    assert asyncio.run(run()) == evaluate(GOOD)
