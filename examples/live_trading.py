"""A live trading loop on SIMULATED prices, with the evaluator keeping score beside it.

Start `ticktree predictor` and `ticktree evaluator`, then run this file. To trade for real, replace
the prices with your feed and `PaperBroker` with your broker.
"""

import argparse
import math
import secrets
import threading
import time
from collections.abc import Iterable

import ticktree
from ticktree.client.evaluator import Tracker
from ticktree_lab import simulated

HISTORY_BARS = 5000
SIZE = 1000
COST_BPS = 1.0


class PaperBroker:
    """Fills every order in full, at the last price."""

    def __init__(self) -> None:
        self.price, self.held = math.nan, 0.0

    def trade_to(self, target: float) -> None:
        self.held = target


def trade(
    predictor: ticktree.Predictor, name: str, tracker: Tracker, ticks: Iterable[tuple[int, float]]
) -> None:
    broker, ordering = PaperBroker(), threading.Lock()

    def follow_target(_: object = None) -> None:
        # A halt comes between prices, on the feed's thread. Reading the target under the lock
        # keeps an older answer from being traded after it.
        with ordering:
            broker.trade_to(feed.position)

    with ordering:
        feed = predictor.live(name, on_correction=follow_target)
    with feed:
        for bar, (time_ns, price) in enumerate(ticks, 1):
            broker.price = price
            # The answer comes from a replica of the model in this process, with no round trip.
            # It is told what is really held: after loading history, nothing.
            feed.on_price(time_ns, price, held_position=broker.held)
            follow_target()

            # Keep score once the order is out. Pass fills=... to book a real broker's prices.
            tracker.send(price, broker.held, times=time_ns)
            if bar % 100 == 0:
                tracker.flush()
                (report,) = tracker.reports
                print(
                    f"bar {report.samples}: position {broker.held:+.0f}, {report.trades} trades, "
                    f"net profit {report.net_profit:.2f}, drawdown {report.max_drawdown:.2f}"
                )
            time.sleep(0.002)  # Stands for the wait until the next price.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictor", default="127.0.0.1:50051")
    parser.add_argument("--evaluator", default="127.0.0.1:50052")
    parser.add_argument("--bars", type=int, default=500)
    arguments = parser.parse_args()

    print("These prices are SIMULATED, with a planted pattern that real markets do not offer.")
    times, prices = simulated.planted(HISTORY_BARS + arguments.bars, seed=1)
    live = zip(times[HISTORY_BARS:].tolist(), prices[HISTORY_BARS:].tolist(), strict=True)
    name = f"simulated-{secrets.token_hex(4)}"
    with (
        ticktree.Predictor(arguments.predictor) as predictor,
        ticktree.Evaluator(arguments.evaluator) as evaluator,
        evaluator.track(name, costs=ticktree.Costs(cost_bps=COST_BPS)) as tracker,
    ):
        predictor.create(name, bar="2m", threshold_bps=2, size=SIZE, cost_bps=COST_BPS)
        try:
            # History goes first: a tick older than the last one is skipped.
            predictor.observe(name, times[:HISTORY_BARS], prices[:HISTORY_BARS])
            trade(predictor, name, tracker, live)
        finally:
            predictor.delete(name)


if __name__ == "__main__":
    main()
