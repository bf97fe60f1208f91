"""Lists of trades in the manner of many programs. The trades are made up."""

# ruff: noqa: E501 - each program's file reads best with its lines whole.

import io

import pandas as pd
import polars as pl
import pytest

from ticktree.errors import InvalidInput
from ticktree_lab import evaluate

PRICES = (
    "Date,Close\n2024-06-13,200\n2024-06-14,203\n2024-06-17,211\n2024-06-18,209\n2024-06-19,204\n"
)

# In each, 2 are bought at 201 and sold at 210, then 3 are sold at 210 and bought at 206. That
# gains 30 points, and the fees are 5. Each gives its point value, and then its file.
LISTS = {
    "signed quantities": (1, """\
time,quantity,price,fee
2024-06-14 10:00,2,201,2.5
2024-06-17 11:00,-5,210,3
2024-06-19 12:00,3,206,-0.5
"""),
    "TradingView": (1, """\
Trade #,Type,Date/Time,Signal,Price USD,Contracts,Profit USD,Profit %,Cum. Profit USD
2,Exit Short,2024-06-19 12:00,Close,206,3,9,1.4,25
2,Entry Short,2024-06-17 11:00,Short,210,3,9,1.4,25
1,Exit Long,2024-06-17 11:00,Short,210,2,16,4,16
1,Entry Long,2024-06-14 10:00,Long,201,2,16,4,16
"""),
    "TradingView, newer": (1, """\
Trade #,Type,Date and time,Signal,Price USDT,Position size (value),Position size (qty),Net P&L %,Net P&L USDT
1,Exit long,2024-06-17,Short,210,402,2,4,16
1,Entry long,2024-06-14,Long,201,402,2,4,16
2,Exit short,2024-06-19,Close,206,630,3,1.4,9
2,Entry short,2024-06-17,Short,210,630,3,1.4,9
"""),
    "MetaTrader 4": (100, """\
Ticket,Open Time,Type,Size,Item,Price,S / L,T / P,Close Time,Price,Commission,Taxes,Swap,Profit
7001,2024.06.13 08:00:00,balance,Deposit,,,,,,,,,,5 000.00
7003,2024.06.17 11:00:00,sell,3.00,xyz,210.00,0.00,0.00,2024.06.19 12:00:00,206.00,-3.00,0.00,1.00,1 200.00
7004,2024.06.18 09:00:00,buy limit,1.00,xyz,190.00,0.00,0.00,2024.06.18 10:00:00,209.00,cancelled,,,
7002,2024.06.14 10:00:00,buy,2.00,xyz,201.00,0.00,0.00,2024.06.17 11:00:00,210.00,-2.00,-0.50,-0.50,1 800.00
,,,,,,,,,,-5.00,-0.50,0.50,3 000.00
Closed P/L:,,,,,,,,,,,,,2 995.00
"""),
    "MetaTrader 5 report": (100, """\
Trade History Report,,,,,,,,,,,,,
Account:,,,"1 (USD, Demo, Hedge)",,,,,,,,,,
Date:,,,2024.06.20 05:04,,,,,,,,,,
Positions,,,,,,,,,,,,,
Time,Position,Symbol,Type,Volume,Price,S / L,T / P,Time,Price,Commission,Swap,Profit,
2024.06.14 10:00:00,1500000001,XYZ,buy,2,201.00,,,2024.06.17 11:00:00,210.00,- 2.00,0.00,1 800.00,
2024.06.17 11:00:00,1500000002,XYZ,sell,3,210.00,215.00,,2024.06.19 12:00:00,206.00,- 2.50,- 0.50,1 200.00,
Orders,,,,,,,,,,,,,
Open Time,Order,Symbol,Type,Volume,Price,S / L,T / P,Time,State,,Comment,,
2024.06.14 10:00:00,1500000001,XYZ,buy,2 / 2,market,,,2024.06.14 10:00:00,filled,,,,
Results,,,,,,,,,,,,,
Total Net Profit:,,,2 995.00,Gross Profit:,,,2 995.00,Gross Loss:,,,0.00,,
"""),
    "MetaTrader 5 tester": (100, """\
Orders,,,,,,,,,,,,
Open Time,Order,Symbol,Type,Volume,Price,S / L,T / P,Time,State,,Comment,
2024.06.14 10:00:00,2,XYZ,buy,2 / 2,0.00,,,2024.06.14 10:00:00,filled,,,
Deals,,,,,,,,,,,,
Time,Deal,Symbol,Type,Direction,Volume,Price,Order,Commission,Swap,Profit,Balance,Comment
2024.06.13 00:00:00,1,,balance,,,,,0.00,0.00,5 000.00,5 000.00,
2024.06.14 10:00:00,2,XYZ,buy,in,2,201.00,2,-1.00,0.00,0.00,4 999.00,
2024.06.17 11:00:00,3,XYZ,sell,in/out,5,210.00,3,-2.00,-1.00,1 800.00,6 796.00,
2024.06.19 12:00:00,4,XYZ,buy,out,3,206.00,4,-1.00,0.00,1 200.00,7 995.00,tp 206.00
,,,,,,,,-4.00,-1.00,3 000.00,7 995.00,
"""),
    "MetaTrader 5 in Python": (100, """\
ticket,order,time,type,entry,magic,position_id,volume,price,commission,swap,profit,fee,symbol
1,0,1718236800,2,0,0,0,0,0,0,0,5000,0,
2,2,1718359200,0,0,0,40001234,2,201,-1,0,0,0,XYZ
3,3,1718622000,1,2,0,40001234,5,210,-2,-1,1800,0,XYZ
4,4,1718798400,0,1,0,40001234,3,206,-1,0,1200,0,XYZ
"""),
    "NinjaTrader trades": (50, """\
Trade number,Instrument,Account,Strategy,Market pos.,Qty,Entry price,Exit price,Entry time,Exit time,Entry name,Exit name,Profit,Cum. net profit,Commission,Exchange Fee,MAE,Bars,
1,XY 09-24,Sim101,,Long,2,201.00,210.00,6/14/2024 10:00:00 AM,6/17/2024 11:00:00 AM,Buy,Close position,$898.00,$898.00,$1.50,$0.50,$0.00,9,
2,XY 09-24,Sim101,,Short,3,210.00,206.00,6/17/2024 11:00:00 AM,6/19/2024 12:00:00 PM,Sell short,Target,$597.00,"$1,495.00",$2.25,$0.75,($25.00),9,
"""),
    "NinjaTrader executions": (1, """\
Instrument;Action;Quantity;Price;Time;ID;E/X;Position;Order ID;Name;Commission;Rate;Account;Connection;
XY 09-24;Buy;3;206,00;19.06.2024 12:00:00;d;Exit;-;o4;Target;1,50 €;1;Sim101;Live;
XY 09-24;Sell;3;210,00;17.06.2024 11:00:00;c;Entry;3 S;o3;Sell short;1,50 €;1;Sim101;Live;
XY 09-24;Sell;2;210,00;17.06.2024 11:00:00;b;Exit;-;o2;Close;1,00 €;1;Sim101;Live;
XY 09-24;Buy;2;201,00;14.06.2024 10:00:00;a;Entry;2 L;o1;Buy;1,00 €;1;Sim101;Live;
"""),
    "Interactive Brokers Flex": (5, """\
"Symbol","DateTime","TradeDate","Buy/Sell","Quantity","TradePrice","ClosePrice","IBCommission","IBCommissionCurrency","CurrencyPrimary","Multiplier","Open/CloseIndicator","LevelOfDetail"
"XYU4","20240614;100000","20240614","BUY","2","201","203","-2","USD","USD","5","O","EXECUTION"
"XYU4","20240617;110000","20240617","SELL","-5","210","211","-3.25","USD","USD","5","C;O","EXECUTION"
"XYU4","20240614;100000","20240617","SELL","2","201","","","","USD","5","C","CLOSED_LOT"
"XYU4","20240619;120000","20240619","BUY","3","206","204","0.25","USD","USD","5","C","EXECUTION"
"""),
    "Interactive Brokers statement": (5, """\
Statement,Header,Field Name,Field Value
Statement,Data,Period,"June 1, 2024 - June 30, 2024"
Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Date/Time,Quantity,T. Price,C. Price,Notional Value,Comm/Fee,Basis,Realized P/L,Code
Trades,Data,Order,Futures,USD,XYU4,"2024-06-14, 10:00:00",2,201,203,-2010,-1,2011,0,O
Trades,Data,Order,Futures,USD,XYU4,"2024-06-17, 11:00:00",-5,210,211,5250,-2.5,-2011,88,C;O
Trades,Data,Trade,Futures,USD,XYU4,"2024-06-17, 11:00:00",-5,210,211,5250,-2.5,-2011,88,C;O
Trades,Data,ClosedLot,Futures,USD,XYU4,2024-06-14,2,201,,,,2011,88,ST
Trades,Data,Order,Futures,USD,XYU4,"2024-06-19, 12:00:00",3,206,204,-3090,-1.5,3148.5,57,C
Trades,SubTotal,,Futures,USD,XYU4,,0,,,150,-5,,145,
Codes,Header,Code,Meaning
Codes,Data,O,Opening Trade
"""),
    "Trader Workstation": (1, """\
Symbol,Action,Quantity,Price,Time,Date,Exch.,Commission
XYZ,BOT,2,201,10:00:00,20240614,ARCA,1
XYZ,SLD,5,210,11:00:00,20240617,ARCA,2.5
XYZ,BOT,3,206,12:00:00,20240619,ARCA,1.5
"""),
    "vectorbt orders": (1, """\
,Order Id,Column,Timestamp,Size,Price,Fees,Side
0,0,0,2024-06-14,2.0,201.0,1.0,Buy
1,1,0,2024-06-17,5.0,210.0,2.5,Sell
2,2,0,2024-06-19,3.0,206.0,1.5,Buy
"""),
    "vectorbt trades": (1, """\
,Exit Trade Id,Column,Size,Entry Timestamp,Avg Entry Price,Entry Fees,Exit Timestamp,Avg Exit Price,Exit Fees,PnL,Return,Direction,Status,Position Id
0,0,0,2.0,2024-06-14,201.0,1.0,2024-06-17,210.0,1.0,16.0,0.04,Long,Closed,0
1,1,0,3.0,2024-06-17,210.0,1.5,2024-06-19,206.0,1.5,9.0,0.01,Short,Closed,1
"""),
    "backtesting.py": (1, """\
,Size,EntryBar,ExitBar,EntryPrice,ExitPrice,SL,TP,PnL,Commission,ReturnPct,EntryTime,ExitTime,Duration,Tag,"Entry_SMA(C,10)"
0,2,1,2,201.0,210.0,,,16.0,2.0,0.04,2024-06-14,2024-06-17,3 days,,200.5
1,-3,2,4,210.0,206.0,,,9.0,3.0,0.01,2024-06-17,2024-06-19,2 days,,205.5
"""),
    "a history of orders, by their closing times": (1, """\
Side,Qty,Fill Price,Status,Commission,Placing Time,Closing Time
Buy,2,201,Filled,1,2024-06-13 09:00,2024-06-14 10:00
Sell,5,210,Filled,2.5,2024-06-13 09:00,2024-06-17 11:00
Buy,3,206,Filled,1.5,2024-06-13 09:00,2024-06-19 12:00
"""),
    "sentences for sides, and a date of settlement": (1, """\
Run Date,Action,Quantity,Price ($),Charges,Settlement Date
06/19/2024,YOU BOUGHT S&P FUND,3,206,1.5,06/20/2024
06/17/2024,YOU SOLD S&P FUND,-5,210,2.5,06/18/2024
06/14/2024,YOU BOUGHT S&P FUND,2,201,1,06/17/2024
"""),
    "fees that only the net amounts show": (1, """\
date,signed_qty,price,Net Amount
2024-06-14,2,201,-403
2024-06-17,-5,210,1047.5
2024-06-19,3,206,-619.5
"""),
    "sizes with a unit, and a fee on a row of its own": (1, """\
time,side,executed,price,cost,fee
2024-06-14 10:00,buy,2XYZ,201,402,1
2024-06-17 11:00,sell,5XYZ,210,1050,0
2024-06-18 00:00,commission,,,,2.5
2024-06-19 12:00,buy,3XYZ,206,618,1.5
"""),
    "MetaTrader 5 in German": (100, """\
Zeit;Position;Typ;Volumen;Preis;Zeit;Preis;Kommission;Swap;Gewinn
2024.06.14 10:00:00;5001;buy;2;201,00;2024.06.17 11:00:00;210,00;-2,00;0,00;1 800,00
2024.06.17 11:00:00;5002;sell;3;210,00;2024.06.19 12:00:00;206,00;-3,00;0,00;1 200,00
"""),
    "a trade's fee on both its rows": (1, """\
Trade number,Type,Date and time,Price USD,Size (qty),Net PnL USD,Commission USD
1,Exit long,2024-06-17,210,2,16,2
1,Entry long,2024-06-14,201,2,16,2
2,Exit short,2024-06-19,206,3,9,3
2,Entry short,2024-06-17,210,3,9,3
"""),
    "positions and events, with a total beside a tax": (1, """\
date,side,event,qty,price,commission,exchange fee,total fees,tax
2024-06-14,long,entry,2,201,0.7,0.3,1,0
2024-06-17,long,exit,2,210,0.7,0.3,1,0.5
2024-06-17,short,entry,3,210,0.7,0.3,1,0.5
2024-06-19,short,exit,3,206,0.7,0.3,1,0
"""),
    "positions beside orders, with realized profits": (50, """\
date,side,action,qty,price,commission,fee,tax,Realized Profit
2024-06-14,long,buy,2,201,0.5,0.25,0.25,0
2024-06-17,long,sell,2,210,0.5,0.25,0.25,900
2024-06-17,short,sell,3,210,0.5,0.25,0.25,0
2024-06-19,short,buy,3,206,1,0.5,0.5,600
"""),
    "a history of orders": (1, """\
Side,Type,Qty,Filled Qty,Limit Price,Avg Fill Price,Status,Commission,Fill Time
Buy,Limit,4,2,202,201,Cancelled,1,2024-06-14 10:00
Buy,Limit,9,0,150,,Cancelled,,
Sell Short,Market,5,5,,210,Filled,2.5,2024-06-17 11:00
Buy to Cover,Market,3,3,,206,Filled,1.5,2024-06-19 12:00
"""),
}  # fmt: skip
TRIP = "size,entry_time,entry_price,exit_time,exit_price"
OPEN = "Size,Entry Timestamp,Avg Entry Price,Exit Timestamp,Avg Exit Price,Exit Fees,Status"


