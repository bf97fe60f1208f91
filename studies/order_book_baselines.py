"""What `order_book.py` scores, and the forecasts that it sets beside the `book` model's."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.models import book
from predictor_service.core.models.book_features import FEATURES, features_of, flatten
from predictor_service.core.models.book_market import PAUSE_NS, follow_quote, follows_last
from predictor_service.core.symbols import TOLERANCE, Quote
from ticktree.jit import Record, Records, kernel
from ticktree.ticks import Flags, Floats, Integers, Ticks
from ticktree_lab.backtesting.order_timing import imbalance

IMBALANCE_BUCKETS, SPREAD_BUCKETS = 10, 4


class Forecasts(NamedTuple):
    """For each quote: P(down, flat, up) of the next update, and P(the next change is up)."""

    next_update: Floats
    p_next_up: Floats


class Market(NamedTuple):
    """Quotes, and what followed each. Nothing is known across a pause of over ten minutes."""

    name: str
    ticks: Ticks
    spreads: Floats
    known: Flags  # whether there is a next update
    signs: Integers  # of the mid's change at the next update
    next_signs: Integers  # of the mid's next change, or 0 if a pause comes first

    @classmethod
    def of(cls, name: str, ticks: Ticks) -> Self:
        assert ticks.bids is not None
        assert ticks.asks is not None
        mids = (ticks.bids + ticks.asks) / 2
        known, changes = (
            np.append(np.diff(ticks.times_ns) <= PAUSE_NS, False),
            np.diff(mids, append=0),
        )
        signs = np.sign(changes).astype(np.int64) * (known & (abs(changes) > TOLERANCE * abs(mids)))
        ends = np.flatnonzero((signs != 0) | ~known)
        next_signs = signs[ends[np.searchsorted(ends, np.arange(len(mids)))]]
        return cls(
            name, ticks._replace(prices=mids), ticks.asks - ticks.bids, known, signs, next_signs
        )

    @property
    def half(self) -> int:
        return len(self.signs) // 2


def frequencies(market: Market) -> Floats:
    """The running shares of down, flat and up."""
    seen = (market.signs[:, None] == np.arange(-1, 2)) & market.known[:, None]
    counts = np.cumsum(seen, axis=0) - seen + 1.0
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _of_answers(p_move: Floats, p_rise: Floats, p_next_up: Floats) -> Forecasts:
    return Forecasts(
        np.column_stack([p_move * (1 - p_rise), 1 - p_move, p_move * p_rise]), p_next_up
    )


def logistic_of(lean: Floats, signs: Integers) -> Floats:
    """P(up) as a logistic curve of a lean, whose slope is fitted to the first half's signs."""
    margins = (lean * signs)[: len(signs) // 2]
    slope = min(np.arange(0, 8, 0.1), key=lambda each: np.logaddexp(0, -each * margins).sum())
    return np.asarray(1 / (1 + np.exp(-slope * lean)))


def by_imbalance(market: Market) -> Forecasts:
    lean, p_move = np.nan_to_num(imbalance(market.ticks)), 1 - frequencies(market)[:, 1]
    return _of_answers(
        p_move, logistic_of(lean, market.signs), logistic_of(lean, market.next_signs)
    )


def by_microprice(market: Market) -> Forecasts:
    """The Markov chain over imbalance and spread that is behind Stoikov's microprice (2018).

    It is fitted on the first half and its mirror image. The microprice is the chain's expected
    price; these are the chain's probabilities of a rise, at the next update and at the next change.
    """
    lean = np.nan_to_num(imbalance(market.ticks))
    buckets = np.minimum(((lean + 1) / 2 * IMBALANCE_BUCKETS).astype(int), IMBALANCE_BUCKETS - 1)
    edges = np.quantile(
        market.spreads[: market.half], np.arange(1, SPREAD_BUCKETS) / SPREAD_BUCKETS
    )
    widths = IMBALANCE_BUCKETS * np.searchsorted(edges * 1.001, market.spreads)
    states, count = widths + buckets, IMBALANCE_BUCKETS * SPREAD_BUCKETS
    outcomes, stays = np.full((count, 3), 0.5), 0.5 * np.eye(count)
    rows = np.flatnonzero(market.known[: market.half])
    flat = rows[market.signs[rows] == 0]
    for own, way in ((states, 1), (widths + IMBALANCE_BUCKETS - 1 - buckets, -1)):
        np.add.at(outcomes, (own[rows], 1 + way * market.signs[rows]), 1)
        np.add.at(stays, (own[flat], own[flat + 1]), 1)
    visits = outcomes.sum(axis=1, keepdims=True)
    p_next_up = np.linalg.solve(np.eye(count) - stays / visits, (outcomes / visits)[:, 2])
    return Forecasts((outcomes / visits)[states], p_next_up[states])


@kernel
def _features(
    markets: Records, times: Integers, columns: Floats, into: NDArray[np.float32]
) -> Floats:
    """Fill in the book model's features. Returns the direction that each row is mirrored by."""
    market: Record = markets[0]
    directions = np.empty(len(times))
    for row in range(len(times)):
        mid, spread, bid_size, ask_size = columns[row]
        quote = Quote(times[row], mid, spread, bid_size, ask_size)
        follow_quote(market, quote, not follows_last(market, quote))
        flatten(features_of(market), into[row])
        directions[row] = market.direction
    return directions


def by_lightgbm(market: Market, python: Path) -> tuple[Forecasts, list[float]]:
    """Its forecasts from the book model's own features; its trees, and their µs in C."""
    ticks, features = market.ticks, np.empty((len(market.signs), FEATURES), np.float32)
    columns = np.array([ticks.prices, market.spreads, ticks.bid_sizes, ticks.ask_sizes]).T.copy()
    ways = _features(book.new()["market"].copy(), ticks.times_ns, columns, features)
    p_next_up = by_imbalance(market).p_next_up
    with tempfile.TemporaryDirectory() as folder:
        questions, forecasts = Path(folder, "questions.npz"), Path(folder, "forecasts.npz")
        np.savez(
            questions,
            features=features,
            imbalance_log_odds=ways * np.log(p_next_up / (1 - p_next_up)),
            moves=np.where(market.known, market.signs != 0, -1),
            continues=np.where(market.signs != 0, market.signs == ways, -1),
            next_continues=np.where(market.next_signs != 0, market.next_signs == ways, -1),
        )
        script = Path(__file__).with_name("order_book_peers.py")
        subprocess.run(
            [python, script, questions, forecasts], check=True, stdout=subprocess.DEVNULL
        )
        found = dict(np.load(forecasts))
    rises = (0.5 + ways * (found[name] - 0.5) for name in ("continues", "next_continues"))
    return _of_answers(found["moves"], *rises), [
        float(found["trees"]),
        float(found["microseconds"]),
    ]
