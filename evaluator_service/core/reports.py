"""Turns a book's running sums into reports."""

import hashlib
import json
import math
from collections import namedtuple
from typing import Any, NamedTuple

from evaluator_service.core.arithmetic import TOLERANCE
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.ledger import AMOUNTS, COUNTS
from evaluator_service.core.unit_terms import DAY
from ticktree.datasets import Criteria
from ticktree.results import Condition, OpenTrade, Report

# A ledger as Python numbers, which are many times quicker to read than NumPy's.
_Ledger: Any = namedtuple("_Ledger", AMOUNTS + COUNTS)  # type: ignore[misc]

_UNTIMED_DAYS_A_YEAR = 252
_UNTIMED = "There are no times, so each sample counts as a day, with 252 to a year."
_BEFORE_COSTS = "No cost was given, so these figures are before costs."
_NO_C_I = "c_i is absent because trend_residual is 1 or less, so its logarithm is not positive."
_SMALL_RESIDUAL = "trend_residual is under 10, so the rating compares trend_slope in place of c_i."


class _Shared(NamedTuple):
    """What the reports of one data set have in common."""

    book: DatasetState
    criteria: Criteria
    samples: int
    days: int
    days_a_year: float
    timed: bool
    has_costs: bool
    position_limit: float
    position_limit_assumed: bool
    max_gain: float
    min_gain: float
    fingerprint: str


class _Trades(NamedTuple):
    total: int
    wins: int
    losses: int
    profit: float
    loss: float
    largest_win: float
    largest_loss: float
    open: OpenTrade | None


def final_percentage(gain: float, min_gain: float, max_gain: float) -> float | None:
    """FP = 100·(G − G_min) / (G_max − G_min), the paper's equation 5."""
    span = max_gain - min_gain
    return 100 * (gain - min_gain) / span if span > TOLERANCE * abs(max_gain) else None


def build_reports(book: DatasetState, criteria: Criteria) -> list[Report]:
    """One report for each approach, or none before the first sample."""
    if not book.samples:
        return []
    shared = _share(book, criteria)
    ledgers = map(_Ledger._make, book.ledgers.tolist())
    return [_report(*pair, shared) for pair in zip(book.market.approaches, ledgers, strict=True)]


def _share(book: DatasetState, criteria: Criteria) -> _Shared:
    market, state = book.market, book.state[0]
    calendar_days = int(state["last_time"]) // DAY - int(state["first_time"]) // DAY + 1
    known_limit = float(market.position_limit or state["largest_position"])
    limit = known_limit or 1.0
    highest, lowest = limit * max(state["best"].item()), limit * min(state["worst"].item())
    terms = [rate or 0 for rate in vars(market.costs).values()]
    terms += [market.max_gain, market.min_gain, *vars(criteria).values()]
    identity = book.samples, int(state["digest"]), [t if t is None else t + 0.0 for t in terms]
    return _Shared(
        book,
        criteria,
        book.samples,
        book.days,
        days_a_year=365.25 * book.days / calendar_days if state["timed"] else _UNTIMED_DAYS_A_YEAR,
        timed=bool(state["timed"]),
        has_costs=market.costs.given or bool(state["quoted"]),
        position_limit=limit,
        position_limit_assumed=not known_limit,
        max_gain=highest if market.max_gain is None else float(market.max_gain),
        min_gain=lowest if market.min_gain is None else float(market.min_gain),
        fingerprint=hashlib.sha256(json.dumps(identity, default=float).encode()).hexdigest()[:16],
    )


def _settle(amount: float, tolerance: float) -> float:
    return amount if abs(amount) > tolerance else 0.0


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _trades(ledger: Any, net: float) -> _Trades:
    """The closed trades, and the open one marked to the last price."""
    gain = _settle(net - ledger.settled, ledger.tolerance) if ledger.position else 0.0
    won, lost = (gain, 0.0) if gain > 0 else (0.0, gain)
    still_open = OpenTrade(ledger.position, ledger.entry_index, ledger.entry_price, gain)
    return _Trades(
        ledger.closed_trades + (ledger.position != 0),
        ledger.wins + (gain > 0),
        ledger.losses + (gain < 0),
        ledger.profit + ledger.profit_error + won,
        lost - (ledger.loss + ledger.loss_error),
        max(ledger.largest_win, won),
        min(-ledger.largest_loss, lost),
        still_open if ledger.position else None,
    )


def _sharpe_and_sortino(
    ledger: Any, net: float, shared: _Shared
) -> tuple[float | None, float | None]:
    """Mean daily gain over its deviation and over its downside deviation, for a year."""
    days, today = shared.days, net - ledger.day_open
    if days < 2:
        return None, None
    mean = net / days
    variance = (ledger.day_squares + today * today - net * mean) / (days - 1)
    downside = (ledger.day_loss_squares + (today * today if today < 0 else 0.0)) / days
    noise = ledger.tolerance * ledger.tolerance
    yearly = mean * math.sqrt(shared.days_a_year)
    return (
        yearly / math.sqrt(variance) if variance > noise + 1e-9 * mean * mean else None,
        yearly / math.sqrt(downside) if downside > noise else None,
    )


