"""Real `ticktree predictor` processes that can be killed and started again hundreds of times."""

import multiprocessing
import os
import re
import signal
from pathlib import Path

import grpc
import pytest

import ticktree
from tests.faults import preloaded
from tests.harness import Service, eventually
from ticktree.v1 import predictor_pb2 as pb
from ticktree.v1.predictor_pb2_grpc import PredictorServiceStub

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([preloaded.__name__])


class _Child:
    """The part of `subprocess.Popen` that `Service` uses."""

    def __init__(self, *arguments):
        self._process = _forks.Process(target=preloaded.main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


class PredictorProcess(Service):
    def __init__(self, store, *arguments):
        super().__init__("predictor", "--store", store, *arguments)

    def start(self, wait=True):
        self.popen = _Child(self.command[1:], str(self._log))
        if wait:
            self.wait_until_up()
        return self

    def client(self, timeout=60):
        return ticktree.Predictor(self.address, timeout=timeout)

    def why_unavailable(self, method, **fields):
        """The cause that one try of a call gives. A client's last try may only run out of time."""
        request = getattr(pb, f"{method}Request")(**fields)
        with (
            grpc.insecure_channel(self.address) as channel,
            pytest.raises(grpc.RpcError) as failure,
        ):
            getattr(PredictorServiceStub(channel), method)(request, timeout=60)
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
        return failure.value.details()

    def wait_for_event(self, event):
        return eventually(lambda: self.events(event), what=event)

    def peak_megabytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
