import uuid

import grpc
import pytest

import ticktree
from ticktree.v1.predictor_pb2_grpc import PredictorServiceStub


@pytest.fixture(scope="session")
def client(predictor_address):
    with ticktree.Predictor(predictor_address, timeout=60) as client:
        yield client


@pytest.fixture(scope="session")
def stub(predictor_address):
    with grpc.insecure_channel(predictor_address) as channel:
        yield PredictorServiceStub(channel)


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex}"
