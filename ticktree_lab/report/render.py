"""Fills the templates. Jinja escapes everything but Plotly's own script."""

from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ticktree.results import Evaluation
from ticktree_lab.files.output import write_text
from ticktree_lab.report import charts, verdicts
from ticktree_lab.report.curves import Curve
from ticktree_lab.report.page import Page, TreeNode
from ticktree_lab.report.text import TextTable

if TYPE_CHECKING:
    from jinja2 import Environment

_MAX_ROWS = 200
_MAX_NODES = 121  # A full tree of depth 4.
_SYMBOLS = ("down", "flat", "up")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("ticktree_lab.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def write_report(path: str | PathLike[str], page: Page) -> None:
    """Write `page` as one HTML file that needs no network."""
    from plotly.offline import get_plotlyjs

    evaluation = page.evaluation
    by_market: dict[str, list[Curve]] = {}
    for curve in page.curves:
        by_market.setdefault(curve.dataset, []).append(curve)
    reports = verdicts.reports_of(evaluation, verdicts.leader(evaluation))
    tables = [
        verdicts.conditions(evaluation, most=_MAX_ROWS),
        verdicts.ranking(evaluation, most=_MAX_ROWS),
        verdicts.figures(evaluation, most=_MAX_ROWS),
    ]
    if evaluation.luck:
        tables.append(verdicts.luck(evaluation.luck, most=_MAX_ROWS))
    text = (
        _templates()
        .get_template("report.html.j2")
        .render(
            page=page,
            verdict=page.verdict or verdicts.verdict(evaluation),
            applicable=evaluation.rating.best is not None
            and all(each.edge for each in evaluation.luck),
            facts=_facts(evaluation) | dict(page.facts),
            gain_charts=[charts.gain_chart(curves, evaluation) for curves in by_market.values()],
            markets=len(reports),
            tables=[*tables, *page.tables],
            other_charts=_other_charts(page),
            tree=_top_of(page.tree),
            notes=page.notes[:_MAX_ROWS],
            plotly=get_plotlyjs(),
        )
    )
    write_text(Path(path), text)


def notebook_html(
    evaluation: Evaluation,
    *,
    verdict: str | None = None,
    facts: Mapping[str, str] | None = None,
    tables: Sequence[TextTable] = (),
) -> str:
    """The verdict and its tables without scripts, for a result's `_repr_html_`."""
    return (
        _templates()
        .get_template("notebook.html.j2")
        .render(
            verdict=verdict or verdicts.verdict(evaluation),
            facts=facts or {},
            tables=[*tables, *verdicts.tables(evaluation)],
        )
    )


def _facts(evaluation: Evaluation) -> dict[str, str]:
    name = verdicts.leader(evaluation)
    reports = verdicts.reports_of(evaluation, name)
    facts = {}
    if len(reports) == 1:
        label = "Net profit, before costs" if reports[0].before_costs else "Net profit"
        facts[label] = verdicts.amount(reports[0].net_profit)
        facts["Maximal drawdown"] = verdicts.amount(reports[0].max_drawdown)
    facts["Conditions met"] = f"{sum(r.conditions_met for r in reports)} of {6 * len(reports)}"
    facts["Trades"] = f"{sum(report.trades for report in reports):,}"
    facts["Samples"] = f"{sum(report.samples for report in reports):,}"
    return facts


def _other_charts(page: Page) -> list[charts.Chart]:
    found = []
    if page.gain_by_threshold:
        caption = "A real edge holds over a range of thresholds; a lone spike is usually luck."
        lines, label = page.gain_by_threshold, page.threshold_label
        found.append(charts.line_chart("Gain against threshold", caption, lines, label))
    if page.gain_by_cost:
        caption = "Where a line crosses zero, costs have taken the whole gain."
        lines, label = page.gain_by_cost, page.cost_label
        found.append(charts.line_chart("Gain against cost", caption, lines, label))
    if any(each.count for each in page.calibration):
        found.append(charts.calibration_chart(page.calibration))
    return found


def _top_of(tree: Sequence[TreeNode]) -> list[TreeNode]:
    """The shallowest nodes, each before its children."""
    top = sorted(tree, key=lambda node: len(node.path))[:_MAX_NODES]
    return sorted(top, key=lambda node: [_SYMBOLS.index(symbol) for symbol in node.path])
