"""An evaluation in words and tables, for the terminal, the report and notebooks alike."""

from collections.abc import Callable, Sequence
from typing import Literal

from ticktree.results import Condition, Evaluation, Luck, RatedApproach, Report
from ticktree_lab.report.text import ABSENT, TextCell, TextTable, amount, percent, signed


def leader(evaluation: Evaluation) -> str:
    """The approach that the verdict is about: the best, or else the nearest."""
    rating = evaluation.rating
    return rating.best or rating.nearest or rating.approaches[0].name


def reports_of(evaluation: Evaluation, approach: str) -> list[Report]:
    return [report for report in evaluation.reports if report.approach == approach]


def verdict(evaluation: Evaluation) -> str:
    """The answer in one sentence."""
    name, approaches = leader(evaluation), evaluation.rating.approaches
    reports = reports_of(evaluation, name)
    met, total = sum(report.conditions_met for report in reports), 6 * len(reports)
    meets = (
        f"meets all {total} conditions" if met == total else f"meets {met} of {total} conditions"
    )
    facts = f"{_outcome(reports)} and {meets}"
    if met == total:
        among = f" the best of {len(approaches):,} approaches and is" if len(approaches) > 1 else ""
        sentence = f"{name!r} is{among} applicable: it {facts}"
    elif len(approaches) == 1:
        sentence = f"{name!r} is not applicable: it {facts}"
    else:
        kind = "efficient approach" if any(each.applicable for each in approaches) else "approach"
        sentence = f"No {kind} is applicable: the nearest, {name!r}, {facts}"
    doubted = any(not luck.edge for luck in evaluation.luck)
    if doubted and any(report.net_profit > 0 for report in reports):
        sentence += "; the tests of luck do not confirm an edge"
        sentence += " on every market" if len(reports) > 1 else ""
    return sentence + "."


def _outcome(reports: Sequence[Report]) -> str:
    costs = _costs(reports)
    if not any(report.trades for report in reports):
        return f"never trades ({costs})" if reports[0].before_costs else "never trades"
    if len(reports) > 1:
        gaining = sum(report.net_profit > 0 for report in reports)
        return f"gains on {gaining} of {len(reports)} markets {costs}"
    net = reports[0].net_profit
    result = f"{'gains' if net > 0 else 'loses'} {amount(abs(net))}" if net else "breaks even"
    return f"{result} on {reports[0].dataset} {costs}"


def _costs(reports: Sequence[Report]) -> str:
    uncosted = sum(report.before_costs for report in reports)
    if uncosted in (0, len(reports)):
        return "before costs" if uncosted else "after costs"
    return f"(before costs on {uncosted} of them)"


