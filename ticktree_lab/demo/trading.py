"""Streams markets through a predictor, under each model and style."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import get_args

from ticktree.client.predictor import Predictor
from ticktree.datasets import Dataset
from ticktree.errors import InvalidInput
from ticktree.settings import PRICE_MODELS, Settings, Style
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.order_timing import OrderTiming, order_timing
from ticktree_lab.backtesting.series import suits_book
from ticktree_lab.backtesting.served import served_decisions
from ticktree_lab.demo.markets import DemoMarket
from ticktree_lab.settings_files import Options


def approaches(options: Options, markets: Sequence[DemoMarket]) -> dict[str, Settings]:
    """Every model that suits the markets in every style, or only those that the options name."""
    has_book = suits_book([market.series for market in markets], options)
    pairs = product(["book"] if has_book else PRICE_MODELS, get_args(Style))
    variants = ({"model": model, "style": style} | options for model, style in pairs)
    settings = (Settings.from_options(**variant) for variant in variants)
    return {f"{each.model} {each.style}": each for each in settings}


def trade(
    predictor: Predictor,
    market: DemoMarket,
    variants: dict[str, Settings],
    between: Callable[[], None],
) -> Dataset:
    """The market's accepted ticks with each approach's positions. Calls `between` for each."""
    series, targets = market.series, {}
    for approach, settings in variants.items():
        between()
        sized = settings.with_options(size=settings.size * market.size)
        try:
            decisions = served_decisions(predictor, sized, series.ticks, "demo")
        except InvalidInput as error:
            raise InvalidInput(f"{series.name}: {error}") from None
        targets[approach] = decisions.positions
    samples = BookedSamples.of(series, decisions.rows, decisions.flagged, sized)
    held = {approach: samples.filled(column) for approach, column in targets.items()}
    return samples.dataset(held, sized.costs, sized.size)


def time_orders(
    predictor: Predictor, markets: Sequence[DemoMarket], variants: dict[str, Settings]
) -> dict[str, OrderTiming]:
    """What the advice to cross or wait saves on each market, if the model gives any."""
    settings, timings = next(iter(variants.values())), {}
    for series in (market.series for market in markets if settings.reads_book):
        decisions = served_decisions(predictor, settings, series.ticks, "demo")
        if timing := order_timing(series.ticks, decisions, settings):
            timings[series.name] = timing
    return timings
