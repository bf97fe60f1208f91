"""Gains in one currency and fees in another. The trades are made up."""

import pytest

from ticktree.errors import InvalidInput
from ticktree_lab import evaluate

HEADER = "Open Time,Type,Size,Item,Price,Close Time,Price,Commission,Swap,Profit\n"
YEN = (
    "2024.03.04 10:00,buy,1,usdjpy,150.0,2024.03.05 10:00,151.0,-7,2.5,662.25\n"
    "2024.03.06 10:00,sell,0.5,usdjpy,149.0,2024.03.07 10:00,149.5,-3.5,-4,-167.22\n"
)
EURO = "2024.03.04 10:00,buy,1,eurusd,1.085,2024.03.05 10:00,1.086,-5,0,100\n"


def test_a_statement_adds_up_in_the_accounts_currency(evaluated):
    result = evaluated(fills=HEADER + YEN + EURO)
    assert [each.net_profit for each in result.reports] == pytest.approx([483.03, 95])
    assert result.portfolios[0].net_profit == pytest.approx(578.03)


def test_dollar_fees_are_never_added_to_yen(gain, write):
    with pytest.raises(InvalidInput, match="leave out --point-value"):
        gain(fills=HEADER + YEN, point_value=100_000)
    markets = write("name,point_value,currency\nusdjpy,100000,JPY", "markets.csv")
    assert gain(fills=HEADER + YEN, markets=markets) == pytest.approx(75_000 - 12 * 150, abs=20)


def test_headings_show_that_profits_are_converted(gain):
    content = (
        "Trade #,Type,Date/Time,Price JPY,Contracts,Profit USD\n"
        "1,Entry Long,2024-03-04,150,100000,662.25\n1,Exit Long,2024-03-05,151,100000,662.25\n"
    )
    assert gain(fills=content) == pytest.approx(662.25)


@pytest.mark.parametrize(
    ("header", "currency"), [("Comm in USD,Currency", "JPY"), ("fee,fee_currency", "USD")]
)
def test_a_fee_in_the_thing_traded_is_worth_the_fills_price(gain, header, currency):
    content = (
        f"time,symbol,qty,price,{header}\n"
        f"2024-03-04,USD.JPY,1000,150,2,{currency}\n2024-03-05,USD.JPY,-1000,151,2,{currency}\n"
    )
    assert gain(fills=content) == 1000 - 2 * 150 - 2 * 151


def test_pairs_that_gain_different_currencies_are_not_added_without_rates(write):
    header = "date,close,position\n"
    paths = [
        write(header + "2024-03-04,150,1000\n2024-03-05,151,0", "USDJPY.csv"),
        write(header + "2024-03-04,1.08,1000\n2024-03-05,1.09,0", "EURUSD.csv"),
    ]
    assert all(each.net_profit != pytest.approx(1010) for each in evaluate(paths).portfolios)
    (total,) = evaluate(paths, currency="USD", rates={"JPY": 0.0066}).portfolios
    assert total.net_profit == pytest.approx(16.6)