def _conditions(ledger: Any, net: float, trades: _Trades, limits: Criteria) -> list[Condition]:
    """The paper's Table 1. Money must clear its limit by more than rounding could."""
    tolerance, depth, days = ledger.tolerance, ledger.max_drawdown, ledger.drawdown_days
    deepest = net * limits.max_drawdown_fraction
    share = _ratio(trades.wins, trades.wins + trades.losses)
    factor = math.inf if trades.wins and not trades.losses else _ratio(trades.profit, -trades.loss)
    surplus = trades.profit + limits.profit_factor * trades.loss
    each = _ratio(net, trades.total)
    return [
        Condition("net_profit", net, limits.net_profit, net > limits.net_profit + tolerance),
        Condition("max_drawdown", depth, deepest, depth < deepest - tolerance),
        Condition("drawdown_days", days, limits.drawdown_days, days < limits.drawdown_days),
        Condition(
            "percent_profitable",
            share,
            limits.percent_profitable,
            share is not None and share > limits.percent_profitable,
        ),
        Condition(
            "profit_factor",
            factor,
            limits.profit_factor,
            factor is not None and surplus > max(tolerance, TOLERANCE * trades.profit),
        ),
        Condition(
            "profit_per_trade",
            each,
            limits.profit_per_trade,
            each is not None and net > limits.profit_per_trade * trades.total + tolerance,
        ),
    ]


def _report(approach: str, ledger: Any, shared: _Shared) -> Report:
    market, samples, tolerance = shared.book.market, shared.samples, ledger.tolerance
    net = _settle(ledger.gain + ledger.gain_error, tolerance)
    traded_value = market.costs.point_value * ledger.traded_value
    fees = (market.costs.commission or 0) * ledger.turnover
    fees += (market.costs.cost_bps or 0) * 1e-4 * traded_value
    gross = _settle(net + fees + ledger.slippage, tolerance + TOLERANCE * fees)
    trades = _trades(ledger, net)
    conditions = _conditions(ledger, net, trades, shared.criteria)
    met = sum([condition.passed for condition in conditions])
    sharpe, sortino = _sharpe_and_sortino(ledger, net, shared)
    slope = ledger.slope + ledger.slope_change if samples > 1 else 0.0
    residual = ledger.residual
    c_i = slope / math.log10(residual) if residual > 1 + max(tolerance, TOLERANCE) else None
    before_costs = not (shared.has_costs or ledger.filled)

    notes = [_BEFORE_COSTS] if before_costs else []
    if c_i is None:
        notes.append(_NO_C_I)
    if residual < 10 - tolerance:
        notes.append(_SMALL_RESIDUAL)
    if not shared.timed:
        notes.append(_UNTIMED)

    return Report(
        approach=approach,
        dataset=market.name,
        samples=samples,
        days=shared.days,
        before_costs=before_costs,
        net_profit=net,
        gain_before_costs=gross,
        total_cost=0.0 - fees,
        total_slippage=0.0 - ledger.slippage,
        turnover=ledger.turnover,
        break_even_cost=_ratio(gross, ledger.turnover),
        break_even_cost_bps=_ratio(1e4 * gross, traded_value),
        samples_long=ledger.samples_long,
        samples_short=ledger.samples_short,
        samples_flat=samples - ledger.samples_long - ledger.samples_short,
        trades=trades.total,
        winning_trades=trades.wins,
        losing_trades=trades.losses,
        gross_profit=trades.profit,
        gross_loss=trades.loss,
        percent_profitable=conditions[3].value,
        profit_factor=conditions[4].value,
        profit_per_trade=conditions[5].value,
        average_win=_ratio(trades.profit, trades.wins),
        average_loss=_ratio(trades.loss, trades.losses),
        largest_win=trades.largest_win or None,
        largest_loss=trades.largest_loss or None,
        open_trade=trades.open,
        max_drawdown=ledger.max_drawdown,
        drawdown_peak=ledger.drawdown_peak,
        drawdown_samples=ledger.drawdown_end - ledger.drawdown_peak,
        drawdown_samples_to_trough=ledger.drawdown_trough - ledger.drawdown_peak,
        drawdown_days=ledger.drawdown_days,
        drawdown_recovered=ledger.drawdown_trough <= ledger.peak_at,
        current_drawdown=ledger.peak - net if ledger.peak_at < samples else 0.0,
        underwater_samples=ledger.underwater_samples,
        underwater_days=ledger.underwater_days,
        trend_slope=slope,
        trend_intercept=net - ledger.above_trend - slope * samples,
        trend_residual=residual,
        c_i=c_i,
        sharpe_ratio=sharpe,
        sortino_ratio=sortino,
        position_limit=shared.position_limit,
        position_limit_assumed=shared.position_limit_assumed,
        max_gain=shared.max_gain,
        min_gain=shared.min_gain,
        max_gain_given=market.max_gain is not None,
        min_gain_given=market.min_gain is not None,
        final_percentage=final_percentage(net, shared.min_gain, shared.max_gain),
        flat_final_percentage=final_percentage(0.0, shared.min_gain, shared.max_gain),
        conditions=conditions,
        conditions_met=met,
        applicable=met == len(conditions),
        tolerance=tolerance,
        fingerprint=shared.fingerprint,
        notes=notes,
    )
