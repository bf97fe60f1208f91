"""Turns a data set's running sums into reports."""

import hashlib
import json
import math
from collections import namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evaluator_service.core.arithmetic import TOLERANCE
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.horizons import repeats_itself
from evaluator_service.core.limits import further_terms
from evaluator_service.core.prices import JUDGING_MOVES
from evaluator_service.core.ratios import sharpe_and_sortino
from evaluator_service.core.records import LEDGER, MARKET
from evaluator_service.core.sceptic import (
    MarketEvidence,
    hidden_half_spread,
    objection,
    runs_cancel_out,
    unpaid_spread,
)
from evaluator_service.core.unit_terms import UNTIMED_DAYS_A_YEAR
from ticktree.datasets import Criteria, Market
from ticktree.days import days_a_year
from ticktree.results import BOUNCE, LOOK_AHEAD, WILD_PRICE, Condition, OpenTrade, Report


def _reader(kind: np.dtype[Any]) -> Callable[[Any], Any]:
    """Names a record's values as Python numbers, which are far quicker to read than NumPy's."""
    named: Any = namedtuple
    make: Callable[[Any], Any] = named("Record", kind.names)._make
    return make


_read_ledger, _read_market = _reader(LEDGER), _reader(MARKET)
_read_bounce, _read_quotes = _reader(MARKET["bounce"]), _reader(MARKET["quotes"])

_OBJECTIONS = {
    BOUNCE: "No order could have earned this gain: the prices bounce between an unseen bid and"
    " ask, and crossing that spread costs more than all of it.",
    LOOK_AHEAD: "No order could have earned this gain: the positions are right about what comes"
    " next too often for anything but look-ahead. Each may use only the prices up to its own.",
    WILD_PRICE: "Most of this gain comes from the last price, which is so far from the one before"
    " that it may be a bad print. It will stand if the next price does not come back.",
}
_UNTIMED = "There are no times, so each sample counts as a day, with 252 to a year."
_BEFORE_COSTS = "No cost was given, so these figures are before costs."
_NO_C_I = "c_I is absent: the trend's residual is 1 or less, so its logarithm is not positive."
_SMALL_RESIDUAL = "The trend's residual is under 10, so the rating uses its slope in place of c_I."
_PRICED_BY_FILLS = (
    "The only prices are the fills' own, so whatever a position lost between two fills is hidden:"
    " the drawdown may be far deeper, days with no fill are left out, and an open trade is valued"
    " at the last fill."
)
_WILD_PRICES = "Wild prices that came straight back were not booked: {:,}."
_IN_DOUBT = "The last price is far from the one before. It is booked, unless the next comes back."
_BAD_QUOTES = "Quotes with an empty, placeholder or stub side kept the last good spread: {:,}."
_UNEXAMINED = (
    "The first {:,} samples are from a checkpoint of an earlier release. Orders, late fills, the"
    " hidden spread, holding and the hit rate cover only the samples since."
)


class _Shared(NamedTuple):
    """What the reports of one data set have in common."""

    market: Market
    sums: Any
    criteria: Criteria
    evidence: MarketEvidence
    days_a_year: float
    has_costs: bool
    position_limit: float
    position_limit_assumed: bool
    max_gain: float
    min_gain: float
    in_doubt: bool
    fingerprint: str
    notes: list[str]


def final_percentage(gain: float, min_gain: float, max_gain: float) -> float | None:
    """FP = 100·(G − G_min) / (G_max − G_min), the paper's equation 5."""
    span = max_gain - min_gain
    return 100 * (gain - min_gain) / span if span > TOLERANCE * abs(max_gain) else None


def build_reports(state: DatasetState, criteria: Criteria) -> list[Report]:
    """One report for each approach, or none before the first sample."""
    if not state.samples:
        return []
    shared = _share(state, criteria)
    ledgers = map(_read_ledger, state.ledgers.tolist())
    return [_report(*pair, shared) for pair in zip(state.market.approaches, ledgers, strict=True)]


def _fingerprint(market: Market, sums: Any, criteria: Criteria) -> str:
    terms = [rate or 0 for rate in vars(market.costs).values()]
    terms += [market.max_gain, market.min_gain, *vars(criteria).values()]
    numbers = [term if term is None else term + 0.0 for term in terms]
    identity = [sums.samples, sums.digest, numbers, *further_terms(market)]
    return hashlib.sha256(json.dumps(identity, default=float).encode()).hexdigest()[:16]


def _market_notes(state: DatasetState, sums: Any) -> list[str]:
    notes = [] if sums.timed else [_UNTIMED]
    if state.market.priced_by_fills:
        notes.append(_PRICED_BY_FILLS)
    if sums.wild_prices:
        notes.append(_WILD_PRICES.format(sums.wild_prices))
    if state.in_doubt:
        notes.append(_IN_DOUBT)
    if sums.bad_quotes:
        notes.append(_BAD_QUOTES.format(sums.bad_quotes))
    if sums.unexamined_samples:
        notes.append(_UNEXAMINED.format(sums.unexamined_samples))
    return notes


