"""The HTML report of an evaluation, which those of backtests and searches build on."""

from collections.abc import Sequence

import numpy as np

from evaluator_service.core.portfolio_history import PortfolioHistory, portfolio_history
from ticktree.datasets import Dataset
from ticktree.portfolios import Account, Portfolio
from ticktree.results import Evaluation, Report
from ticktree_lab.plurals import how_many
from ticktree_lab.report import (
    charts,
    performance,
    portfolio_tables,
    rating_tables,
    tables,
    verdicts,
)
from ticktree_lab.report.page import Chapter, Page
from ticktree_lab.report.text import amount, decimal, listed, money, percent

_MOST_ROWS = 200


def evaluation_page(
    evaluation: Evaluation, datasets: Sequence[Dataset], account: Account, name: str | None = None
) -> Page:
    """The page is about the approach `name`, by default the one that the verdict is about."""
    name = name or verdicts.leader(evaluation)
    reports = verdicts.reports_of(evaluation, name)
    # Markets that cannot be added up, such as those of two currencies, have a total each.
    results: list[Report | Portfolio] = [*portfolio_tables.portfolios_of(evaluation, name)]
    results = results or [*reports[: len(reports) == 1]]
    chapters, period = [], ""
    for result in results:
        apart = len(results) > 1
        course = portfolio_history(
            datasets, name, account=account, currency=result.currency if apart else None
        )
        period = period if apart else _period(course)
        if result.trades:
            own = [r for r in reports if not apart or r.dataset in _markets(result)]
            title = "Performance" + f" in {result.currency or 'no named currency'}" * apart
            if any(report.objection for report in own):
                title += " on paper only: no order could have earned this"
            panels = performance.panels(course, result, own, account.rates)
            chapters.append(Chapter(title, panels))

    by_market = charts.gain_charts(evaluation, datasets, name)
    costs = tables.costs(reports, _MOST_ROWS) if len(reports) > 1 else []
    chapters += [
        Chapter("Portfolio", portfolio_tables.portfolios(evaluation, name, _MOST_ROWS)),
        Chapter("Markets", [*by_market, tables.figures(reports, _MOST_ROWS), *costs]),
        Chapter(
            "Can it be trusted?",
            [
                *tables.checks(reports, _MOST_ROWS),
                *tables.luck(evaluation, _MOST_ROWS),
                *tables.challenges(evaluation, _MOST_ROWS),
            ],
        ),
        Chapter(
            "Zeman's rating",
            [
                rating_tables.conditions(evaluation, name, _MOST_ROWS),
                rating_tables.ranking(evaluation, _MOST_ROWS),
                *charts.dominance_charts(evaluation),
                *rating_tables.by_market(evaluation, _MOST_ROWS),
            ],
        ),
    ]
    markets = listed([report.dataset for report in reports], 6)
    return Page(
        title=f"Evaluation on {markets}",
        verdict=verdicts.verdict(evaluation),
        passed=evaluation.rating.best == name and verdicts.passes_luck(evaluation, name),
        remarks=verdicts.remarks(evaluation, datasets),
        subject=f"{name!r}{period}, {verdicts.costs_words(reports)}",
        facts=_facts(evaluation, reports, results[0] if len(results) == 1 else None),
        chapters=chapters,
    )


def _markets(result: Report | Portfolio) -> list[str]:
    return list(result.net_profits) if isinstance(result, Portfolio) else [result.dataset]


def _period(course: PortfolioHistory) -> str:
    if course.dates is None:
        return f", over {how_many(len(course.gain), 'sample')}"
    first, last = np.datetime_as_string(course.dates[[0, -1]])
    return f", on {first}" if first == last else f", from {first} to {last}"


def _facts(
    evaluation: Evaluation, reports: Sequence[Report], result: Report | Portfolio | None
) -> dict[str, str]:
    """A gain that no order could earn is labelled so, and gets no ratio to flatter it."""
    facts, standing = {}, verdicts.rated(evaluation, reports[0].approach)
    if result and standing.objection:
        facts["Objection"] = verdicts.objection_words(standing.objection)
        facts["Gain on paper only"] = money(result.net_profit, result.currency)
    elif result and result.trades:
        facts["Net profit"] = money(result.net_profit, result.currency)
        facts["Maximal drawdown"] = amount(result.max_drawdown)
        if isinstance(result, Portfolio) and result.returns:
            facts["Maximal drawdown"] = percent(result.returns.max_drawdown)
            facts["Growth a year"] = percent(result.returns.compound_growth)
        facts["Sharpe ratio"] = decimal(result.sharpe_ratio)
    facts["Trades"] = f"{sum(report.trades for report in reports):,}"
    facts["MFP"] = decimal(standing.mfp)
    facts["Conditions met"] = f"{standing.conditions_met} of {6 * len(reports)}"
    facts["Applicable"] = "yes" if standing.applicable else "no"
    return facts
