"""Which markets can be added up, and at what rates."""

from collections.abc import Sequence
from typing import NamedTuple

from ticktree.datasets import Market
from ticktree.errors import InvalidInput
from ticktree.portfolios import Account


class CurrencyGroup(NamedTuple):
    """The places of some markets, each with the value of its money in `currency`."""

    currency: str
    rates: dict[int, float]


def currency_groups(markets: Sequence[Market], account: Account) -> list[CurrencyGroup]:
    """One group if rates are given or none is needed, and otherwise one for each currency."""
    named = [market.currency or account.currency for market in markets]
    currencies = list(dict.fromkeys(named))
    if account.rates or account.currency:
        currency = account.currency or _implied_currency(markets, account)
        rates = {currency: 1.0, **account.rates}
        for market, own in zip(markets, named, strict=True):
            if own not in rates:
                raise InvalidInput(
                    f"Data set {market.name!r} is in {own}, and no rate says what one {own} is"
                    f" worth in {currency or 'the account'}."
                )
        return [CurrencyGroup(currency, {at: float(rates[own]) for at, own in enumerate(named)})]
    if account.capital is not None and len(currencies) > 1:
        listed = ", ".join(each or "one with no name" for each in currencies[:10])
        raise InvalidInput(
            f"One capital cannot stand behind several currencies ({listed}) without rates: give"
            " the account's currency, and a rate for each other."
        )
    groups = {currency: CurrencyGroup(currency, {}) for currency in currencies}
    for place, own in enumerate(named):
        groups[own].rates[place] = 1.0
    return list(groups.values())


def _implied_currency(markets: Sequence[Market], account: Account) -> str:
    """The one that needs no rate. It has no name if every market's currency has a rate."""
    named = [market.currency or "" for market in markets]
    if not account.rates.keys() & named:
        raise InvalidInput(
            f"No data set names {next(iter(account.rates))} as its currency, so no rate applies."
        )
    unrated = list(dict.fromkeys(each for each in named if each not in account.rates))
    if len(unrated) > 1:
        one, other = (each or "the data sets that name no currency" for each in unrated[:2])
        raise InvalidInput(
            f"There is no rate for {one} and none for {other}: give the account's currency, and a"
            " rate for each other."
        )
    at_par = [currency for currency, rate in account.rates.items() if rate == 1]
    return next(iter(unrated + at_par), "")
