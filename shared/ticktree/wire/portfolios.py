"""Accounts and portfolios to and from their messages."""

from dataclasses import asdict, fields
from typing import Any, TypeVar

from ticktree.errors import InvalidInput
from ticktree.portfolios import Account, PeriodReturn, Portfolio, Returns, RunningTotal
from ticktree.v1 import portfolio_pb2 as pb

T = TypeVar("T")

_NAMES = [field.name for field in fields(Portfolio)]


def account_to_proto(account: Account) -> pb.Account:
    rates = [pb.ExchangeRate(currency=name, rate=rate) for name, rate in account.rates.items()]
    return pb.Account(capital=account.capital, currency=account.currency, rates=rates)


def account_from_proto(message: pb.Account) -> Account:
    rates = {each.currency: each.rate for each in message.rates}
    if len(rates) < len(message.rates):
        raise InvalidInput("A currency is given twice in rates.")
    return Account(
        message.capital if message.HasField("capital") else None, message.currency, rates
    )


def read_fields(kind: type[T], message: Any) -> T:
    """A dataclass from the message with the same fields, of which an unset one is `None`."""
    known = message.DESCRIPTOR.fields_by_name
    names: list[str] = kind.__match_args__  # type: ignore[attr-defined]
    absent = [known[name].has_presence and not message.HasField(name) for name in names]
    pairs = zip(names, absent, strict=True)
    return kind(*[None if is_absent else getattr(message, name) for name, is_absent in pairs])


def portfolio_values(portfolio: Portfolio) -> Any:
    """A portfolio as the dictionary that protobuf builds its message from."""
    return {name: getattr(portfolio, name) for name in _NAMES} | {
        "datasets": portfolio.net_profits.keys(),
        "net_profits": portfolio.net_profits.values(),
        "shares": portfolio.shares.values(),
        "returns": portfolio.returns and asdict(portfolio.returns),
    }


def portfolio_from_proto(message: pb.Portfolio) -> Portfolio:
    portfolio, names = read_fields(Portfolio, message), list(message.datasets)
    portfolio.net_profits = dict(zip(names, message.net_profits, strict=True))
    portfolio.shares = dict(zip(names, message.shares, strict=False))
    portfolio.doubted_markets = list(message.doubted_markets)
    if portfolio.returns:
        portfolio.returns = returns = read_fields(Returns, message.returns)
        returns.months = [read_fields(PeriodReturn, each) for each in message.returns.months]
        returns.years = [read_fields(PeriodReturn, each) for each in message.returns.years]
    return portfolio


def total_values(total: RunningTotal) -> Any:
    return {name: getattr(total, name) for name in RunningTotal.__match_args__}