def fills(header, *rows):
    return "\n".join([f"time,{header}", *(f"2024-06-{row}" for row in rows)])


@pytest.mark.parametrize("prices", [PRICES, None])
@pytest.mark.parametrize("program", LISTS)
def test_a_programs_list_is_booked_exactly(evaluated, prices, program):
    point_value, content = LISTS[program]
    result = evaluated(prices, fills=content)
    (report,) = result.reports
    assert (report.net_profit, report.total_cost) == pytest.approx((30 * point_value - 5, -5))
    assert (report.trades, report.turnover, report.open_trade) == (2, 10, None)
    assert not any("its own profits" in note for note in result.notes)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("program", ["TradingView", "vectorbt trades", "backtesting.py"])
def test_a_frame_gives_the_answer_of_its_file(evaluated, read, program):
    content = LISTS[program][1]
    frames = [read(io.StringIO(text)) for text in (PRICES, content)]
    assert evaluate(frames[0], fills=frames[1]) == evaluated(PRICES, fills=content)


def test_a_row_that_says_only_close_ends_the_order_of_its_number(gain):
    rows = ("14,buy,1,2,201,0,0,", "14,modify,1,2,201,195,0,", "17,t/p,1,2,210,195,210,18")
    rows += ("17,sell stop,2,3,210,0,0,", "17,sell,2,3,210,0,0,", "19,close,2,3,206,0,0,12")
    assert gain(PRICES, fills=fills("Type,Order,Size,Price,S / L,T / P,Profit", *rows)) == 30


