"""An approach's total over several markets, and the account that it is kept in.

docs/portfolios.md defines each figure.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from ticktree.errors import InvalidInput
from ticktree.names import check_name

_LARGEST = 1e18


@dataclass(frozen=True)
class Account:
    """`rates` say what one unit of each other currency is worth in the account's `currency`."""

    capital: float | None = None
    currency: str = ""
    rates: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.capital is not None:
            _check_amount("capital", self.capital)
        if self.currency:
            check_name(self.currency, "currency")
        if not (isinstance(self.rates, Mapping) and all(isinstance(c, str) for c in self.rates)):
            raise InvalidInput("rates must map each currency's name to one number.")
        for currency, rate in self.rates.items():
            _check_amount(f"The rate of {check_name(currency, 'A currency in rates')}", rate)
        if self.rates.get(self.currency, 1) != 1:
            raise InvalidInput(f"The account is in {self.currency}, so its rate can only be 1.")


def _check_amount(what: str, value: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 1 / _LARGEST < value < _LARGEST):
        raise InvalidInput(f"{what} must be a number above 0 and under 10¹⁸, not {value!r}.")


@dataclass(slots=True)
class PeriodReturn:
    """One calendar month, or a whole year if `month` is absent.

    `total_return` is a fraction of the equity at its start, and is absent if there was none.
    """

    year: int
    month: int | None
    net_profit: float
    total_return: float | None


@dataclass(slots=True)
class Returns:
    """The gain as fractions of the equity, which is the capital plus the gain so far."""

    capital: float
    total_return: float
    compound_growth: float | None
    volatility: float | None
    max_drawdown: float
    ruined: bool
    months: list[PeriodReturn]
    years: list[PeriodReturn]


@dataclass(slots=True)
class Portfolio:
    """One approach on all the markets that can be added up, in money of `currency`."""

    approach: str
    currency: str
    rank: int
    days: int
    before_costs: bool
    net_profit: float
    gain_before_costs: float
    total_cost: float
    total_slippage: float
    holding_profit: float
    trades: int
    percent_profitable: float | None
    profit_factor: float | None
    max_drawdown: float
    drawdown_days: int
    drawdown_recovered: bool
    current_drawdown: float
    sharpe_ratio: float | None
    sortino_ratio: float | None
    net_profits: dict[str, float]
    shares: dict[str, float]
    doubted_markets: list[str]
    returns: Returns | None = None

    # The tests of luck, if they were asked for.
    spa_p_value: float | None = None
    deflated_sharpe_ratio: float | None = None
    overfitting_probability: float | None = None
    too_short: bool = False
    edge: bool = False


@dataclass(slots=True)
class RunningTotal:
    """The few figures of a `Portfolio` that a tracker is told after every sample."""

    approach: str
    currency: str
    net_profit: float
    max_drawdown: float
    current_drawdown: float
