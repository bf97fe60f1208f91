"""The tables that follow an evaluation's verdict."""

from collections.abc import Sequence

from ticktree.results import Evaluation, Report
from ticktree_lab.report import portfolio_tables, rating_tables, verdicts
from ticktree_lab.report.text import (
    ABSENT,
    TextCell,
    TextTable,
    amount,
    cells,
    decimal,
    from_columns,
    not_shown,
    percent,
    signed,
)

LATE = "Filled late: the same positions, each taken one sample later."
SPREAD = "Hidden spread: what trade prices show of a bid-ask spread that no cost has covered."
HOLDING = "Holding: keeping the same average position throughout, before costs."

_COST_KINDS = {
    "Commission": "total_commission",
    "Fees in basis points": "total_bps_fees",
    "Fees per order": "total_order_fees",
    "Fees of the fills": "total_fill_fees",
    "Spread and slippage": "total_slippage",
    "Funding": "total_funding",
    "Borrowing": "total_borrowing",
}


def all_tables(evaluation: Evaluation, name: str | None = None) -> list[TextTable]:
    """What the terminal and notebooks show of the approach `name`, by default the leader."""
    name = name or verdicts.leader(evaluation)
    reports = verdicts.reports_of(evaluation, name)
    return [
        *portfolio_tables.portfolios(evaluation, name),
        *portfolio_tables.returns_by_month(evaluation, name),
        rating_tables.ranking(evaluation),
        *rating_tables.by_market(evaluation),
        rating_tables.conditions(evaluation, name),
        *checks(reports),
        figures(reports),
        *(costs(reports) if len(costs_by_kind(reports)) > 1 else []),
        *luck(evaluation),
        *challenges(evaluation),
    ]


def checks(reports: Sequence[Report], most: int = 40) -> list[TextTable]:
    """The sceptic's figures for one approach, if it traded."""
    if not any(report.trades for report in reports):
        return []
    shown = reports[:most]
    columns = {
        "Market": cells(*(report.dataset for report in shown)),
        "Net profit": [rating_tables.gain_cell(report) for report in shown],
        "Filled\nlate": [signed(report.late_net_profit) for report in shown],
        "After hidden\nspread": [signed(report.net_profit_after_spread) for report in shown],
        "Holding": [signed(report.holding_profit) for report in shown],
        "Moves on the\nright side": cells(*(percent(report.hit_rate) for report in shown)),
        "Objection": [objection_cell(report) for report in shown],
    }
    legend = [LATE, SPREAD, HOLDING, *not_shown(len(reports), most, "markets")]
    title = f"Checks on the gain of {reports[0].approach!r}"
    return [from_columns(title, columns, legend, "Objection")]


def objection_cell(report: Report) -> TextCell:
    if report.objection:
        return TextCell(verdicts.objection_words(report.objection), "bad")
    return TextCell("none" if report.net_profit > 0 else ABSENT)


def sharpe_cell(report: Report) -> TextCell:
    """A gain that fails gets no ratio to flatter it."""
    return TextCell(ABSENT if report.objection else decimal(report.sharpe_ratio))


def figures(reports: Sequence[Report], most: int = 40) -> TextTable:
    """What traders look for beside the conditions."""
    shown = reports[:most]
    columns = {
        "Market": cells(*(report.dataset for report in shown)),
        "Trades": cells(*(f"{report.trades:,}" for report in shown)),
        "Gain before\ncosts": [signed(report.gain_before_costs) for report in shown],
        "Costs": cells(
            *(ABSENT if r.before_costs else amount(r.total_cost + r.total_slippage) for r in shown)
        ),
        "Break-even\ncost, bps": cells(*(amount(report.break_even_cost_bps) for report in shown)),
        "Sharpe": [sharpe_cell(report) for report in shown],
        "Final\npercentage": cells(*(decimal(report.final_percentage) for report in shown)),
        "Doing\nnothing": [TextCell(decimal(r.flat_final_percentage), "faint") for r in shown],
    }
    legend = [*notes_of(shown), *not_shown(len(reports), most, "markets")]
    return from_columns(f"Figures for {reports[0].approach!r}", columns, legend)