@pytest.mark.parametrize(
    "content",
    [
        "Trade #,Type,Date/Time,Signal,Price,Contracts\n1,Exit Long,,Open,,2\n1,Entry Long,2024-06-14,Long,201,2",
        "Trade #,Type,Date/Time,Signal,Price,Contracts\n1,Exit long,2024-06-18,Open,209,2\n1,Entry long,2024-06-14,Open,201,2",
        "Size,Entry Timestamp,Avg Entry Price,Exit Timestamp,Avg Exit Price,Direction,Status\n2,2024-06-14,201,2024-06-18,209,Long,Open",
        "Size,EntryTime,EntryPrice,ExitTime,ExitPrice\n2,2024-06-14,201,,",
    ],
)
def test_an_open_trade_is_marked_to_the_last_price(report, content):
    assert report(PRICES, fills=content).open_trade.gain == 2 * (204 - 201)


def test_a_frames_trade_with_no_exit_time_is_open():
    times = pd.to_datetime(["2024-06-14 10:00", "2024-06-17 11:00", None])
    frame = pd.DataFrame({"size": [-3, 2], "entry_time": times[[1, 0]], "exit_time": times[[2, 1]]})
    frame = frame.assign(entry_price=[210, 201], exit_price=[None, 210])
    report = evaluate(pd.read_csv(io.StringIO(PRICES)), fills=frame).reports[0]
    assert (report.net_profit, report.open_trade.position) == (18 + 18, -3)


