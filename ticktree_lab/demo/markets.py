"""The prices that the demo streams."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ticktree.errors import InvalidInput, Unsupported
from ticktree.ticks import Ticks
from ticktree_lab import simulated
from ticktree_lab.files import ReadOptions, read_prices

# Each market's name, and that of its file among the `arch` package's data.
_PACKAGED = {"S&P 500": "sp500", "NASDAQ": "nasdaq", "WTI": "wti"}
_SIMULATED_BARS = 20_000
_POSITION_VALUE = 100_000


@dataclass(frozen=True)
class Market:
    name: str
    ticks: Ticks
    size: float = 1.0


@dataclass(frozen=True)
class Group:
    """Markets that are ranked together. Real and simulated ones never are."""

    title: str
    markets: list[Market]
    notes: tuple[str, ...] = ()


def from_file(path: Path, reading: ReadOptions) -> Group:
    file = read_prices(path, reading)
    if file.times_ns is None:
        raise InvalidInput(f"{path} has no times, and an instrument needs one for each tick.")
    ticks = Ticks.of(file.times_ns, file.prices, bids=file.bids, asks=file.asks, rebase=file.rebase)
    return Group(f"Prices from {path.name}", [Market(file.name, ticks)], file.notes)


def real() -> Group:
    # Importing arch would load pandas, SciPy and statsmodels, only to find three files.
    arch = find_spec("arch")
    if arch is None or arch.origin is None:
        raise Unsupported("The demo's prices come with the arch package, which is not installed.")
    markets = []
    for name, stem in _PACKAGED.items():
        path = Path(arch.origin).parent / "data" / stem / f"{stem}.csv.gz"
        file = read_prices(path, ReadOptions(date_order="mdy"))
        assert file.times_ns is not None
        markets.append(_sized(name, Ticks.of(file.times_ns, file.prices)))
    sizing = f"A position is worth about {_POSITION_VALUE:,} at its market's mean price."
    return Group("Real prices: daily closes that come with the arch package", markets, (sizing,))


def planted() -> Group:
    market = _sized("simulated", Ticks.of(*simulated.planted(_SIMULATED_BARS, seed=0)))
    return Group("SIMULATED prices: two-minute bars with a planted pattern", [market])


def _sized(name: str, ticks: Ticks) -> Market:
    """Whole units worth about the same on every market, so that sums of money compare."""
    return Market(name, ticks, float(round(_POSITION_VALUE / ticks.prices.mean())))
