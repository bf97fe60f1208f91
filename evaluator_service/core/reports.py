"""Turns a data set's running sums into reports."""

import hashlib
import json
import math
from collections import namedtuple
from typing import Any, NamedTuple

from evaluator_service.core.arithmetic import TOLERANCE
from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import further_terms
from evaluator_service.core.ratios import sharpe_and_sortino
from evaluator_service.core.records import LEDGER, MARKET
from evaluator_service.core.sceptic import (
    MarketEvidence,
    hidden_half_spread,
    objection,
    unpaid_spread,
)
from evaluator_service.core.unit_terms import UNTIMED_DAYS_A_YEAR
from ticktree.datasets import Criteria, Market
from ticktree.days import days_a_year
from ticktree.results import BOUNCE, LOOK_AHEAD, Condition, OpenTrade, Report

# Records as Python numbers, which are many times quicker to read than NumPy's.
_Ledger: Any = namedtuple("_Ledger", LEDGER.names)  # type: ignore[misc]
_MarketSums: Any = namedtuple("_MarketSums", MARKET.names)  # type: ignore[misc]
_Bounce: Any = namedtuple("_Bounce", MARKET["bounce"].names)  # type: ignore[misc]
_Quotes: Any = namedtuple("_Quotes", MARKET["quotes"].names)  # type: ignore[misc]

_OBJECTIONS = {
    BOUNCE: "No order could have earned this gain: the prices bounce between an unseen bid and"
    " ask, and crossing that spread costs more than all of it.",
    LOOK_AHEAD: "No order could have earned this gain: the positions are right about the next move"
    " too often for anything but look-ahead. Each may use only the prices up to its own.",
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


def build_reports(state: DatasetState, criteria: Criteria) -> list[Report]:
    """One report for each approach, or none before the first sample."""
    if not state.samples:
        return []
    shared = _share(state, criteria)
    ledgers = map(_Ledger._make, state.ledgers.tolist())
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
    market, sums = state.market, _MarketSums._make(state.market_state.item())
    known_limit = float(market.position_limit or sums.largest_position)
    limit = known_limit or 1.0
    bounce = _Bounce._make(sums.bounce)
    half_spread = hidden_half_spread(bounce.half_spread, bounce.reversion)
    charges = market.fee_per_order, market.borrow_rate
    return _Shared(
        market,
        sums,
        criteria,
        MarketEvidence(
            market.costs.point_value,
            0.0 if _Quotes._make(sums.quotes).spread or market.priced_by_fills else half_spread,
            bounce.reversion,
            sums.samples / sums.days if sums.timed else math.inf,
            market.spread_charged,
            market.priced_by_fills,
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
    market, sums, tolerance = shared.market, shared.sums, ledger.tolerance
    samples = sums.samples
    net = _settle(ledger.gain + ledger.gain_error, tolerance)
    traded_value = market.costs.point_value * ledger.traded_value
    commission = (market.costs.commission or 0) * ledger.turnover
    bps_fees = (market.costs.cost_bps or 0) * 1e-4 * traded_value
    order_fees = (market.fee_per_order or 0) * ledger.orders
    fees, carry = (
        commission + bps_fees + order_fees + ledger.fill_fees,
        ledger.funding + ledger.borrowing,
    )
    gross = _settle(net + (fees + carry) + ledger.slippage, tolerance + TOLERANCE * abs(fees))
    trades = _trades(ledger, net)
    conditions = _conditions(ledger, net, trades, shared.criteria)
    met = sum([condition.passed for condition in conditions])
    today = net - ledger.day_open
    squares = ledger.day_squares + today * today
    loss_squares = ledger.day_loss_squares + (today * today if today < 0 else 0.0)
    sharpe, sortino = sharpe_and_sortino(
        net, squares, loss_squares, sums.days, shared.days_a_year, tolerance
    )
    slope = ledger.slope + ledger.slope_change if samples > 1 else 0.0
    residual = ledger.residual
    c_i = slope / math.log10(residual) if residual > 1 + max(tolerance, TOLERANCE) else None
    before_costs = not (shared.has_costs or ledger.filled or ledger.fill_fees or carry)

    after_spread = _settle(net - unpaid_spread(ledger, shared.evidence), tolerance)
    doubt = objection(ledger, net, after_spread, shared.evidence)
    moves = samples - (sums.unexamined_samples or 1)
    average_position = ledger.exposure / sums.split_factor / moves if moves else 0.0

    notes = [] if doubt is None else [_OBJECTIONS[doubt]]
    if before_costs:
        notes.append(_BEFORE_COSTS)
    if c_i is None:
        notes.append(_NO_C_I)
    if residual < 10 - tolerance:
        notes.append(_SMALL_RESIDUAL)
    notes += shared.notes

    return Report(
        approach=approach,
        dataset=market.name,
        samples=samples,
        days=sums.days,
        before_costs=before_costs,
        net_profit=net,
        gain_before_costs=gross,
        total_cost=0.0 - (fees + carry),
        total_slippage=0.0 - ledger.slippage,
        turnover=ledger.turnover,
        break_even_cost=_ratio(gross - carry, ledger.turnover),
        break_even_cost_bps=_ratio(1e4 * (gross - carry), traded_value),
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
        applicable=met == len(conditions) and doubt is None,
        tolerance=tolerance,
        fingerprint=shared.fingerprint,
        notes=notes,
        objection=doubt,
        late_net_profit=_settle(net + ledger.lateness, tolerance),
        hidden_spread=shared.evidence.half_spread,
        net_profit_after_spread=after_spread,
        average_position=average_position,
        holding_profit=_settle(average_position * sums.holding_gain, tolerance),
        hit_rate=_ratio(ledger.hits, ledger.hits + ledger.misses),
        orders=ledger.orders,
        total_commission=0.0 - commission,
        total_bps_fees=0.0 - bps_fees,
        total_order_fees=0.0 - order_fees,
        total_fill_fees=0.0 - ledger.fill_fees,
        total_funding=0.0 - ledger.funding,
        total_borrowing=0.0 - ledger.borrowing,
        total_dividends=ledger.dividends,
        currency=market.currency or None,
        days_a_year=shared.days_a_year,
        wild_prices=sums.wild_prices,
        bad_quotes=sums.bad_quotes,
        last_price_in_doubt=shared.in_doubt,
    )