def test_fills_with_no_prices_trade_at_the_market(gain):
    content = fills("signal", "14,1", "17,0", "18,-1")
    assert gain(PRICES, fills=content, quantity_column="signal") == 209 - 203


def test_fees_that_are_given_replace_those_hidden_in_the_profits(gain):
    assert gain(PRICES, fills=LISTS["TradingView"][1], commission=0.1) == 29


def test_a_point_value_that_contradicts_the_file_is_refused(gain):
    with pytest.raises(InvalidInput, match=r"10 times what .* or give 100,"):
        gain(fills=LISTS["MetaTrader 4"][1], point_value=10)


def test_profits_in_another_currency_are_not_taken_for_fees(gain):
    content = f"side,profit,{TRIP}\nlong,6.5,1,2024-06-14,201,2024-06-17,202"
    assert gain(PRICES, fills=content, point_value=1000) == 1000


def test_hedged_trades_agree_with_their_own_profits(gain):
    rows = (
        "Close Long,9,1,2024-06-14,201,2024-06-18,210",
        "short,6,1,2024-06-17,212,2024-06-19,206",
    )
    assert gain(PRICES, fills="\n".join([f"side,profit,{TRIP}", *rows])) == 15


def test_a_point_value_is_found_beside_fees_that_only_the_profits_show(report):
    rows = ("446,1,2024-06-14,201,2024-06-17,210", "392,-2,2024-06-17,210,2024-06-19,206")
    result = report(PRICES, fills="\n".join([f"profit,{TRIP}", *rows]))
    assert (result.net_profit, result.total_cost) == pytest.approx((838, -12))


