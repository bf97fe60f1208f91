"""How often the default style trades prices that bounce: `python -m studies.bounce DATA`.

DATA holds trades/ and intraday/. Each cell gives the trades at a cost of 0.1 bp without the bounce
gate, and then with it. The interleaved feeds are made here, from real prices.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from predictor_service.core.instrument import Instrument
from studies.model_scores import Floats, print_table, read_ticks, short_name, trades
from ticktree.settings import Settings
from ticktree.ticks import Ticks

TRADE_FILES = (
    "trades/BAC",
    "trades/IBM",
    "intraday/ES_trades",
    "intraday/YNDX_1m",
    "intraday/IBM_5m",
)
COPIED_FILES = ("USDJPY_1m", "EURUSD_1m", "SPXUSD_1m", "XAUUSD_1m", "BTCUSDT_5m", "IBM_1h")
HIGHER_BPS, TICKS_LATE = (2, 4), (1, 2, 3)


def without_and_with_gate(ticks: Ticks, model: str = "mixture") -> str:
    counts = []
    for gated in (False, True):
        instrument = Instrument(Settings(model=model, cost_bps=0.1), scored=False)
        with nullcontext() if gated else instrument.trusting_prices():
            counts.append(trades(instrument.observe(ticks)["decision"]["position"]))
    return f"{counts[0]:,} → {counts[1]:,}"


def interleaved(ticks: Ticks, copy: Floats) -> Ticks:
    """Each of the last ticks, followed at once by the copy's."""
    times, prices = ticks.times_ns[-len(copy) :], ticks.prices[-len(copy) :]
    return Ticks.of(np.repeat(times, 2), np.column_stack([prices, copy]).ravel())


def trade_rows(data: Path) -> Iterator[Sequence[str]]:
    for file in TRADE_FILES:
        ticks = read_ticks(data / f"{file}.csv.gz")
        yield short_name(file), without_and_with_gate(ticks), without_and_with_gate(ticks, "lz78")


def interleaved_rows(data: Path) -> Iterator[Sequence[str]]:
    for name in COPIED_FILES:
        ticks = read_ticks(data / f"intraday/{name}.csv.gz")
        copies = [ticks.prices * (1 + 1e-4 * higher) for higher in HIGHER_BPS]
        copies += [ticks.prices[:-late] for late in TICKS_LATE]
        yield name, *(without_and_with_gate(interleaved(ticks, copy)) for copy in copies)


def main(data: Path) -> None:
    print_table("Trade prices", ("File", "mixture", "lz78"), trade_rows(data))
    copies = [f"{each} bp higher" for each in HIGHER_BPS] + [f"{each} late" for each in TICKS_LATE]
    print_table("A market interleaved with a copy", ("Market", *copies), interleaved_rows(data))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
