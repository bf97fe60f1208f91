"""The prices that the demo streams."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ticktree.errors import InvalidInput, Unsupported
from ticktree_lab import simulated, simulated_book
from ticktree_lab.backtesting.series import TickSeries, series_of
from ticktree_lab.files import ReadOptions, read_prices

# Each market's name, and that of its file among the `arch` package's data.
_PACKAGED = {"S&P 500": "sp500", "NASDAQ": "nasdaq", "WTI": "wti"}
_SIMULATED_BARS = 20_000
_SIMULATED_QUOTES = 30_000
_POSITION_VALUE = 100_000


@dataclass(frozen=True)
class DemoMarket:
    series: TickSeries
    size: float = 1.0


@dataclass(frozen=True)
class MarketGroup:
    """Markets that are ranked together. Real and simulated ones never are."""

    title: str
    markets: list[DemoMarket]
    notes: tuple[str, ...] = ()


def from_file(path: Path, reading: ReadOptions) -> MarketGroup:
    series = series_of(read_prices(path, reading))
    if not series.timed:
        raise InvalidInput(f"{path} has no times, and an instrument needs one for each tick.")
    return MarketGroup(f"Prices from {path.name}", [DemoMarket(series)], series.notes)


def real() -> MarketGroup:
    # Importing arch would load pandas, SciPy and statsmodels, only to find three files.
    arch = find_spec("arch")
    if arch is None or arch.origin is None:
        raise Unsupported("The demo's prices come with the arch package, which is not installed.")
    markets = []
    for name, stem in _PACKAGED.items():
        path = Path(arch.origin).parent / "data" / stem / f"{stem}.csv.gz"
        file = read_prices(path, ReadOptions(date_order="mdy"))
        markets.append(_sized(series_of(file, name=name)))
    sizing = f"A position is worth about {_POSITION_VALUE:,} at its market's mean price."
    return MarketGroup(
        "Real prices: daily closes that come with the arch package", markets, (sizing,)
    )


def planted() -> MarketGroup:
    bars = simulated.planted(_SIMULATED_BARS, seed=0)
    market = _sized(series_of(bars.prices, bars.times, "simulated"))
    return MarketGroup("SIMULATED prices: two-minute bars with a planted pattern", [market])


def order_book() -> MarketGroup:
    quotes = simulated_book.queues(_SIMULATED_QUOTES, seed=0)
    market = _sized(series_of(quotes, name="simulated book"))
    return MarketGroup("SIMULATED order book: queues that grow and shrink at random", [market])


def _sized(series: TickSeries) -> DemoMarket:
    """Whole units worth about the same on every market, so that sums of money compare."""
    return DemoMarket(series, float(round(_POSITION_VALUE / series.ticks.prices.mean())))