def test_the_prices_settle_the_order_of_day_and_month(gain):
    prices = "date,close\n2024-06-03,10\n2024-06-04,12\n"
    assert gain(prices, fills="date,qty,price\n6/3/2024,1,10.5\n6/4/2024,-1,12") == 1.5


def test_the_parts_of_an_order_pay_one_fee(gain):
    content = fills("order_id,qty,price", "14,7,1,201", "14,7,3,202", "17,8,-4,210")
    assert gain(PRICES, fills=content, fee_per_order=2) == 33 - 4


@pytest.mark.parametrize(("sign", "expected"), [("negative", 7), ("positive", 11)])
def test_an_option_says_which_sign_was_paid(gain, sign, expected):
    content = fills("qty,price,fee", "14,1,201,-1", "17,-1,210,-1")
    assert gain(PRICES, fills=content, fee_sign=sign) == expected


def test_each_symbol_is_a_market_and_each_account_an_approach(evaluated):
    rows = (
        "14,A,x,1,10",
        "17,a,x,-1,12",
        "14,B,x,-1,70",
        "18,B,x,1,75",
        "14,A,y,5,10",
        "19,A,y,-5,13",
    )
    result = evaluated(fills=fills("symbol,account,qty,price", *rows))
    gains = {(each.approach, each.dataset): each.net_profit for each in result.reports}
    assert gains == {("x", "A"): 2, ("x", "B"): -5, ("y", "A"): 15, ("y", "B"): 0}


