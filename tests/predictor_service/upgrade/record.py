"""Records what a release leaves in Redis and in SQLite, and what it told its clients.

Run it in a checkout of that release, with its Python:
    PYTHONPATH=. python PATH/TO/record.py PATH/TO/upgrade/vN
The prices are simulated.
"""

import dataclasses
import gzip
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

import ticktree
from tests import harness

START_NS, STEP_NS = 1_600_000_000 * 10**9, 10**9


def bouncing(count):
    """Trades that bounce between the bid and the ask of a market that hardly moves."""
    random = np.random.default_rng(1)
    mids = 100 + 0.01 * np.cumsum(random.choice([-1, 0, 1], count, p=[0.02, 0.96, 0.02]))
    return (mids + 0.005 * random.choice([-1, 1], count)).round(3)


def trade(client, name, start, stop):
    rows = np.arange(start, stop)
    return client.observe(name, START_NS + STEP_NS * rows, bouncing(6000)[rows]).decision


def work(client, server):
    """Each instrument ends with a log that has not been folded into a snapshot."""
    small = {"model": "lz78", "max_nodes": 50, "threshold_bps": 0.5}
    client.create("long-log", threshold_bps=0.5, cost_bps=0.01, size=10_000)
    row = 2000
    trade(client, "long-log", 0, row)
    while not trade(client, "long-log", row, row := row + 1).position:
        pass

    client.create("snapshotted", **small, style="aggressive")
    trade(client, "snapshotted", 0, 5000)
    harness.eventually(lambda: server.metric("ticktree_snapshots_total"))
    trade(client, "snapshotted", 5000, 5100)
    client.update("snapshotted", size=3, hours="Sun 00:00-Fri 17:00", hours_zone="Asia/Tokyo")

    client.create("halted", **small, style="aggressive")
    trade(client, "halted", 0, 100)
    client.halt("halted")
    trade(client, "halted", 100, 110)

    client.create("swapped", **small, style="aggressive", size=7)
    trade(client, "swapped", 0, 5200)
    client.import_("swapped", client.export("snapshotted"), replace=True)
    trade(client, "swapped", 5200, 5210)

    client.create("warming up {é}", model="lz78", style="defensive")
    trade(client, "warming up {é}", 0, 20)
    return {name: told(client, name) for name in client.names()}


def told(client, name):
    """All that a client can learn of an instrument, as of its last tick."""
    info = client.get(name)
    return {
        "settings": info.settings.to_options(),
        "decision": client.position(name, time_ns=info.decision.time_ns).decision._asdict(),
        "lifetime_scores": json.loads(json.dumps(dataclasses.asdict(info.lifetime_scores))),
        **{
            field: getattr(info, field)
            for field in ("generation", "revision", "halted", "ticks", "flagged_ticks", "nodes")
        },
    }


def commands(redis):
    """The commands that make every key again, on any version of Redis."""
    for key in sorted(redis.keys()):
        if key.endswith(b":head"):
            yield [b"SET", key, redis.get(key)]
        elif key.endswith(b":snapshot"):
            yield [b"HSET", key, *(part for pair in redis.hgetall(key).items() for part in pair)]
        else:
            for number, row in redis.xrange(key):
                yield [b"XADD", key, number, *(part for pair in row.items() for part in pair)]


def main(folder):
    expected = {}
    with (
        harness.RedisServer() as redis,
        harness.predictor(redis.url) as server,
        ticktree.Predictor(server.address, timeout=60) as client,
    ):
        expected["redis"] = work(client, server)
        keys = [[part.decode("latin-1") for part in each] for each in commands(redis.client())]
        (folder / "redis.json.gz").write_bytes(gzip.compress(json.dumps(keys).encode()))
    with harness.predictor() as server, ticktree.Predictor(server.address, timeout=60) as client:
        expected["sqlite"] = work(client, server)
        with closing(sqlite3.connect(server.folder / "store.db")) as db:
            db.execute("VACUUM INTO ?", [str(copy := server.folder / "copy.db")])
        (folder / "store.db.gz").write_bytes(gzip.compress(copy.read_bytes()))
    (folder / "told.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