def _share(state: DatasetState, criteria: Criteria) -> _Shared:
    market, sums = state.market, _read_market(state.market_state.item())
    known_limit = float(market.position_limit or sums.largest_position)
    limit = known_limit or 1.0
    bounce = _read_bounce(sums.bounce)
    half_spread = hidden_half_spread(bounce.half_spread, bounce.reversion)
    is_last_suspect = state.in_doubt and bounce.nonzero_moves >= JUDGING_MOVES
    charges = market.fee_per_order, market.borrow_rate
    return _Shared(
        market,
        sums,
        criteria,
        MarketEvidence(
            market.costs.point_value,
            0.0 if _read_quotes(sums.quotes).spread or market.priced_by_fills else half_spread,
            bounce.reversion,
            sums.samples / sums.days if sums.timed else math.inf,
            market.spread_charged,
            market.priced_by_fills,
            runs_cancel_out(sums),
            repeats_itself(sums),
            sums.last_move / sums.split_factor if is_last_suspect else 0.0,
        ),
        days_a_year=days_a_year(sums.first_date, sums.last_date, sums.days)
        if sums.timed
        else float(UNTIMED_DAYS_A_YEAR),
        has_costs=market.costs.given or bool(sums.quoted) or charges != (None, None),
        position_limit=limit,
        position_limit_assumed=not known_limit,
        max_gain=limit * max(sums.best) if market.max_gain is None else float(market.max_gain),
        min_gain=limit * min(sums.worst) if market.min_gain is None else float(market.min_gain),
        in_doubt=state.in_doubt,
        fingerprint=_fingerprint(market, sums, criteria),
        notes=_market_notes(state, sums),
    )


def _settle(amount: float, tolerance: float) -> float:
    return amount if abs(amount) > tolerance else 0.0


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _write_costs(report: Report, ledger: Any, shared: _Shared) -> None:
    market, costs = shared.market, shared.market.costs
    traded_value = costs.point_value * ledger.traded_value
    report.total_commission = 0.0 - (costs.commission or 0) * ledger.turnover
    report.total_bps_fees = 0.0 - (costs.cost_bps or 0) * 1e-4 * traded_value
    report.total_order_fees = 0.0 - (market.fee_per_order or 0) * ledger.orders
    report.total_fill_fees = 0.0 - ledger.fill_fees
    report.total_funding = 0.0 - ledger.funding - ledger.fill_funding
    report.total_borrowing = 0.0 - ledger.borrowing - ledger.fill_borrowing
    fees = report.total_commission + report.total_bps_fees + report.total_order_fees
    carry = report.total_funding + report.total_borrowing
    report.total_cost = fees + report.total_fill_fees + carry
    report.total_slippage = 0.0 - ledger.slippage
    report.total_dividends = ledger.dividends
    gross = report.net_profit - report.total_cost + ledger.slippage
    report.gain_before_costs = gross = _settle(gross, ledger.tolerance - TOLERANCE * fees)
    report.before_costs = not (shared.has_costs or ledger.filled or ledger.fill_fees or carry)
    report.turnover, report.orders = ledger.turnover, ledger.orders
    report.break_even_cost = _ratio(gross + carry, ledger.turnover)
    report.break_even_cost_bps = _ratio(1e4 * (gross + carry), traded_value)


def _write_trades(report: Report, ledger: Any) -> None:
    """The closed trades, and the open one marked to the last price."""
    net, position = report.net_profit, ledger.position
    gain = _settle(net - ledger.settled, ledger.tolerance) if position else 0.0
    won, lost = (gain, 0.0) if gain > 0 else (0.0, gain)
    report.open_trade = (
        OpenTrade(position, ledger.entry_index, ledger.entry_price, gain) if position else None
    )
    report.trades = ledger.closed_trades + (position != 0)
    report.winning_trades = wins = ledger.wins + (gain > 0)
    report.losing_trades = losses = ledger.losses + (gain < 0)
    report.gross_profit = profit = ledger.profit + ledger.profit_error + won
    report.gross_loss = loss = lost - (ledger.loss + ledger.loss_error)
    report.percent_profitable = _ratio(wins, wins + losses)
    report.profit_factor = math.inf if wins and not losses else _ratio(profit, -loss)
    report.profit_per_trade = _ratio(net, report.trades)
    report.average_win, report.average_loss = _ratio(profit, wins), _ratio(loss, losses)
    report.largest_win = max(ledger.largest_win, won) or None
    report.largest_loss = min(-ledger.largest_loss, lost) or None
    report.samples_long, report.samples_short = ledger.samples_long, ledger.samples_short
    report.samples_flat = report.samples - ledger.samples_long - ledger.samples_short


