"""The sections of a search's HTML report. Its headline figures are those of the final stretch."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ticktree_lab.backtesting.run import backtest
from ticktree_lab.report import Line, Page, gain_curves
from ticktree_lab.report import tuning as wording
from ticktree_lab.report.backtest_page import cost_section, model_sections

if TYPE_CHECKING:
    from ticktree_lab.tuning.results import Tuning


def page(result: "Tuning") -> Page:
    finals, unit = list(result.final.values()), result.settings.unit
    evaluation, first = result.final_evaluation, finals[0]
    if not result.edge:  # A page is headed as a success if its rating has a best approach.
        evaluation.rating.best, evaluation.rating.nearest = None, result.chosen
    return Page(
        evaluation,
        gain_curves([final.dataset for final in finals], evaluation),
        title="Tuning: the final stretch",
        verdict=result.verdict,
        facts={"Settings tried": f"{len(result.candidates):,}"},
        tables=[
            wording.final_table(result),
            wording.luck_table(result),
            *wording.search_tables(result),
        ],
        gain_by_threshold=_gain_by_threshold(result),
        threshold_label=f"Threshold in the search, {unit}",
        notes=[
            *wording.remarks(result),
            f"Calibration and the tree are of all of {first.series.name}.",
            *(note for final in finals for note in final.series.notes),
        ],
        **cost_section({name: final.report for name, final in result.final.items()}, unit),
        **model_sections(backtest(first.series.ticks, settings=first.settings)),
    )


def _gain_by_threshold(result: "Tuning") -> list[Line]:
    """The candidates that differ from the chosen one only in their thresholds, with a = b."""
    chosen = result.candidates[result.chosen]
    neighbours = sorted(
        (each.threshold, name)
        for name, each in result.candidates.items()
        if each.threshold is not None
        and each == replace(chosen, threshold=each.threshold, threshold_down=None)
    )
    if len(neighbours) < 2:
        return []
    thresholds, names = zip(*neighbours, strict=True)
    return [
        Line(market, thresholds, [result.search.report(name, market).net_profit for name in names])
        for market in result.final
    ]