def _score(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def ranking(evaluation: Evaluation, most: int = 15) -> TextTable:
    """The approaches by mean final percentage, with doing nothing in its place among them."""
    rating, name = evaluation.rating, leader(evaluation)
    shown = [each for each in rating.approaches if each.rank <= most or each.name == name]
    markets = len(evaluation.reports) // len(rating.approaches)

    def row(approach: RatedApproach) -> list[TextCell]:
        reports = reports_of(evaluation, approach.name)
        gaining = sum(report.net_profit > 0 for report in reports)
        tone: Literal["strong", ""] = "strong" if approach.efficient_by_c_i else ""
        return [
            TextCell(str(approach.rank), tone),
            TextCell(approach.name, tone),
            TextCell(_score(approach.mfp), tone),
            signed(reports[0].net_profit) if markets == 1 else TextCell(f"{gaining} of {markets}"),
            TextCell(
                f"{approach.conditions_met} of {6 * markets}", "good" if approach.applicable else ""
            ),
            TextCell(_standing(approach), tone or "faint"),
        ]

    rows = [row(approach) for approach in shown]
    if (flat := rating.flat_mfp) is not None:
        place = sum(each.mfp is not None and each.mfp >= flat for each in shown)
        idle = ["", "(doing nothing)", _score(flat), "0" if markets == 1 else "", "", ""]
        rows.insert(place, [TextCell(text, "faint") for text in idle])
    caption = "Score: the mean final percentage, from 0 (the worst possible) to 100 (hindsight)."
    if hidden := len(rating.approaches) - len(shown):
        caption += f" {hidden:,} more approaches are not shown."
    gain = "Net profit" if markets == 1 else "Markets gained"
    headings = ["Rank", "Approach", "Score", gain, "Conditions", "Standing"]
    return TextTable(
        f"Ranking, {_costs(reports_of(evaluation, name))}", headings, rows, caption, (1, 5)
    )


def _standing(approach: RatedApproach) -> str:
    if approach.efficient_by_c_i:
        return "efficient"
    return f"behind {approach.dominated_by} in {'c_I' if approach.efficient_by_gain else 'gain'}"


def conditions(evaluation: Evaluation, approach: str | None = None, most: int = 40) -> TextTable:
    """The six conditions on each market, for the leader unless an approach is named."""
    name = leader(evaluation) if approach is None else approach
    reports = reports_of(evaluation, name)
    net, _, days, share, factor, each = (condition.limit for condition in reports[0].conditions)
    fractions = (r.conditions[1].limit / r.net_profit for r in reports if r.net_profit)
    depth = next((f"{100 * fraction:.3g}% of net" for fraction in fractions), "0")
    headings = [
        "Market",
        f"Net profit\n> {net:,g}",
        f"Drawdown\n< {depth}",
        f"Days down\n< {days:,g}",
        f"Winners\n> {100 * share:g}%",
        f"Profit factor\n> {factor:g}",
        f"Per trade\n> {each:,g}",
    ]
    rows = [[TextCell(r.dataset), *map(_condition, r.conditions)] for r in reports[:most]]
    return TextTable(
        f"The six conditions for {name!r}", headings, rows, _more_markets(reports, most)
    )


def _condition(condition: Condition) -> TextCell:
    forms: dict[str, Callable[[float | None], str]] = {
        "percent_profitable": percent,
        "drawdown_days": lambda days: f"{days:,.0f}",
    }
    text = forms.get(condition.name, amount)(condition.value)
    return TextCell(f"{text} ✓", "good") if condition.passed else TextCell(f"{text} ✗", "bad")


def _more_markets(reports: Sequence[object], most: int) -> str:
    return f"{len(reports) - most:,} more markets are not shown." if len(reports) > most else ""


def figures(evaluation: Evaluation, approach: str | None = None, most: int = 40) -> TextTable:
    """What traders look for beside the conditions."""
    name = leader(evaluation) if approach is None else approach
    reports = reports_of(evaluation, name)
    headings = ["Market", "Trades", "Gain before\ncosts", "Costs", "Break-even\ncost, bps"]
    headings += ["Sharpe", "c_I", "Score", "Doing\nnothing"]
    rows = [
        [
            TextCell(report.dataset),
            TextCell(f"{report.trades:,}"),
            signed(report.gain_before_costs),
            TextCell(
                ABSENT if report.before_costs else amount(report.total_cost + report.total_slippage)
            ),
            TextCell(amount(report.break_even_cost_bps)),
            TextCell(_score(report.sharpe_ratio)),
            TextCell(amount(report.c_i)),
            TextCell(_score(report.final_percentage)),
            TextCell(_score(report.flat_final_percentage), "faint"),
        ]
        for report in reports[:most]
    ]
    remarks = dict.fromkeys(note for report in reports[:most] for note in report.notes)
    caption = " ".join([*remarks, _more_markets(reports, most)]).strip()
    return TextTable(f"Figures for {name!r}", headings, rows, caption)


def luck(results: Sequence[Luck], most: int = 40) -> TextTable:
    headings = ["Market", "Approach", "Days", "Tried", "Deflated\nSharpe", "Chance of\noverfitting"]
    rows = [
        [
            TextCell(each.dataset),
            TextCell(each.approach or ABSENT),
            TextCell(f"{each.days:,}"),
            TextCell(f"{each.trials:,}"),
            TextCell(_score(each.deflated_sharpe_ratio)),
            TextCell(percent(each.overfitting_probability)),
            TextCell(ABSENT if each.spa_p_value is None else f"{each.spa_p_value:.3f}"),
            TextCell("yes", "good") if each.edge else TextCell("not shown", "bad"),
        ]
        for each in results[:most]
    ]
    headings += ["SPA\np-value", "Edge"]
    return TextTable("Is it more than luck?", headings, rows, _more_markets(results, most), (1,))


def tables(evaluation: Evaluation) -> list[TextTable]:
    """The tables that follow the verdict."""
    grids = [ranking(evaluation), conditions(evaluation), figures(evaluation)]
    return [*grids, luck(evaluation.luck)] if evaluation.luck else grids
