"""Accounts and portfolios to and from their messages."""

from dataclasses import asdict
from typing import Any

from ticktree.errors import InvalidInput
from ticktree.portfolios import Account, PeriodReturn, Portfolio, Returns
from ticktree.v1 import portfolio_pb2 as pb
from ticktree.wire.evaluator import read_result, result_values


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


def portfolio_values(portfolio: Portfolio) -> Any:
    """A portfolio as the dictionary that protobuf builds its message from."""
    return result_values(portfolio) | {
        "datasets": portfolio.net_profits.keys(),
        "net_profits": portfolio.net_profits.values(),
        "shares": portfolio.shares.values(),
        "returns": portfolio.returns and asdict(portfolio.returns),
    }


def portfolio_from_proto(message: pb.Portfolio) -> Portfolio:
    portfolio, names = read_result(Portfolio, message), list(message.datasets)
    portfolio.net_profits = dict(zip(names, message.net_profits, strict=True))
    portfolio.shares = dict(zip(names, message.shares, strict=False))
    portfolio.doubted_markets = list(message.doubted_markets)
    if portfolio.returns:
        portfolio.returns = returns = read_result(Returns, message.returns)
        returns.months = [read_result(PeriodReturn, each) for each in message.returns.months]
        returns.years = [read_result(PeriodReturn, each) for each in message.returns.years]
    return portfolio
