"""Feeds that run through a fault, and the check of all they were told against an offline replay."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.formats import snapshots
from tests.faults.markets import SETTINGS, START_NS, STEP_NS, market, send
from tests.harness import eventually

COMPARED = ("p_down", "p_flat", "p_up", "expected_moves", "positions", "revisions", "reasons")
# Feeds run for as long as a test does. These keep one from running out in any test.
_MOST_TICKS = 2_000_000
_SIZES = (1, 1, 1, 2, 7, 40, 250)
_PAUSE_SECONDS = 0.01


def table_of(decisions):
    """One line for each decision: the tick's row in its market, and then COMPARED."""
    rows = (decisions.times_ns - START_NS) // STEP_NS
    return np.column_stack([rows, *(getattr(decisions, name) for name in COMPARED)])


class Feed:
    """Sends one market in order, in batches of random size, each to a random client."""

    def __init__(self, name, ticks, clients, seed):
        self.name, self.ticks = name, ticks
        self._clients, self._random = clients, random.Random(seed)
        self.acknowledged = self.calls = 0
        self.tables, self.last_decisions = [], []

    def step(self):
        end = self.acknowledged + self._random.choice(_SIZES)
        assert end <= len(self.ticks.prices)
        batch = self.ticks.rows(self.acknowledged, end)
        observed = send(self._random.choice(self._clients), self.name, batch, all_decisions=True)
        self.tables.append(table_of(observed.decisions))
        self.last_decisions.append(observed.decision)
        self.acknowledged, self.calls = end, self.calls + 1


class Load:
    """Repeats each feed's step on a thread of its own. Any error in one fails the test."""

    def __init__(self, feeds):
        self.feeds = feeds
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(len(feeds))

    def __enter__(self):
        self._runs = [self._threads.submit(self._run, feed) for feed in self.feeds]
        return self

    def __exit__(self, kind, *_):
        self._stopping.set()
        self._threads.shutdown()
        if kind is None:
            for run in self._runs:
                run.result()

    def _run(self, feed):
        while not self._stopping.is_set():
            feed.step()
            time.sleep(_PAUSE_SECONDS)

    def flows(self, calls=3):
        """Wait until every feed has had some more calls answered."""
        targets = [feed.calls + calls for feed in self.feeds]

        def reached():
            for run in self._runs:
                if run.done():
                    run.result()
            return all(feed.calls >= to for feed, to in zip(self.feeds, targets, strict=True))

        eventually(reached, 120, "ticks to flow")


class Traffic(Load):
    """Two redundant feeds for the first kind of instrument, and one for each other kind."""

    def __init__(self, clients, tally):
        self._client, self._tally = clients[0], tally
        feeds = []
        for seed, (name, settings) in enumerate(SETTINGS.items()):
            self._client.create(name, settings)
            feeds.append(Feed(name, market(_MOST_TICKS, seed), clients, seed))
        super().__init__([*feeds, Feed(feeds[0].name, feeds[0].ticks, clients, len(feeds))])

    def verify(self, *exporters):
        """Compare every acknowledged decision, and each exporter's state, with a replay."""
        for name, settings in SETTINGS.items():
            feeds = [feed for feed in self.feeds if feed.name == name]
            count = max(feed.acknowledged for feed in feeds)
            told = np.concatenate([table for feed in feeds for table in feed.tables])
            twice = len(told) - len(np.unique(told[:, 0]))
            self._tally.ticks(count, self._client.get(name).ticks, twice)

            offline = Instrument(settings)
            records = offline.observe(feeds[0].ticks.rows(0, count))
            expected = table_of(decisions_of(records))
            np.testing.assert_array_equal(told, expected[told[:, 0].astype(int)])
            for decision in (each for feed in feeds for each in feed.last_decisions):
                row = (decision.time_ns - START_NS) // STEP_NS
                assert decision == records["decision"][row].item()
            for client in exporters or [self._client]:
                assert client.export(name) == snapshots.encode(offline)