def test_a_price_file_shows_the_drawdown_that_the_fills_alone_hide(report):
    content = fills("qty,price", "14,-1,203", "19,1,202")
    assert (report(PRICES, fills=content).max_drawdown, report(fills=content).max_drawdown) == (
        8,
        0,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (fills("qty,price", "14,1,201", "17,1,210"), "no column says buy or sell"),
        (fills("type,qty,price", "14,0,1,201", "17,1,1,210"), "no column says buy or sell"),
        (fills("side,qty,price", "14,buy,1,201", "17,hold,1,210"), "line 3: 'hold' in 'side'"),
        (fills("side,qty,price", "14,buy,-1,201"), "contradicts"),
        (fills("side,qty,price", "14,buy,,201"), "has no size"),
        (fills("side,qty,price", "14,buy,1,201", "17,sell,1,"), "line 3: this fill has no price"),
        (fills("qty,price", "14,1,201", "17,1,0", "18,-2,209"), "line 3: this fill's price is 0"),
        (fills("side,price", "14,buy,201"), "--quantity-column"),
        (fills("side,qty,limit_price", "14,buy,1,201"), "unclear whether 'limit_price'"),
        (fills("side,qty,price,E/X", "14,sell,1,201,Exit"), "does not open"),
        (fills("qty,price,fee", "14,1,201,-1", "17,-1,210,-1"), "--fee-sign"),
        (fills("symbol,qty,price,fee,fee_asset", "14,XYUSDT,1,201,0.1,BNB"), "another currency"),
        (fills("qty,price,profit", "14,1,201,0", "17,-1,210,6003", "18,1,209,0", "19,-1,204,-3301"), "--point-value"),
        (fills("qty,price", "14,1,20.1"), "far from"),
        (fills("qty,price", "14,1,201", "28,-1,201"), "line 3: this fill is outside"),
        (fills("symbol,qty,price", "14,A,1,201", "14,B,1,201"), "--symbol"),
        (f"type,{TRIP}\nmyy,1,2024-06-14,201,2024-06-17,210", "not known as sides"),
        (f"pnl,{TRIP}\n-9,1,2024-06-14,201,2024-06-17,210", "that of a short"),
        (fills("side,price,amount", "14,buy,201,$402"), "is money, not a size"),
        (fills("qty,price,cost", "14,2,201,1.5"), "--ignore-column 'cost'"),
        (fills("qty,price,funding", "14,2,201,0", "17,-2,210,1"), "--ignore-column 'funding'"),
        (fills("qty,price,Open/Close", "14,1,201,O", "17,-3,210,C"), "line 3: .* does not open"),
        (fills("qty,price,realized pnl", "14,-1,201,55", "17,1,210,0"), "does not open"),
        (fills("expiry,qty,price", "14,202406,1,201", "14,202409,-1,203"), "several contracts"),
        (fills("side,lots,price", "14,buy,0.1,201"), "lots; give --point-value"),
        (fills("symbol,qty,price", "14,GBPJPY,0.1,201"), "lots; give --point-value"),
        (fills("qty,price,commission,fees", "14,1,201,-1,0.5"), "give all fees one sign"),
        (fills("qty,price,fee", "14,2,$201,€1"), "another currency"),
        (fills("qty,rate", "14,2,201"), "'rate' may be the price of each fill"),
        (fills("qty,price,exit", "14,2,201,210"), "'exit' may be the price of an exit"),
        (fills("qty,Price USD,Fee EUR", "14,2,201,1"), "another currency"),
        (fills("symbol,qty,price,fee", "14,USDJPY,2,201,1"), "may be in USD or in JPY"),
        (f"{OPEN}\n2,2024-06-14,201,2024-06-19,207,0,Open", "partly closed"),
        (f"{OPEN}\n2,2024-06-14,201,2024-06-19,204,1,Open", "partly closed"),
        ("side,qty,price\nbuy,1,201", "no column of times"),
        (f"{TRIP}\n1,2024-06-17,210,2024-06-14,201", "earlier than its entry"),
    ],
)  # fmt: skip
def test_a_list_in_doubt_is_refused(gain, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        gain(PRICES, fills=content)


@pytest.mark.parametrize("owner", ["symbol", "account"])
def test_every_symbol_and_account_pays_its_own_fees(evaluated, owner):
    rows = ("14,A,1,201,1", "14,B,2,201,3", "17,A,-1,210,1", "17,B,-2,210,4")
    result = evaluated(fills=fills(f"{owner},qty,price,fee", *rows))
    assert [each.net_profit for each in result.reports] == [9 - 2, 18 - 7]


def test_a_cancelled_fill_is_taken_back(gain):
    rows = ("14,BUY,2,201,-1", "14,BUY,5,202,-1", "14,BUY (Ca.),-5,202,1", "17,SELL,-2,210,-1")
    assert gain(PRICES, fills=fills("Buy/Sell,Quantity,TradePrice,IBCommission", *rows)) == 16


def test_the_exit_row_of_an_open_trade_may_be_blank(gain):
    content = "Trade #,Type,Signal,Date/Time,Price,Contracts\n1,Exit Long,Open,,,\n1,Entry Long,L,2024-06-14,201,2"
    assert gain(PRICES, fills=content) == 6


@pytest.mark.parametrize("profit", ["4.48%", "9"])
def test_profits_in_per_cent_or_in_points_are_not_money(gain, profit):
    content = f"side,profit,commission,{TRIP}\nlong,{profit},4,2,2024-06-14,201,2024-06-17,210"
    assert gain(PRICES, fills=content, point_value=50) == 896


def test_on_prices_with_no_times_a_simulators_times_are_rows():
    orders = {"Timestamp": [0, 2], "Size": 2.0, "Price": [10.5, 12], "Side": ["Buy", "Sell"]}
    report = evaluate([10, 7, 12, 13], fills=pd.DataFrame(orders)).reports[0]
    assert (report.net_profit, report.max_drawdown) == (3, 7)


def test_a_market_that_was_never_traded_is_flat(write):
    markets = [write(PRICES, "A.csv"), write(PRICES, "B.csv")]
    result = evaluate(markets, fills=write(fills("symbol,qty,price", "14,A,1,201"), "fills.csv"))
    assert [each.net_profit for each in result.reports] == [3, 0]
    misnamed = write(fills("symbol,qty,price", "14,A,1,201", "14,B6,1,201"), "fills.csv")
    with pytest.raises(InvalidInput, match="no symbol 'B'"):
        evaluate(markets, fills=misnamed)
