"""Zeman's rating as tables, in the paper's words, each with a line that explains it."""

from collections.abc import Callable
from dataclasses import replace

from ticktree.results import Condition, Evaluation, RatedApproach, Report
from ticktree_lab.report import verdicts
from ticktree_lab.report.text import (
    TextCell,
    TextTable,
    Tone,
    amount,
    decimal,
    not_shown,
    percent,
    signed,
)

MFP = (
    "MFP, the mean final percentage, puts the gain between the worst possible (0) and hindsight's "
    "best (100)."
)
C_I = (
    "c_I, the increase coefficient, is the gain's slope over its roughness: high is a steady rise."
)
DOMINANCE = (
    "One approach dominates another if it is worse on no market and better on one; an efficient "
    "approach is dominated by none, in gain and then in c_I."
)
APPLICABILITY = (
    "Applicability needs all six conditions on every market, and a gain that orders could earn."
)
_SLOPE = "* The gain is almost a straight line, so the rating compares its slope in place of c_I."
# Below this residual the rating divides the slope by 1, not by the residual's logarithm.
_SMALL_RESIDUAL = 10


def compared_c_i(report: Report) -> float:
    """What the rating compares."""
    return report.trend_slope if _by_slope(report) else report.c_i or 0.0


def _by_slope(report: Report) -> bool:
    return report.trend_residual < _SMALL_RESIDUAL and bool(report.trend_slope)


def _c_i(report: Report) -> TextCell:
    return TextCell(amount(compared_c_i(report)) + "*" * _by_slope(report))


def shown_approaches(evaluation: Evaluation, most: int) -> list[RatedApproach]:
    """The first by MFP, and any other that the verdict may name."""
    named = verdicts.leader(evaluation), verdicts.rating_choice(evaluation)
    return [e for e in evaluation.rating.approaches if e.rank <= most or e.name in named]


def _tone(approach: RatedApproach) -> Tone:
    return "strong" if approach.efficient_by_c_i else ""


def ranking(evaluation: Evaluation, most: int = 15) -> TextTable:
    """The approaches by MFP, with doing nothing in its place among them."""
    rating, markets = evaluation.rating, verdicts.market_count(evaluation)
    shown = shown_approaches(evaluation, most)
    gains = ["Net profit", "c_I"] if markets == 1 else ["Markets\ngained"]
    headings = ["Rank", "Approach", "MFP", *gains, "Conditions", "Applicable", "Dominance"]

    def row(approach: RatedApproach) -> list[TextCell]:
        reports, tone = verdicts.reports_of(evaluation, approach.name), _tone(approach)
        gaining = TextCell(f"{sum(report.net_profit > 0 for report in reports)} of {markets}")
        return [
            TextCell(str(approach.rank), tone),
            TextCell(approach.name, tone),
            TextCell(decimal(approach.mfp), tone),
            *([gain_cell(reports[0]), _c_i(reports[0])] if markets == 1 else [gaining]),
            TextCell(f"{approach.conditions_met} of {6 * markets}"),
            applicable_cell(approach),
            TextCell("efficient", tone)
            if approach.efficient_by_c_i
            else TextCell(verdicts.dominance_words(evaluation, approach), "faint"),
        ]

    rows = [row(approach) for approach in shown]
    if (flat := rating.flat_mfp) is not None:
        place = sum(each.mfp is not None and each.mfp >= flat for each in shown)
        idle = ["", "(doing nothing)", decimal(flat), *[""] * (len(headings) - 3)]
        rows.insert(place, [TextCell(text, "faint") for text in idle])
    legend = [MFP, DOMINANCE]
    if markets == 1:
        legend += [C_I, *_slope_note([row[4] for row in rows])]
    legend += not_shown(len(rating.approaches), len(shown), "approaches")
    costs = verdicts.costs_words(verdicts.reports_of(evaluation, shown[0].name))
    left = 1, len(headings) - 2, len(headings) - 1
    return TextTable(f"Ranking by MFP, {costs}", headings, rows, legend, left)


def gain_cell(report: Report) -> TextCell:
    """A gain that fails is not shown as a good thing."""
    return TextCell(amount(report.net_profit)) if report.objection else signed(report.net_profit)


def applicable_cell(judged: RatedApproach | Report) -> TextCell:
    if judged.objection:
        return TextCell(f"no: {judged.objection}", "bad")
    return TextCell("yes", "good") if judged.applicable else TextCell("no")


def _slope_note(column: list[TextCell]) -> list[str]:
    return [_SLOPE] if any(cell.text.endswith("*") for cell in column) else []


def by_market(evaluation: Evaluation, most: int = 40) -> list[TextTable]:
    """Gain and c_I of each approach on each market. With one market, the ranking has both."""
    markets = verdicts.market_count(evaluation)
    if markets == 1:
        return []
    shown = shown_approaches(evaluation, most)
    reports = [verdicts.reports_of(evaluation, each.name)[:most] for each in shown]
    headings = ["Approach", *(report.dataset for report in reports[0])]
    cuts = not_shown(len(evaluation.rating.approaches), len(shown), "approaches")
    cuts += not_shown(markets, most, "markets")

    def table(title: str, cell: Callable[[Report], TextCell]) -> TextTable:
        rows = [
            [TextCell(approach.name, _tone(approach)), *map(cell, own)]
            for approach, own in zip(shown, reports, strict=True)
        ]
        return TextTable(title, headings, rows, cuts)

    c_i = table("c_I on each market", _c_i)
    slope = _slope_note([cell for row in c_i.rows for cell in row[1:]])
    gain = table(f"Gain on each market, {verdicts.costs_words(reports[0])}", gain_cell)
    return [gain, replace(c_i, legend=[C_I, *slope, *cuts])]


def conditions(evaluation: Evaluation, approach: str, most: int = 40) -> TextTable:
    """The six conditions on each market."""
    reports = verdicts.reports_of(evaluation, approach)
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
    legend = [
        APPLICABILITY,
        f'"Per trade > {each:,g}" is in money, so it depends on the position\'s size and currency.',
        *not_shown(len(reports), most, "markets"),
    ]
    return TextTable(f"Applicability of {approach!r}: the six conditions", headings, rows, legend)


def _condition(condition: Condition) -> TextCell:
    forms: dict[str, Callable[[float | None], str]] = {
        "percent_profitable": percent,
        "drawdown_days": lambda days: decimal(days, 0),
    }
    text = forms.get(condition.name, amount)(condition.value)
    return TextCell(f"{text} ✓", "good") if condition.passed else TextCell(f"{text} ✗", "bad")