def notes_of(reports: Sequence[Report]) -> list[str]:
    """The evaluator's notes, once each. An objection's own is first, and the verdict has it."""
    return list(dict.fromkeys(note for r in reports for note in r.notes[bool(r.objection) :]))


def costs_by_kind(reports: Sequence[Report]) -> dict[str, list[float]]:
    """Each kind of cost that arose, on each market. What was paid is negative."""
    kinds = {kind: [getattr(r, field) for r in reports] for kind, field in _COST_KINDS.items()}
    return {kind: amounts for kind, amounts in kinds.items() if any(amounts)}


def costs(reports: Sequence[Report], most: int = 40) -> list[TextTable]:
    shown = reports[:most]
    if not (kinds := costs_by_kind(shown)):
        return []
    columns = {
        "Market": cells(*(report.dataset for report in shown)),
        "Gain before costs": [signed(report.gain_before_costs) for report in shown],
        **{kind: cells(*map(amount, amounts)) for kind, amounts in kinds.items()},
        "Net profit": [rating_tables.gain_cell(report) for report in shown],
    }
    if any(report.currency for report in shown):
        columns["Currency"] = cells(*(report.currency or ABSENT for report in shown))
    return [
        from_columns(
            f"Costs of {reports[0].approach!r} by kind",
            columns,
            not_shown(len(reports), most, "markets"),
        )
    ]


def luck(evaluation: Evaluation, most: int = 40) -> list[TextTable]:
    if not (shown := evaluation.luck[:most]):
        return []
    columns = {
        "Market": cells(*(each.dataset for each in shown)),
        "Approach": cells(*(each.approach or ABSENT for each in shown)),
        "Days": cells(*(f"{each.days:,}" for each in shown)),
        "Tried": cells(*(f"{each.trials:,}" for each in shown)),
        "Deflated\nSharpe": cells(*(decimal(each.deflated_sharpe_ratio) for each in shown)),
        "Chance of\noverfitting": cells(*(percent(e.overfitting_probability) for e in shown)),
        "SPA\np-value": cells(*(decimal(each.spa_p_value, 3) for each in shown)),
        "Edge": [
            TextCell("yes", "good") if e.edge else TextCell(f"no: {verdicts.why_no_edge(e)}", "bad")
            for e in shown
        ],
    }
    legend = [
        "Each row tests the approach with the strongest evidence on that market.",
        "SPA p-value: how often luck alone would let one of the approaches tried, on some market, "
        "beat both staying flat and holding by as much. An edge needs under 0.05.",
        "The deflated Sharpe (near 1 is good) and the chance of overfitting decide nothing.",
        *not_shown(len(evaluation.luck), most, "markets"),
    ]
    return [from_columns("Is it more than luck?", columns, legend, "Approach", "Edge")]


def challenges(evaluation: Evaluation, most: int = 40) -> list[TextTable]:
    if not (shown := sorted(evaluation.challenges, key=lambda each: bool(each.dataset))[:most]):
        return []
    columns = {
        "Challenger": cells(*(each.approach for each in shown)),
        "Market": cells(*(each.dataset or f"(total) {each.currency}".strip() for each in shown)),
        "Days": cells(*(f"{each.days:,}" for each in shown)),
        "Lead": [signed(each.lead) for each in shown],
        "p-value": cells(*(decimal(each.p_value, 3) for each in shown)),
        "Better": [
            TextCell(verdicts.challenge_answer(e), "good" if e.better else "") for e in shown
        ],
    }
    legend = not_shown(len(evaluation.challenges), most, "tests")
    return [from_columns(f"Against {shown[0].against!r}", columns, legend, "Market", "Better")]
