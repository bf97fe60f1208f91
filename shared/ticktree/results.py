"""What the evaluator answers, in process or through a server. docs/evaluator.md defines each."""

import math
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from ticktree.challenges import Challenge
from ticktree.portfolios import Portfolio

# The sceptic's objections to a gain.
BOUNCE = "bounce"
LOOK_AHEAD = "look-ahead"
WILD_PRICE = "wild price"


def _json_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: "Infinity" if value == math.inf else value for name, value in fields}


@dataclass(slots=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which has no infinity: that is written as "Infinity"."""
        return asdict(self, dict_factory=_json_fields)


@dataclass(slots=True)
class Condition(Result):
    """One of the six conditions of applicability. An absent value fails."""

    name: str
    value: float | None
    limit: float
    passed: bool


@dataclass(slots=True)
class OpenTrade(Result):
    """The trade still open at the last sample. `entry_index` counts samples from 0."""

    position: float
    entry_index: int
    entry_price: float
    gain: float


@dataclass(slots=True)
class Report(Result):
    """One approach on one data set. `None` is absent."""

    approach: str
    dataset: str
    samples: int
    days: int
    before_costs: bool
    net_profit: float
    gain_before_costs: float
    total_cost: float
    total_slippage: float
    turnover: float
    break_even_cost: float | None
    break_even_cost_bps: float | None
    samples_long: int
    samples_short: int
    samples_flat: int

    trades: int
    winning_trades: int
    losing_trades: int
    gross_profit: float
    gross_loss: float
    percent_profitable: float | None
    profit_factor: float | None
    profit_per_trade: float | None
    average_win: float | None
    average_loss: float | None
    largest_win: float | None
    largest_loss: float | None
    open_trade: OpenTrade | None

    max_drawdown: float
    drawdown_peak: int
    drawdown_samples: int
    drawdown_samples_to_trough: int
    drawdown_days: int
    drawdown_recovered: bool
    current_drawdown: float
    underwater_samples: int
    underwater_days: int

    trend_slope: float
    trend_intercept: float
    trend_residual: float
    c_i: float | None
    sharpe_ratio: float | None
    sortino_ratio: float | None

    position_limit: float
    position_limit_assumed: bool
    max_gain: float
    min_gain: float
    max_gain_given: bool
    min_gain_given: bool
    final_percentage: float | None
    flat_final_percentage: float | None

    conditions: list[Condition]
    conditions_met: int
    applicable: bool

    tolerance: float
    fingerprint: str
    notes: list[str]

    # Why no order could have earned this gain: "bounce", "look-ahead" or "wild price".
    objection: str | None
    late_net_profit: float
    hidden_spread: float
    net_profit_after_spread: float
    average_position: float
    holding_profit: float
    hit_rate: float | None

    orders: int
    total_commission: float
    total_bps_fees: float
    total_order_fees: float
    total_fill_fees: float
    total_funding: float
    total_borrowing: float
    total_dividends: float
    currency: str | None

    days_a_year: float
    wild_prices: int
    bad_quotes: int
    last_price_in_doubt: bool


@dataclass(slots=True)
class RatedApproach(Result):
    """One approach over all the data sets."""

    name: str
    rank: int
    mfp: float | None
    efficient_by_gain: bool
    efficient_by_c_i: bool
    dominated_by: str | None
    conditions_met: int
    applicable: bool
    # The first objection to its gain on any data set.
    objection: str | None


@dataclass(slots=True)
class Rating(Result):
    """Zeman's rating. `approaches` is in order of rank, and `flat_mfp` is what idling scores."""

    approaches: list[RatedApproach]
    best: str | None
    nearest: str | None
    flat_mfp: float | None


@dataclass(slots=True)
class Luck(Result):
    """Whether the best of many approaches is better than picking the best of noise would be."""

    dataset: str
    days: int
    trials: int
    approach: str | None = None
    deflated_sharpe_ratio: float | None = None
    overfitting_probability: float | None = None
    spa_p_value: float | None = None
    edge: bool = False
    # How many data sets the p-value allows for.
    datasets: int = 1
    # No approach gained or lost on 20 days, so nothing is claimed.
    too_short: bool = False
    beats_flat: bool = False
    beats_holding: bool = False
    # There is an objection to this approach's gain.
    doubted: bool = False


@dataclass(slots=True)
class Evaluation(Result):
    """A report for each pair, approach by approach; the rating; luck for each data set if asked."""

    reports: list[Report]
    rating: Rating
    luck: list[Luck] = field(default_factory=list)
    portfolios: list[Portfolio] = field(default_factory=list)
    challenges: list[Challenge] = field(default_factory=list)

    def report(self, approach: str, dataset: str | None = None) -> Report:
        """The approach's report on the named data set, or else on the first."""
        for report in self.reports:
            if report.approach == approach and dataset in (None, report.dataset):
                return report
        raise KeyError((approach, dataset))


class Standing(NamedTuple):
    """The part of a report that the rating reads."""

    approach: str
    dataset: str
    fingerprint: str
    objection: str | None
    samples: int
    net_profit: float
    tolerance: float
    trend_slope: float
    trend_residual: float
    position_limit: float
    position_limit_assumed: bool
    max_gain: float
    min_gain: float
    max_gain_given: bool
    min_gain_given: bool
    conditions_met: int


_standing_fields = attrgetter(*Standing._fields)


def standing(report: object) -> Standing:
    """The standing of a `Report`, or of its protobuf message."""
    return Standing._make(_standing_fields(report))
