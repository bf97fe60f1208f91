"""A second client, which loads history into one instrument as fast as it can."""

import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

import ticktree
from benchmarks.prices import START_NS
from benchmarks.workers.pipe import serve

_APART_NS = 10**8


class Loader:
    def prepare(self, address: str, name: str, file: str) -> None:
        self._client, self._name = ticktree.Predictor(address, timeout=60), name
        prices = np.load(file)
        self._prices = np.append(prices, prices[::-1])
        self._times = START_NS + _APART_NS * np.arange(len(self._prices))
        self._stopping, self._thread = threading.Event(), ThreadPoolExecutor(1)

    def start(self) -> None:
        self._stopping.clear()
        self._rate = self._thread.submit(self._load)

    def stop(self) -> float:
        """The ticks a second that it loaded."""
        self._stopping.set()
        return self._rate.result()

    def _load(self) -> float:
        start, accepted = perf_counter(), 0
        while not self._stopping.is_set():
            accepted += self._client.observe(self._name, self._times, self._prices).accepted
            self._times += _APART_NS * len(self._times)
        return accepted / (perf_counter() - start)


loader = Loader()
serve(loader.prepare, loader.start, loader.stop)
