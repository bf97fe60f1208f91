"""A search's HTML report. Its headline figures are those of the final stretch."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ticktree.portfolios import Account
from ticktree_lab.report import model_charts, tuning
from ticktree_lab.report.evaluation_page import evaluation_page
from ticktree_lab.report.model_charts import GainLine
from ticktree_lab.report.page import Chapter, Page, Panel

if TYPE_CHECKING:
    from ticktree_lab.backtesting.results import ModelRun
    from ticktree_lab.tuning.results import Tuning


def tuning_page(result: "Tuning", run: "ModelRun") -> Page:
    """`run` is that of the chosen settings over all of the first market."""
    finals, unit = list(result.final.values()), result.settings.unit
    page = evaluation_page(result.final_evaluation, [each.dataset for each in finals], Account())
    search: list[Panel] = [
        *tuning.all_tables(result),
        *model_charts.threshold_chart(_neighbours(result), f"Threshold in the search, {unit}"),
        *model_charts.cost_chart({name: each.report for name, each in result.final.items()}, unit),
    ]
    model = model_charts.model_panels(run)
    return replace(
        page,
        title="Tuning: the final stretch",
        verdict=tuning.verdict(result),
        passed=result.edge,
        remarks=tuning.remarks(result),
        facts={**page.facts, "Settings tried": f"{len(result.candidates):,}"},
        chapters=[Chapter("The search", search), *page.chapters, Chapter("The model", model)],
        notes=[
            f"Calibration and the tree are of all of {run.series.name}.",
            *(note for final in finals for note in final.series.notes),
        ],
    )


def _neighbours(result: "Tuning") -> list[GainLine]:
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
        GainLine(market, thresholds, [result.search.report(n, market).net_profit for n in names])
        for market in result.final
    ]
