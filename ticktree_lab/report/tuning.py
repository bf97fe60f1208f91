"""A search in words and tables, for the terminal, the report and notebooks alike."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ticktree.durations import DAY, SECOND, format_duration
from ticktree_lab.report import rating_tables, tables, verdicts
from ticktree_lab.report.text import TextCell, TextTable, amount, decimal, percent, signed

if TYPE_CHECKING:
    from ticktree_lab.tuning.results import Tuning

_MOST_RANKED = 5


def verdict(result: "Tuning") -> str:
    """The answer in one sentence."""
    reports, tried = [final.report for final in result.final.values()], len(result.candidates)
    costs = "before costs" if any(each.before_costs for each in reports) else "after costs"
    gaining = sum(report.net_profit > 0 for report in reports)
    if len(reports) == 1 or not any(report.trades for report in reports):
        did = verdicts.outcome(reports[0])
    else:
        did = f"gains in {gaining} of {len(reports)} markets"
    who = f"the best of {tried:,} settings" if tried > 1 else "the one setting"
    who, unseen = f"{who}, {result.chosen}", "on the final stretch that the search never saw"
    if objection := verdicts.objection_clause(reports):
        return f"No edge shown {costs}: for {who}, the {objection}, which no order could earn."
    if not result.edge:
        doubt = f", but {_doubt(result)}" if gaining == len(reports) else ""
        return f"No edge shown {costs}: {who}, {did} {unseen}{doubt}."
    if any(map(verdicts.needs_prompt_fills, reports)):
        return f"An edge {costs}, but most of it needs instant fills: {who}, {did} {unseen}."
    return f"An edge {costs}: {who}, {did} {unseen}."


def _doubt(result: "Tuning") -> str:
    luck = result.luck
    if luck.too_short:
        return "the search is too short to tell it from luck"
    if verdicts.rated(result.search, result.chosen).objection:
        return "no order could have earned its gain in the search"
    if luck.doubted:
        return "the search's evidence is another setting's gain, which no order could earn"
    if luck.beats_flat and not luck.beats_holding:
        return "it is not shown to beat simply holding"
    return "luck is not ruled out"


def remarks(result: "Tuning") -> list[str]:
    """What a reader should know beside the verdict."""
    said = verdicts.cautions("the chosen setting", [each.report for each in result.final.values()])
    searched = result.search.reports
    if not any(report.trades for report in searched):
        said.append("No setting traded at all in the search.")
    elif not any(report.net_profit > 0 for report in searched):
        said.append("Every setting that traded lost money in the search.")
    elif result.luck.too_short:
        said.append("No setting traded for long enough to be tested against luck.")
    if failed := [e.objection for e in result.search.rating.approaches if e.objection]:
        causes = " or ".join(dict.fromkeys(map(verdicts.objection_words, failed)))
        said.append(f"Settings whose gain in the search is only {causes}: {len(failed):,}.")
    if not result.settings.costs.given:
        said.append("No cost was given, so the cost-aware style was not tried.")
    return [*said, *verdicts.mfp_leader(result.search, result.chosen)]


def all_tables(result: "Tuning") -> list[TextTable]:
    ranking = rating_tables.ranking(result.search, _MOST_RANKED)
    ranking = replace(ranking, title=f"{ranking.title}, in the search (flattered by choosing)")
    return [_final_stretch(result), _luck(result), _sections(result), ranking]


def _final_stretch(result: "Tuning") -> TextTable:
    in_bps = result.settings.unit == "bps"
    headings = ["Market", "From (UTC)", "Trades", "Before\ncosts", "Net\nprofit", "Filled\nlate"]
    headings += ["Holding", f"Break-even\ncost{', bps' * in_bps}", "Sharpe", "Conditions"]
    rows = [
        [
            TextCell(name),
            TextCell(f"{datetime.fromtimestamp(final.from_ns // SECOND, UTC):%Y-%m-%d}"),
            TextCell(f"{report.trades:,}"),
            signed(report.gain_before_costs),
            rating_tables.gain_cell(report),
            signed(report.late_net_profit),
            TextCell(amount(report.holding_profit)),
            TextCell(amount(report.break_even_cost_bps if in_bps else report.break_even_cost)),
            tables.sharpe_cell(report),
            TextCell(f"{report.conditions_met} of 6"),
        ]
        for name, final in result.final.items()
        for report in [final.report]
    ]
    costs = verdicts.costs_words([final.report for final in result.final.values()])
    return TextTable(
        f"The final stretch, {costs}", headings, rows, [tables.LATE, tables.HOLDING], (1,)
    )


def _luck(result: "Tuning") -> TextTable:
    luck = result.luck
    statistics = [final.t_statistic for final in result.final.values()]
    weakest = min(statistics, key=lambda statistic: statistic or 0.0)

    lines = [
        ("SPA p-value of the search", decimal(luck.spa_p_value, 3), "an edge needs under 0.05"),
        (
            "t-statistic of the final stretch" + ", weakest market" * (len(statistics) > 1),
            decimal(weakest),
            "an edge needs over 1.64",
        ),
        ("Deflated Sharpe ratio", decimal(luck.deflated_sharpe_ratio), "near 1 is good"),
        ("Probability of overfitting", percent(luck.overfitting_probability), "near 0 is good"),
    ]
    objections = [final.report.objection for final in result.final.values()]
    objections.append(verdicts.rated(result.search, result.chosen).objection)
    label, objection = "Objection", next(filter(None, objections), None)
    if not objection and luck.approach:
        label = "Objection to the search's steadiest gain"
        objection = verdicts.rated(result.search, luck.approach).objection
    if objection:
        lines.insert(0, (label, verdicts.objection_words(objection), "an edge needs none"))
    rows = [
        [TextCell(name), TextCell(value), TextCell(hint, "faint")] for name, value, hint in lines
    ]
    periods = (
        "days" if result.period_ns == DAY else f"periods of {format_duration(result.period_ns)}"
    )
    legend = [
        f"From the gains of {luck.trials:,} settings over {luck.days:,} {periods}.",
        "An edge must beat both staying flat and holding.",
    ]
    return TextTable("Is it more than luck?", ["", "", ""], rows, legend, (2,))


def _sections(result: "Tuning") -> TextTable:
    def gain(profits: dict[str, float]) -> TextCell:
        if len(profits) == 1:
            return signed(sum(profits.values()))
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