def _write_drawdown(report: Report, ledger: Any) -> None:
    report.max_drawdown, report.drawdown_peak = ledger.max_drawdown, ledger.drawdown_peak
    report.drawdown_samples = ledger.drawdown_end - ledger.drawdown_peak
    report.drawdown_samples_to_trough = ledger.drawdown_trough - ledger.drawdown_peak
    report.drawdown_days = ledger.drawdown_days
    report.drawdown_recovered = ledger.drawdown_trough <= ledger.peak_at
    is_under_water = ledger.peak_at < report.samples
    report.current_drawdown = ledger.peak - report.net_profit if is_under_water else 0.0
    report.underwater_samples = ledger.underwater_samples
    report.underwater_days = ledger.underwater_days


def _write_steadiness(report: Report, ledger: Any) -> None:
    """The paper's c_I = a / log10(s), and the ratios of daily gains."""
    net, residual, tolerance = report.net_profit, ledger.residual, ledger.tolerance
    report.trend_slope = slope = ledger.slope + ledger.slope_change if report.samples > 1 else 0.0
    report.trend_intercept = net - ledger.above_trend - slope * report.samples
    report.trend_residual = residual
    report.c_i = slope / math.log10(residual) if residual > 1 + max(tolerance, TOLERANCE) else None
    today = net - ledger.day_open
    squares = ledger.day_squares + today * today
    loss_squares = ledger.day_loss_squares + (today * today if today < 0 else 0.0)
    report.sharpe_ratio, report.sortino_ratio = sharpe_and_sortino(
        net, squares, loss_squares, report.days, report.days_a_year, tolerance
    )


def _write_doubts(report: Report, ledger: Any, shared: _Shared) -> None:
    net, tolerance, sums = report.net_profit, ledger.tolerance, shared.sums
    moves = sums.samples - (sums.unexamined_samples or 1)
    report.late_net_profit = _settle(net + ledger.lateness, tolerance)
    report.hidden_spread = shared.evidence.half_spread
    after_spread = _settle(
        net - unpaid_spread(ledger, report.gain_before_costs, shared.evidence), tolerance
    )
    report.net_profit_after_spread = after_spread
    report.average_position = ledger.exposure / sums.split_factor / moves if moves else 0.0
    report.holding_profit = _settle(report.average_position * sums.holding_gain, tolerance)
    report.hit_rate = _ratio(ledger.hits, ledger.hits + ledger.misses)
    report.objection = objection(ledger, net, after_spread, shared.evidence)


def _write_market(report: Report, shared: _Shared) -> None:
    market, sums = shared.market, shared.sums
    report.dataset, report.currency = market.name, market.currency or None
    report.samples, report.days, report.days_a_year = sums.samples, sums.days, shared.days_a_year
    report.position_limit = shared.position_limit
    report.position_limit_assumed = shared.position_limit_assumed
    report.max_gain, report.max_gain_given = shared.max_gain, market.max_gain is not None
    report.min_gain, report.min_gain_given = shared.min_gain, market.min_gain is not None
    report.flat_final_percentage = final_percentage(0.0, shared.min_gain, shared.max_gain)
    report.wild_prices, report.bad_quotes = sums.wild_prices, sums.bad_quotes
    report.last_price_in_doubt, report.fingerprint = shared.in_doubt, shared.fingerprint


def _conditions(report: Report, limits: Criteria) -> list[Condition]:
    """The paper's Table 1. Money must clear its limit by more than rounding could."""
    net, tolerance, depth = report.net_profit, report.tolerance, report.max_drawdown
    days, deepest = report.drawdown_days, net * limits.max_drawdown_fraction
    share, factor, each = report.percent_profitable, report.profit_factor, report.profit_per_trade
    surplus = report.gross_profit + limits.profit_factor * report.gross_loss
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
            factor is not None and surplus > max(tolerance, TOLERANCE * report.gross_profit),
        ),
        Condition(
            "profit_per_trade",
            each,
            limits.profit_per_trade,
            each is not None and net > limits.profit_per_trade * report.trades + tolerance,
        ),
    ]


def _notes(report: Report) -> list[str]:
    notes = [] if report.objection is None else [_OBJECTIONS[report.objection]]
    if report.before_costs:
        notes.append(_BEFORE_COSTS)
    if report.c_i is None:
        notes.append(_NO_C_I)
    if report.trend_residual < 10 - report.tolerance:
        notes.append(_SMALL_RESIDUAL)
    return notes


def _report(approach: str, ledger: Any, shared: _Shared) -> Report:
    # Setting the fields one by one is several times quicker than a call with so many keywords.
    report = Report.__new__(Report)
    report.approach, report.tolerance = approach, ledger.tolerance
    report.net_profit = _settle(ledger.gain + ledger.gain_error, ledger.tolerance)
    report.final_percentage = final_percentage(report.net_profit, shared.min_gain, shared.max_gain)
    _write_market(report, shared)
    _write_costs(report, ledger, shared)
    _write_trades(report, ledger)
    _write_drawdown(report, ledger)
    _write_steadiness(report, ledger)
    _write_doubts(report, ledger, shared)
    report.conditions = _conditions(report, shared.criteria)
    report.conditions_met = sum([condition.passed for condition in report.conditions])
    report.applicable = report.conditions_met == len(report.conditions) and not report.objection
    report.notes = _notes(report) + shared.notes
    return report
