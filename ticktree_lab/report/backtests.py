"""A backtest in words and tables, for the terminal, the report and notebooks alike."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from predictor_service.core.symbols import BASIS_POINT
from ticktree.decisions import Reason
from ticktree.durations import format_duration
from ticktree.results import Report
from ticktree_lab.backtesting.periods import t_statistic
from ticktree_lab.report.text import ABSENT, TextCell, TextTable, amount, percent, signed

if TYPE_CHECKING:
    from ticktree_lab.backtesting.results import Backtest

# Cost-aware is asked for its reasons when it is flat for at least this share of the ticks.
_MOSTLY = 0.9
# In standard errors: about the 5% level for the best of three styles.
_CONVINCING = 2.0


def costs_of(report: Report) -> str:
    return "before costs" if report.before_costs else "after costs"


def outcome(report: Report) -> str:
    if not report.trades:
        return "stays flat"
    net = report.net_profit
    return f"{'gains' if net > 0 else 'loses'} {amount(abs(net))}" if net else "breaks even"


def needs_prompt_fills(report: Report, late_report: Report) -> bool:
    """Whether late fills take most of a gain."""
    return report.net_profit > max(0, 2 * late_report.net_profit)


def bounces(prices: ArrayLike) -> bool:
    """Whether a change of price is more often reversed than continued."""
    signs = np.sign(np.diff(prices))
    signs = signs[signs != 0]
    return bool((signs[1:] * signs[:-1]).sum() < 0)


def late_remark(prices: ArrayLike) -> str:
    if not bounces(prices):
        return "Late fills take most of the gain, so it needs orders filled as the price arrives."
    remark = (
        "Late fills take most of the gain. That is how bid-ask bounce looks, which no order can "
        "earn: test with quotes, or with half the spread as a cost."
    )
    if (unchanged := float(np.mean(np.diff(prices) == 0))) > 0.5:
        remark += (
            f" {unchanged:.0%} of prices repeat the one before, so even a late fill is often at "
            "the price that gave the signal."
        )
    return remark


def _most_gainful(result: "Backtest") -> str:
    return max(result.styles, key=lambda name: result.styles[name].report.net_profit)


def verdict(result: "Backtest") -> str:
    """The answer in one sentence."""
    name = _most_gainful(result)
    best = result.styles[name]
    where = f"on {result.series.name} {costs_of(best.report)}"
    if best.report.net_profit <= 0:
        if len(result.styles) == 1:
            return f"The {name} style {outcome(best.report)} {where}."
        each = [f"{style} {outcome(own.report)}" for style, own in result.styles.items()]
        return f"No style makes money {where}: {', '.join(each)}."
    sentence = f"The {name} style {outcome(best.report)} {where}"
    if best.daily_return is not None:
        sentence += f", or {_rate(best.daily_return)} a day"
    late = f"and {outcome(best.late_report)}"
    if needs_prompt_fills(best.report, best.late_report):
        late = late.replace("and", "but").replace("gains", "gains only")
    return f"{sentence}, {late} if each fill comes one {_step(result)} late."


def remarks(result: "Backtest") -> list[str]:
    """What a reader should know beside the verdict."""
    said = []
    lead = result.styles[result.settings.style].report
    if any(needs_prompt_fills(s.report, s.late_report) for s in result.styles.values()):
        said.append(late_remark(result.samples.prices))
    if result.styles[best := _most_gainful(result)].report.net_profit > 0:
        t = t_statistic(result.history(best).daily_gains)
        if t is not None and t < _CONVINCING:
            said.append(f"Luck could give this: the mean daily gain is {t:.1f} standard errors.")
    if result.threshold is None:
        said.append(
            "The data ended before the warm-up of 1,000 moves and a whole day, so nothing was "
            f"traded; give threshold_{result.settings.unit} (--threshold-{result.settings.unit})."
        )
    elif result.settings.style == "cost-aware" and lead.samples_flat >= _MOSTLY * lead.samples:
        said.append(_why_flat(result, lead))
    if not result.settings.costs.given:
        charged = "nothing is charged" if lead.before_costs else "only the quoted spread is charged"
        absent = " and cost-aware does not run" if len(result.styles) > 1 else ""
        said.append(f"No cost was given, so {charged}{absent}.")
    if result.flagged:
        said.append(f"Bad prints, neither learned, traded nor booked: {result.flagged:,}.")
    return said


def _why_flat(result: "Backtest", report: Report) -> str:
    reasons, opening = result.decisions.reasons, "Cost-aware stayed flat"
    if report.trades:
        opening += f" at {report.samples_flat:,} of {report.samples:,} ticks"
    unpaid = reasons == Reason.EDGE_BELOW_COST
    if unpaid.any():
        largest = float(np.abs(result.decisions.expected_moves[unpaid]).max())
        unit = "bps" if result.settings.unit == "bps" else "in price"
        return (
            f"{opening}: it saw an edge that did not pay at {percent(float(unpaid.mean()))} of "
            f"ticks, where it expected a move of at most {largest:.2g} {unit} and a round trip "
            f"costs about {_round_trip(result):.2g}."
        )
    if (reasons == Reason.NO_EDGE).any():
        return (
            f"{opening}: the moves that followed its forecasts did not differ from chance "
            "by enough to prove a direction."
        )
    return f"{opening}: the warm-up and the trading hours left it no time to trade."


def _round_trip(result: "Backtest") -> float:
    """The mean cost of entering and leaving, in the unit of moves."""
    costs, tape = result.settings.costs, result.samples
    price = float(np.abs(tape.prices).mean())
    cost = ((costs.commission or 0) + (costs.slippage or 0)) / costs.point_value
    cost += (costs.cost_bps or 0) * BASIS_POINT * price
    if tape.bids is not None and tape.asks is not None:
        cost += float(np.maximum(tape.asks - tape.bids, 0).mean()) / 2
    return 2 * cost / (price * BASIS_POINT if result.settings.unit == "bps" else 1.0)


def _step(result: "Backtest") -> str:
    return "bar" if result.settings.bar_ns else "tick"


def _rate(fraction: float | None) -> str:
    if fraction is None:
        return ABSENT
    return f"{fraction:+.3%}" if fraction else "0"


def tables(result: "Backtest") -> list[TextTable]:
    return [_styles(result), _model(result)]


def _styles(result: "Backtest") -> TextTable:
    styles = list(result.styles.values())
    reports = [style.report for style in styles]
    costed, in_bps = not reports[0].before_costs, result.settings.unit == "bps"
    levered = f", leverage {result.leverage:g}" if result.leverage != 1 else ""
    lines = {"Gain before costs": [signed(each.gain_before_costs) for each in reports]}
    if costed:
        lines["Costs"] = [
            TextCell(amount(each.total_cost + each.total_slippage)) for each in reports
        ]
        lines["Gain after costs"] = [signed(each.net_profit) for each in reports]
    lines |= {
        f"  if each fill is one {_step(result)} late": [
            signed(style.late_report.net_profit) for style in styles
        ],
        f"Break-even cost, {'bps' if in_bps else 'money'} one way": [
            TextCell(amount(each.break_even_cost_bps if in_bps else each.break_even_cost))
            for each in reports
        ],
        f"Daily return{levered}": [TextCell(_rate(style.daily_return)) for style in styles],
        "Sharpe ratio": [TextCell(amount(each.sharpe_ratio)) for each in reports],
        "Maximal drawdown": [TextCell(amount(each.max_drawdown)) for each in reports],
        "Trades": [TextCell(f"{each.trades:,}") for each in reports],
        "Winning trades": [TextCell(percent(each.percent_profitable)) for each in reports],
        "Ticks with a position": [
            TextCell(percent(1 - r.samples_flat / r.samples)) for r in reports
        ],
        "Conditions met": [TextCell(f"{each.conditions_met} of 6") for each in reports],
    }
    bar_ns = result.settings.bar_ns
    unit = f"bars of {format_duration(bar_ns)}" if bar_ns else "ticks"
    days = f" on {reports[0].days:,} days" if result.series.timed else ", each counted as a day"
    return TextTable(
        f"Styles, {costs_of(reports[0])}",
        ["", *result.styles],
        [[TextCell(label), *cells] for label, cells in lines.items()],
        f"{result.ticks:,} {unit}{days}. Money is for a position of {result.settings.size:g}.",
    )


def _model(result: "Backtest") -> TextTable:
    scores, tree = result.scores, result.tree
    lines = {}
    if result.threshold is not None:
        unit = "bps" if result.settings.unit == "bps" else "price"
        lines = {
            f"Thresholds up / down, {unit}": f"{result.threshold:.4g} / {result.threshold_down:.4g}"
        }
    lines["Moves scored"] = f"{scores.moves:,.0f}"
    if scores.moves:
        lines |= {
            "Skill over frequencies, millibits a move": f"{scores.skill_millibits:+.1f}",
            "  of which: moves?": f"{scores.move_skill_millibits:+.1f}",
            "  of which: which way?": f"{scores.direction_skill_millibits:+.1f}",
            "Right about the symbol": percent(scores.hit_rate),
            "Right about the way, when it moved": percent(scores.direction_hit_rate),
            "Brier score": f"{scores.brier_score:.4f}",
            "Calibration error": f"{scores.calibration_error:.2%}",
        }
    if tree.compression_ratio is not None:
        ratios = f"{tree.compression_ratio:.3f} / {tree.shuffled_compression_ratio:.3f}"
        lines["Compression ratio, real / shuffled"] = ratios
        lines["Internal node ratio"] = f"{tree.internal_node_ratio:.3f}"
    return TextTable(
        f"The {result.settings.model} model",
        ["", ""],
        [[TextCell(label), TextCell(text)] for label, text in lines.items()],
        'Only skill in "which way?" can make money.',
    )
