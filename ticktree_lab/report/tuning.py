"""A search in words and tables, for the terminal, the report and notebooks alike."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ticktree.durations import DAY, SECOND, format_duration
from ticktree_lab.report import verdicts
from ticktree_lab.report.backtests import (
    bounces,
    costs_of,
    late_remark,
    needs_prompt_fills,
    outcome,
)
from ticktree_lab.report.text import ABSENT, TextCell, TextTable, amount, percent, signed

if TYPE_CHECKING:
    from ticktree_lab.tuning.results import FinalStretch, Tuning

_MOST_RANKED = 5


def verdict(result: "Tuning") -> str:
    """The answer in one sentence."""
    reports, tried = [final.report for final in result.final.values()], len(result.candidates)
    costs = "before costs" if any(each.before_costs for each in reports) else "after costs"
    gaining = sum(report.net_profit > 0 for report in reports)
    if len(reports) == 1 or not any(report.trades for report in reports):
        did = outcome(reports[0])
    else:
        did = f"gains in {gaining} of {len(reports)} markets"
    who = f"the best of {tried:,} settings" if tried > 1 else "the one setting"
    story = f"{who}, {result.chosen}, {did} on the final stretch that the search never saw"
    if result.edge:
        if any(bounces(final.dataset.prices) for final in _fleeting(result)):
            return f"An edge on paper {costs}, which looks like bid-ask bounce: {story}."
        if _fleeting(result):
            return f"An edge {costs}, but most of it needs instant fills: {story}."
        return f"An edge {costs}: {story}."
    doubt = ", but luck is not ruled out" if gaining == len(reports) else ""
    return f"No edge shown {costs}: {story}{doubt}."


def _fleeting(result: "Tuning") -> "list[FinalStretch]":
    finals = result.final.values()
    return [final for final in finals if needs_prompt_fills(final.report, final.late_report)]


def remarks(result: "Tuning") -> list[str]:
    """What a reader should know beside the verdict."""
    said = []
    if fleeting := _fleeting(result):
        said.append(late_remark(max((final.dataset.prices for final in fleeting), key=bounces)))
    if not any(report.trades for report in result.search.reports):
        said.append("No setting traded at all in the search.")
    elif not any(report.net_profit > 0 for report in result.search.reports):
        said.append("Every setting that traded lost money in the search.")
    elif result.luck.spa_p_value is None:
        said.append("No setting traded for long enough to be tested against luck.")
    if not result.settings.costs.given:
        said.append("No cost was given, so the cost-aware style was not tried.")
    return said


def final_table(result: "Tuning") -> TextTable:
    in_bps = result.settings.unit == "bps"
    headings = ["Market", "From (UTC)", "Trades", "Before\ncosts", "Net\nprofit", "Filled\nlate"]
    headings += [f"Break-even\ncost{', bps' * in_bps}", "Sharpe", "Conditions"]
    rows = [
        [
            TextCell(name),
            TextCell(f"{datetime.fromtimestamp(final.from_ns // SECOND, UTC):%Y-%m-%d}"),
            TextCell(f"{report.trades:,}"),
            signed(report.gain_before_costs),
            signed(report.net_profit),
            signed(final.late_report.net_profit),
            TextCell(amount(report.break_even_cost_bps if in_bps else report.break_even_cost)),
            TextCell(amount(report.sharpe_ratio)),
            TextCell(f"{report.conditions_met} of 6"),
        ]
        for name, final in result.final.items()
        for report in [final.report]
    ]
    costs = costs_of(next(iter(result.final.values())).report)
    return TextTable(f"The final stretch, {costs}", headings, rows, left=(1,))


def luck_table(result: "Tuning") -> TextTable:
    luck = result.luck
    statistics = [final.t_statistic for final in result.final.values()]
    weakest = min(statistics, key=lambda statistic: statistic or 0.0)

    def figure(value: float | None, form: str) -> str:
        return ABSENT if value is None else format(value, form)

    lines = [
        ("SPA p-value of the search", figure(luck.spa_p_value, ".3f"), "an edge needs under 0.05"),
        (
            "t-statistic of the final stretch" + ", weakest market" * (len(statistics) > 1),
            figure(weakest, ".2f"),
            "an edge needs over 1.64",
        ),
        ("Deflated Sharpe ratio", figure(luck.deflated_sharpe_ratio, ".2f"), "near 1 is good"),
        ("Probability of overfitting", percent(luck.overfitting_probability), "near 0 is good"),
    ]
    rows = [
        [TextCell(name), TextCell(value), TextCell(hint, "faint")] for name, value, hint in lines
    ]
    periods = (
        "days" if result.period_ns == DAY else f"periods of {format_duration(result.period_ns)}"
    )
    caption = f"From the gains of {luck.trials:,} settings over {luck.days:,} {periods}."
    return TextTable("Is it more than luck?", ["", "", ""], rows, caption, (2,))


def search_tables(result: "Tuning") -> list[TextTable]:
    ranking = verdicts.ranking(result.search, _MOST_RANKED)
    title = f"{ranking.title}, in the search (flattered by choosing)"
    return [_sections(result), replace(ranking, title=title)]


def _sections(result: "Tuning") -> TextTable:
    def gain(profits: dict[str, float]) -> TextCell:
        if len(profits) == 1:
            return signed(*profits.values())
        return TextCell(f"{sum(profit > 0 for profit in profits.values())} of {len(profits)}")

    rows = [
        [TextCell(str(s.number)), TextCell(s.candidate), gain(s.net_profits)]
        for s in result.sections
    ]
    totals = {name: sum(s.net_profits[name] for s in result.sections) for name in result.final}
    rows.append([TextCell("all"), TextCell(""), gain(totals)])
    title = {
        "walk-forward": "Walk-forward: each section traded by the best of those before it",
        "cross-validation": "Cross-validation: each section traded by a model of the other seven",
    }[result.method]
    heading = "Net profit" if len(result.final) == 1 else "Markets gained"
    return TextTable(title, ["Section", "Setting", heading], rows, left=(1,))
