"""A process that holds one live feed open and does nothing else, so that its cost can be read."""

import os
import threading

import ticktree
from benchmarks.workers.pipe import serve
from ticktree.client.live import LiveFeeds

feeds: list[LiveFeeds] = []


def open_feed(address: str, options: dict[str, str], names: list[str]) -> int:
    client = ticktree.Predictor(address, ca_file=options["ca_file"], token=options["token"])
    feeds.append(client.live_many(names, embedded=True))
    return os.getpid()


def threads() -> int:
    assert feeds[0].status[:3] == ("embedded", "", True), feeds[0].status
    return threading.active_count()


serve(open_feed, threads)
