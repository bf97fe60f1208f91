"""One week on a live desk, through two replicas on Redis."""

import itertools

import pytest

import ticktree
from predictor_service.core.instrument import Instrument
from predictor_service.formats import snapshots
from tests import harness
from tests.predictor_service.markets import MONDAY_NS, bars, rising
from ticktree.decisions import Control
from ticktree.durations import DAY, HOUR, MINUTE

# A tree of one node predicts by the symbols' frequencies, so each position can be worked by hand.
OPTIONS = {
    "model": "lz78",
    "max_nodes": 1,
    "style": "aggressive",
    "threshold_price": 0.005,
    "bar": "1m",
    "hours": "Mon-Fri 09:30-16:00",
    "hours_zone": "America/New_York",
}
WINTER_OPEN, SUMMER_OPEN = 14 * HOUR + 30 * MINUTE, 13 * HOUR + 30 * MINUTE
OPEN_MINUTES, HELD_MINUTES = 390, 385


@pytest.fixture(scope="module")
def replicas():
    with (
        harness.RedisServer() as redis,
        harness.predictor(redis.url) as first,
        harness.predictor(redis.url) as second,
    ):
        yield first, second


class Desk:
    def __init__(self, clients):
        self._turns = itertools.cycle(clients)
        self.price = 100.0

    @property
    def client(self):
        return next(self._turns)

    def play(self, day, minutes, step, position, control=Control.NONE, **columns):
        """Send a tick a minute to the replicas in turn, and check every position."""
        start = MONDAY_NS + day * DAY + (WINTER_OPEN if day < 7 else SUMMER_OPEN)
        for minute in minutes:
            self.price = round(self.price + step, 2)
            time_ns = start + minute * MINUTE
            decision = self.client.observe("XYZ", time_ns, self.price, **columns).decision
            assert (decision.time_ns, decision.position) == (time_ns, position), (day, minute)
            assert decision.control == control, (day, minute)

    def position_at_last_tick(self, info):
        """The week is long past, so by the server's own clock a close has ended every position."""
        return self.client.position("XYZ", time_ns=info.decision.time_ns).decision.position

    def close(self, day):
        self.play(day, range(HELD_MINUTES, OPEN_MINUTES), 0, 0, Control.TRADING_HOURS)


def test_a_week_with_every_control(replicas):
    with ticktree.Predictor(replicas[0].address) as a, ticktree.Predictor(replicas[1].address) as b:
        desk = Desk([a, b])
        desk.client.create("XYZ", **OPTIONS)

        # Monday: up leads, so it goes long, and stays long once flat has overtaken up.
        desk.play(0, [0], 0, 0)
        desk.play(0, range(1, 101), 0.01, 1)
        desk.play(0, range(101, 300), 0, 1)
        # The order was rejected after all. With no direction, the style stays where it really is.
        desk.play(0, [300], 0, 0, Control.HELD_POSITION, held_positions=0)
        desk.play(0, range(301, HELD_MINUTES), 0, 0)
        desk.close(0)

        # Tuesday: 289 flats against 100 ups, so the 190th rise puts up ahead.
        desk.play(1, range(190), 0.01, 0)
        desk.play(1, range(190, HELD_MINUTES), 0.01, 1)
        desk.close(1)

        # Wednesday: a bad print, and then a roll.
        desk.play(2, range(300), 0.01, 1)
        desk.play(2, [300], -50, 1, Control.BAD_PRINT)
        desk.play(2, [301], 50.01, 1)
        desk.play(2, [302], -20, 1, Control.REBASE, rebase=True)
        desk.play(2, range(303, HELD_MINUTES), 0.01, 1)
        desk.close(2)

        # Thursday: a halt through one replica, heard on a stream to the other.
        desk.play(3, range(99), 0.01, 1)
        heard = []
        with b.live("XYZ", on_correction=heard.append) as feed:
            desk.price = round(desk.price + 0.01, 2)
            assert feed.on_price(MONDAY_NS + 3 * DAY + WINTER_OPEN + 99 * MINUTE, desk.price) == 1
            a.halt("XYZ")
            assert harness.eventually(lambda: heard)[0].decision.position == 0
        desk.play(3, range(100, 200), 0.01, 0, Control.HALT)
        assert desk.position_at_last_tick(desk.client.resume("XYZ")) == 1
        desk.play(3, range(200, HELD_MINUTES), 0.01, 1)
        desk.close(3)

        # Friday: a bearish model takes over between two ticks. The desk keeps its size and hours.
        desk.play(4, range(100), 0.01, 1)
        bearish = Instrument(
            ticktree.Settings.from_options(
                **OPTIONS | {"hours": None, "hours_zone": None}, size=2, alpha=0.5
            )
        )
        bearish.observe(bars(rising(2000)[::-1], MONDAY_NS - 7 * DAY))
        swapped = desk.client.import_("XYZ", snapshots.encode(bearish), replace=True, revision=3)
        assert desk.position_at_last_tick(swapped) == 1
        desk.play(4, range(100, HELD_MINUTES), 0.01, -1)
        desk.close(4)

        # The weekend, on which the clocks go forward, and Monday's earlier open.
        desk.play(5, [60], 0, 0, Control.TRADING_HOURS)
        desk.play(7, [-1], 0, 0, Control.TRADING_HOURS)
        desk.play(7, [0, 1], 0.01, -1)

        info = desk.client.get("XYZ")
        assert (info.ticks, info.flagged_ticks) == (5 * OPEN_MINUTES + 4, 1)
        assert a.export("XYZ") == b.export("XYZ")

    def changes():
        events = [each for replica in replicas for each in replica.events("position_changed")]
        events.sort(key=lambda event: (event["time_ns"], event["revision"]))
        return [(event["position"], event["reason"], event["control"]) for event in events]

    long, short = (1, "most_probable", "none"), (-1, "most_probable", "none")
    closed = (0, "control", "trading_hours")
    expected = [
        *(long, (0, "no_direction", "held_position")),
        *(long, closed, long, closed),
        # By the server's clock the resume came after a close, so it opened no position.
        *(long, (0, "control", "halt"), closed),
        *(long, short, closed, short),
    ]
    harness.eventually(lambda: len(changes()) >= len(expected))
    assert changes() == expected
    logged = {event["event"]: event for replica in replicas for event in replica.events()}
    assert logged["model_replaced"]["changes"] == {"alpha": [1, 0.5]}
    assert logged["halted"]["caller"]
    for replica in replicas:
        assert replica.metric("ticktree_instrument_ticks", instrument="XYZ") == info.ticks
        assert replica.metric("ticktree_instrument_revision", instrument="XYZ") == 4
