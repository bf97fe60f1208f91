"""Works orders to buy on a SIMULATED order book: cross the spread now, or wait for a better ask?

Start `ticktree predictor`, then run this file. For real orders, replace the quotes with your feed,
and send a marketable order where `buy` returns.
"""

import argparse
import secrets
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import ticktree
from ticktree.client.live import LiveFeed
from ticktree_lab import simulated_book

HISTORY_QUOTES = 20_000
DEADLINE_SECONDS = 10


class Quote(NamedTuple):
    time_ns: int
    bid: float
    ask: float
    bid_size: float
    ask_size: float


def advice_after(feed: LiveFeed, quote: Quote) -> ticktree.Advice:
    """The model needs every quote, whether an order is open or not."""
    time_ns, bid, ask, bid_size, ask_size = quote
    feed.on_price(time_ns, (bid + ask) / 2, bid=bid, ask=ask, bid_size=bid_size, ask_size=ask_size)
    return feed.decision.buyer_advice


def buy(feed: LiveFeed, first: Quote, later: Iterator[Quote]) -> float:
    """The ask that an order pays, if it starts at the first quote."""
    deadline_ns, quote = first.time_ns + DEADLINE_SECONDS * 10**9, first
    # A real order also needs a timer, as no quote may come before its deadline.
    while advice_after(feed, quote) == ticktree.Advice.WAIT and quote.time_ns < deadline_ns:
        quote = next(later)
    return quote.ask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictor", default="127.0.0.1:50051")
    parser.add_argument("--orders", type=int, default=200)
    arguments = parser.parse_args()

    print("These quotes are SIMULATED. `ticktree backtest` measures the saving on real ones.")
    ticks = simulated_book.queues(HISTORY_QUOTES + 300 * arguments.orders, seed=1)
    history = ticks.rows(0, HISTORY_QUOTES)
    live = ticks.rows(HISTORY_QUOTES, len(ticks.prices))._asdict()
    columns = (
        live[name].tolist() for name in ("times_ns", "bids", "asks", "bid_sizes", "ask_sizes")
    )
    quotes = map(Quote, *columns)
    name, savings = f"simulated-{secrets.token_hex(4)}", []
    with ticktree.Predictor(arguments.predictor) as predictor:
        predictor.create(name, model="book", deadline=f"{DEADLINE_SECONDS}s", cost_bps=0)
        try:
            predictor.observe(name, **history._asdict())
            with predictor.live(name) as feed:
                for _ in range(arguments.orders):
                    for _ in range(50):  # Quotes pass between one order and the next.
                        advice_after(feed, next(quotes))
                    first = next(quotes)
                    savings.append(first.ask - buy(feed, first, quotes))
        finally:
            predictor.delete(name)
    print(f"{len(savings)} orders saved {100 * fmean(savings):.2f} cents a share on average.")


if __name__ == "__main__":
    main()
