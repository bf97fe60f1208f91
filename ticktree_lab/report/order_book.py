"""What a backtest says of the sizes in its quotes, and of what timing an order would save."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ticktree.durations import format_duration
from ticktree_lab.report.text import TextTable, cells, percent

if TYPE_CHECKING:
    from ticktree_lab.backtesting.order_timing import OrderTiming, Saving
    from ticktree_lab.backtesting.results import MarketResult

# In standard errors.
_CONVINCING = 2.0
# Missing sizes get a remark from this share of the ticks.
_NOTABLE_SHARE = 0.01


def remarks(markets: "Sequence[MarketResult]") -> list[str]:
    said = [sentence for market in markets for sentence in _sizes(market)]
    if len(markets) == 1 and markets[0].timing is not None:
        said.append(timing_remark(markets[0].timing))
    elif len(markets) == 1 and markets[0].settings.reads_book and markets[0].series.has_sizes:
        said.append(
            "What timing an order saves was not measured: that needs every quote with its time, "
            "no bar, and quotes for longer than the deadline."
        )
    return said


def _sizes(market: "MarketResult") -> list[str]:
    name, settings = market.series.name, market.settings
    if not settings.reads_book:
        unread = f"The {settings.model} model does not read the sizes in {name}; --model book does."
        return [unread] if market.series.has_sizes else []
    share = float(market.decisions.no_sizes.mean())
    if share < _NOTABLE_SHARE:
        return []
    where = f"{name} has" if share == 1 else f"{percent(share)} of the ticks of {name} have"
    return [
        f"{where} no sizes at the bid and the ask, so the book model forecast from prices alone."
    ]


def timing_remark(timing: "OrderTiming") -> str:
    saved, error = timing.advice
    opening = f"An order that must be made within {format_duration(timing.deadline_ns)}"
    if error is None:
        return f"{opening} saved {saved:.3f} of a spread, over too short a time to tell from luck."
    if saved <= _CONVINCING * error:
        return f"{opening} saved nothing beyond luck by following the advice to cross or wait."
    return f"{opening} saved {saved:.3f} of a spread by following the advice to cross or wait."


def timing_tables(markets: "Sequence[MarketResult]") -> list[TextTable]:
    timings = {market.series.name: market.timing for market in markets if market.timing}
    return [timing_table(timings)] if timings else []


def timing_table(timings: "dict[str, OrderTiming]") -> TextTable:
    """A row for each market."""
    first = next(iter(timings.values()))
    deadline, delay = format_duration(first.deadline_ns), format_duration(first.delay_ns)
    return TextTable(
        f"Spreads saved by timing an order within {deadline}",
        ["", "The model's advice", "Plain imbalance", "Mean spread"],
        [
            cells(name, _saved(each.advice), _saved(each.imbalance), f"{each.mean_spread:.3g}")
            for name, each in timings.items()
        ],
        [
            f"Against crossing at once, with a delay of {delay}, ± one standard error.",
            "Plain imbalance crosses once the order's own side shows twice the other's size.",
        ],
    )


def _saved(saving: "Saving") -> str:
    error = "" if saving.standard_error is None else f" ± {saving.standard_error:.3f}"
    return f"{saving.spreads:+.3f}{error}"
