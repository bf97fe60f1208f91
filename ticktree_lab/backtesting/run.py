"""`backtest`: the service's own engine over past prices, then the evaluator."""

import math
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from predictor_service.core.engine import Records
from predictor_service.core.instrument import Instrument, decisions_of
from predictor_service.core.models import lz78
from predictor_service.core.restyling import Restyler
from predictor_service.core.symbols import NO_SYMBOL
from ticktree.datasets import Column, Criteria
from ticktree.decisions import Decisions
from ticktree.durations import format_duration
from ticktree.errors import InvalidInput, Unsupported
from ticktree.instruments import InstrumentInfo
from ticktree.results import Report
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.results import Backtest, StyleResult, TreeFigures
from ticktree_lab.backtesting.series import Series, series_of
from ticktree_lab.backtesting.served import served_decisions
from ticktree_lab.evaluation import evaluate
from ticktree_lab.settings_files import Options, overlay

if TYPE_CHECKING:
    from ticktree import Evaluator, Predictor

STYLES = ("cost-aware", "aggressive", "defensive")


def backtest(
    prices: Any,
    times: ArrayLike | None = None,
    *,
    settings: Settings | None = None,
    leverage: float = 1.0,
    name: str | None = None,
    bids: ArrayLike | None = None,
    asks: ArrayLike | None = None,
    held_positions: ArrayLike | None = None,
    rebase: ArrayLike | None = None,
    criteria: Criteria | None = None,
    evaluator: "str | Evaluator | None" = None,
    predictor: "str | Predictor | None" = None,
    **options: Any,
) -> Backtest:
    """Predict, then learn, tick by tick, and book what each style would have made.

    >>> result = backtest([100, 101, 102, 103], model="lz78", threshold_bps=1, commission=0.5)
    >>> result.styles["aggressive"].report.net_profit
    1.5

    `prices` is a column, a data frame or a file's path. `options` are named as on the command
    line, such as `bar="2m"` and `cost_bps=1`, and change `settings`. Every style runs unless one
    is named, as `settings` does; cost-aware runs only if a cost is given.
    """
    if not (isinstance(leverage, Real) and 0 < leverage < math.inf):
        raise InvalidInput(f"leverage must be above 0 and finite, not {leverage!r}.")
    variants = style_variants(merged_options(settings, options))
    series = series_of(
        prices, times, name, bids=bids, asks=asks, held_positions=held_positions, rebase=rebase
    )
    lead, ticks = variants[0], series.ticks
    series.check_times_for(lead)
    _check_hours_can_act(lead, ticks)

    instrument = Instrument(lead)
    restyler = Restyler(instrument, variants[1:])
    rows = instrument.observe(ticks)
    decisions = decisions_of(rows)
    columns = [decisions.positions.copy(), *restyler.follow(rows, ticks.held_positions) * lead.size]
    if predictor is not None:
        columns = _served_positions(predictor, variants, ticks, decisions)
    targets = {
        each.style: column.astype(float) for each, column in zip(variants, columns, strict=True)
    }

    samples = BookedSamples.of(series, decisions.rows, rows["decision"]["flagged"])
    dataset, late_dataset = (
        samples.dataset(
            {style: fill(each) for style, each in targets.items()}, lead.costs, lead.size
        )
        for fill in (samples.filled, samples.filled_late)
    )
    on_time, late = (
        evaluate(each, criteria=criteria, evaluator=evaluator) for each in (dataset, late_dataset)
    )
    info = instrument.describe()
    return Backtest(
        series=series,
        settings=lead,
        leverage=leverage,
        threshold=info.threshold,
        threshold_down=info.threshold_down,
        flagged=info.flagged_ticks,
        styles={
            style: StyleResult(
                on_time.report(style),
                late.report(style),
                daily_return(on_time.report(style), samples.prices, lead, leverage),
                positions,
            )
            for style, positions in targets.items()
        },
        scores=info.lifetime_scores,
        tree=_tree_figures(series, info, rows),
        decisions=replace(decisions, positions=targets[lead.style]),
        samples=samples,
        dataset=dataset,
        evaluation=on_time,
        instrument=instrument,
    )


def merged_options(settings: Settings | None, options: Options) -> Options:
    given = {name: value for name, value in options.items() if value is not None}
    return overlay(settings.to_options() if settings else {}, given)


def style_variants(options: Options) -> list[Settings]:
    """The settings of the named style, or else of each style that the costs allow."""
    if "style" in options:
        return [Settings.from_options(**options)]
    base = Settings.from_options(**options, style="aggressive")
    return [base.with_options(style=style) for style in STYLES[not base.costs.given :]]


def daily_return(
    report: Report, prices: Column, settings: Settings, leverage: float
) -> float | None:
    """The mean daily gain over the capital: a position's mean value, divided by the leverage."""
    if prices.min() <= 0:
        return None
    value = settings.size * settings.costs.point_value * float(prices.mean())
    return leverage * report.net_profit / report.days / value


def _tree_figures(series: Series, info: InstrumentInfo, rows: Records) -> TreeFigures:
    settings = info.settings
    if info.threshold is None:
        return TreeFigures(1, None, None, 0.0)
    if settings.model != "lz78" or settings.threshold is None or not settings.learning:
        # Rows have no symbols for a warm-up, so run again with the thresholds that it measured.
        known: Options = {"threshold": info.threshold, "threshold_down": info.threshold_down}
        twin = Instrument(replace(settings, model="lz78", learning=True, **known))
        rows = twin.observe(series.ticks)
        info = twin.describe()
    symbols = rows["symbol"][~rows["decision"]["flagged"]]
    moved = symbols != NO_SYMBOL
    symbols[moved] = np.random.default_rng(0).permutation(symbols[moved])
    shuffled = lz78.compression_ratio(lz78.grow_tree(symbols)[0])
    return TreeFigures(info.nodes, info.compression_ratio, shuffled, info.internal_node_ratio)


def _check_hours_can_act(settings: Settings, ticks: Ticks) -> None:
    """Only a price can close a position, so one must be due within the margin before a close."""
    if settings.hours and settings.hours.flat_before_close_ns and len(ticks.times_ns) > 1:
        spacing = int(np.median(np.diff(ticks.times_ns)))
        if spacing > max(settings.hours.flat_before_close_ns, settings.bar_ns):
            step = format_duration(spacing)
            raise InvalidInput(
                f"Prices are {step} apart, too far to go flat before each close; "
                f"set bar or flat_before_close to {step}."
            )


def _served_positions(
    predictor: "str | Predictor", variants: list[Settings], ticks: Ticks, own: Decisions
) -> list[Any]:
    """Each variant's positions, from a scratch instrument on a server."""
    from ticktree import Predictor

    with Predictor(predictor) if isinstance(predictor, str) else nullcontext(predictor) as client:
        served = [served_decisions(client, each, ticks, "backtest") for each in variants]
    if not all(np.array_equal(each.rows, own.rows) for each in served):
        raise Unsupported("The predictor accepted other ticks than this release does.")
    return [each.positions for each in served]
