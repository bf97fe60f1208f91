"""The booked samples that nothing can change any more, which luck and portfolios add up."""

from collections.abc import Iterator
from typing import NamedTuple

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.dataset_state import DatasetState
from ticktree.datasets import Samples


class FinalRows(NamedTuple):
    """Consecutive samples. `curves` (G_t) and `positions` have a row for each approach.

    Without times, a sample's time and its date are both its index.
    """

    times: Integers
    dates: Integers
    moves: Floats
    curves: Floats
    positions: Floats


class FinalRowReader:
    """Books samples, and holds back a wild last price until the next says if it was real."""

    def __init__(self, state: DatasetState) -> None:
        self._state = state
        self._in_doubt = _last_sample(state) if state.in_doubt else None

    def add(self, samples: Samples) -> Iterator[FinalRows]:
        for block in self._state.add_by_block(samples, curves=True):
            if self._in_doubt and block.revised is not None:
                self._in_doubt.curves[:, 0] = block.revised
                self._in_doubt.moves[0] = block.revised_move
            yield from self.finish()
            times = block.times if len(block.times) else block.dates
            rows = FinalRows(times, block.dates, block.moves, block.curves, block.positions)
            if self._state.in_doubt:
                self._in_doubt = _last_sample(self._state)
                rows = FinalRows._make(column[..., :-1].copy() for column in rows)
            if len(rows.times):
                yield rows

    def finish(self) -> Iterator[FinalRows]:
        """A last price that nothing took back stays booked."""
        rows, self._in_doubt = self._in_doubt, None
        if rows:
            yield rows


def _last_sample(state: DatasetState) -> FinalRows:
    market, ledgers = state.market_state, state.ledgers[:, None]
    index = market["samples"] - 1
    return FinalRows(
        market["last_time"].copy() if market["timed"][0] else index,
        market["last_date"].copy() if market["timed"][0] else index,
        market["last_move"].copy(),
        ledgers["gain"] + ledgers["gain_error"],
        ledgers["position"] / market["split_factor"],
    )
