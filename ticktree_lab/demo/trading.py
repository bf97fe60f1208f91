"""Streams markets through a predictor, under each model and style."""

from collections.abc import Callable
from itertools import product
from typing import get_args

from ticktree.client.predictor import Predictor
from ticktree.datasets import Dataset
from ticktree.errors import InvalidInput
from ticktree.settings import Model, Settings, Style
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.served import served_decisions
from ticktree_lab.demo.markets import DemoMarket
from ticktree_lab.settings_files import Options


def approaches(options: Options) -> dict[str, Settings]:
    """Every model in every style, or only the model or style that the options name."""
    pairs = product(get_args(Model), get_args(Style))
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
    samples = BookedSamples.of(series, decisions.rows, decisions.flagged)
    held = {approach: samples.filled(column) for approach, column in targets.items()}
    return samples.dataset(held, sized.costs, sized.size)
