"""A backtest's HTML report: that of its evaluation, and chapters on the styles and the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ticktree_lab.report import backtests, model_charts, order_book
from ticktree_lab.report.evaluation_page import evaluation_page
from ticktree_lab.report.explained import ExplainedEvaluation
from ticktree_lab.report.page import Chapter, Page
from ticktree_lab.report.text import listed

if TYPE_CHECKING:
    from ticktree_lab.backtesting.results import MarketResult


def backtest_page(
    evaluation: ExplainedEvaluation,
    markets: "Sequence[MarketResult]",
    gains_by_threshold: Mapping[float, Mapping[str, float]],
) -> Page:
    """`gains_by_threshold` are each style's on the only market, and are empty for several."""
    style, first = backtests.leading_style(evaluation), markets[0]
    page = evaluation_page(evaluation, evaluation.datasets, evaluation.account, style)
    alone = len(markets) == 1
    model = [backtests.model_table(markets), *(model_charts.model_panels(first) if alone else [])]
    styles = [_styles(first, gains_by_threshold)] if alone else []
    timing = [Chapter("Timing", [table]) for table in order_book.timing_tables(markets)]
    return replace(
        page,
        title=f"Backtest of {listed([market.series.name for market in markets], 6)}",
        verdict=backtests.verdict(evaluation, markets),
        remarks=backtests.remarks(evaluation, markets),
        chapters=[*page.chapters, *styles, *timing, Chapter("The model", model)],
        notes=[*(note for market in markets for note in market.series.notes), *evaluation.notes],
    )


def _styles(market: "MarketResult", gains: Mapping[float, Mapping[str, float]]) -> Chapter:
    lines = [
        model_charts.GainLine(style, list(gains), [each[style] for each in gains.values()])
        for style in market.styles
        if gains
    ]
    reports = {name: style.report for name, style in market.styles.items()}
    by_threshold = model_charts.threshold_chart(lines, f"Threshold, {market.settings.unit}")
    by_cost = model_charts.cost_chart(reports, market.settings.unit)
    return Chapter("Styles", [backtests.styles_table(market), *by_threshold, *by_cost])
