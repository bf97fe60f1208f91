"""Whole files in the manner of many vendors. The prices are made up."""

# ruff: noqa: E501, RUF001 - each vendor's file reads best on one line, in its own alphabet.

import numpy as np
import pytest

TIMES = {"day": ["2024-01-30", "2024-01-31"], "minute": ["2024-01-30T09:30", "2024-01-30T09:31"]}

# Every file holds the closes 1234.5 and 1236.25, on two days or in two minutes.
VENDORS = {
    "MetaTrader 4": ("minute", "2024.01.30,09:30,1234,1235,1233,1234.5,7\r\n2024.01.30,09:31,1234.5,1237,1234,1236.25,9\r\n"),
    "MetaTrader 5": ("minute", "<DATE>\t<TIME>\t<OPEN>\t<CLOSE>\t<SPREAD>\n2024.01.30\t09:30:00\t1\t1234.5\t9\n2024.01.30\t09:31:00\t1\t1236.25\t9\n"),
    "MetaTrader ticks": ("minute", "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<FLAGS>\n2024.01.30\t09:30:00.000\t1234.0\t1235.0\t\t6\n2024.01.30\t09:31:00.000\t\t1238.5\t\t4\n"),
    "Yahoo": ("day", "Date,Open,Close,Adj Close\n2024-01-29,null,null,null\n2024-01-30,1,1234.5,9\n2024-01-31,1,1236.25,9\n"),
    "Yahoo's page": ("day", 'Date,Close*,Adj Close**\n"Jan 31, 2024","1,236.25",9\n"Jan 30, 2024","1,234.50",9\n*Close price adjusted for splits.\n'),
    "yfinance": ("minute", "Price,Close,High\nTicker,X,X\nDatetime,,\n2024-01-30 04:30:00-05:00,1234.5,9\n2024-01-30 04:31:00-05:00,1236.25,9\n"),
    "yfinance by ticker": ("day", "Ticker,X,X\nPrice,Open,Close\nDate,,\n2024-01-30,1,1234.5\n2024-01-31,1,1236.25\n"),
    "Investing.com, German": ("day", '\ufeff"Datum","Zuletzt","Eröffn.","+/- %"\n"31.01.2024","1.236,25","1","0,14%"\n"30.01.2024","1.234,50","1","-0,1%"'),
    "Investing.com, French": ("day", '"Date","Dernier","Ouv."," Plus Haut"\n"31/01/2024","1\u202f236,25","1","2"\n"30/01/2024","1\u202f234,50","1","2"'),
    "Investing.com, Russian": ("day", '"Дата","Цена","Откр."\n"31.01.2024","1.236,25","1"\n"30.01.2024","1.234,50","1"'),
    "Investing.com, Japanese": ("day", '"日付け","終値","始値"\n"2024年01月31日","1,236.25","1"\n"2024年01月30日","1,234.50","1"'),
    "Investing.com, Turkish": ("day", '"Tarih","Şimdi","Açılış"\n"31.01.2024","1.236,25","1"\n"30.01.2024","1.234,50","1"'),
    "Nasdaq": ("day", "Date, Close/Last, Volume\n01/31/2024, $1236.25, 5\n01/30/2024, $1234.5, N/A\n"),
    "Barchart": ("day", 'Time,Last,%Chg\n01/31/2024,1236.25,+0.1%\n01/30/2024,1234.5,unch\n"Downloaded from Barchart.com as of 02-01-2024 09:00am CST"\n'),
    "FRED": ("day", "observation_date,DGS10\n2024-01-29,.\n2024-01-30,1234.5\n2024-01-31,1236.25\n2024-02-01,\n"),
    "Stooq": ("day", "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie\n2024-01-30,1,2,1,1234.5\n2024-01-31,1,2,1,1236.25\n"),
    "Stooq in bulk": ("day", "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nX.US,D,20240130,000000,1234.5\nX.US,D,20240131,000000,1236.25\n"),
    "Finam, resaved": ("minute", "<TICKER>;<PER>;<DATE>;<TIME>;<CLOSE>\nX;1;20240130;93000;1234,5\nX;1;20240130;93100;1236,25\n"),
    "Finam, as floats": ("minute", "<DATE>,<TIME>,<CLOSE>\n20240130.0,93000.0,1234.5\n20240130.0,93100.0,1236.25\n"),
    "a symbol called SUM": ("day", "Symbol,Date,Last\nSUM,20240130,1234.5\nSUM,20240131,1236.25\n"),
    "a clock that is not the row's": ("day", "Date,Close,Expires\n2024-01-30,1234.5,16:00\n2024-01-31,1236.25,16:00\n"),
    "Alpha Vantage": ("day", "date,1. open,4. close,5. adjusted close\n2024-01-31,1,1236.25,9\n2024-01-30,1,1234.5,9\n"),
    "Polygon": ("minute", "v,vw,o,c,h,l,t,n\n5,1,1,1234.5,2,1,1706607000000,3\n5,1,1,1236.25,2,1,1706607060000,3\n"),
    "Polygon flat file": ("minute", "ticker,volume,close,window_start\nX,5,1234.5,1706607000000000000\nX,5,1236.25,1706607060000000000\n"),
    "Interactive Brokers": ("minute", ",date,close,average\n0,20240130 04:30:00 US/Eastern,1234.5,1\n1,20240130 04:31:00 US/Eastern,1236.25,1\n"),
    "Interactive Brokers, older": ("minute", "date,close\n20240130  09:30:00,1234.5\n20240130  09:31:00,1236.25\n"),
    "Dukascopy": ("minute", "Local time,Close\n30.01.2024 10:30:00.000 GMT+0100,1234.5\n30.01.2024 10:31:00.000 GMT+0100,1236.25\n"),
    "JForex": ("minute", "Time (EET),Ask,Bid,AskVolume\n2024.01.30 11:30:00.000,1235,1234,1\n2024.01.30 11:31:00.000,1236.5,1236,1\n"),
    "FXCM": ("minute", "DateTime,BidOpen,BidClose,AskOpen,AskClose\n01/30/2024 09:30:00.000,1,1234,1,1235\n01/30/2024 09:31:00.000,1,1236,1,1236.5\n"),
    "TradeStation": ("minute", '"Date","Time","Close","Up"\n01/30/2024,0930,1234.5,3\n01/30/2024,0931,1236.25,3\n'),
    "Sierra Chart": ("minute", "Date, Time, Open, Last\n2024/1/30, 09:30:00.0, 1, 1234.5\n2024/1/30, 09:31:00.0, 1, 1236.25\n"),
    "Kraken": ("minute", "1706607000,1234,1235,1233,1234.5,0.5,3\n1706607060,1234.5,1237,1234,1236.25,0.7,4\n"),
    "CryptoDataDownload": ("minute", "https://example.com\nunix,date,symbol,close\n1706607060000,2024-01-30 09:31:00,X/Y,1236.25\n1706607000,2024-01-30 09:30:00,X/Y,1234.5\n"),
    "CoinGecko": ("day", "snapped_at,price,market_cap\n2024-01-30 00:00:00 UTC,1234.5,9\n2024-01-31 00:00:00 UTC,1236.25,9\n"),
    "Databento, raw": ("minute", "ts_event,rtype,close\n1706607000000000000,33,1234500000000\n1706607060000000000,33,1236250000000\n"),
    "NSE": ("day", 'Date ,series ,PREV. CLOSE ,ltp ,close \n31-JAN-2024,EQ,1,2,"1,236.25"\n30-JAN-2024,EQ,1,2,"1,234.50"\n'),
    "Bloomberg": ("day", "Security,X Index\nStart Date,1/30/2024\nPeriod,D\n\nDate,PX_LAST\n1/31/2024,1236.25\n1/30/2024,1234.5\n"),
    "quantmod": ("day", '"","X.Open","X.Close","X.Adjusted"\n"2024-01-30",1,1234.5,9\n"2024-01-31",1,1236.25,9\n'),
    "pandas, unnamed": ("day", ",0\n2024-01-30,1234.5\n2024-01-31,1236.25\n"),
    "Excel": ("minute", "sep=;\nDate;Close;;\n1/30/2024 9:30 AM;1234,5;;\n;;;\n1/30/2024 9:31 AM;1236,25;;\nTotal;2470,75;;\n"),
    "year, month and day": ("day", "Year,Month,Day,Close\n2024,1,30,1234.5\n2024,1,31,1236.25\n"),
    "aligned with spaces": ("day", "Date        Close\n2024-01-30  1234.5\n2024-01-31  1236.25\n"),
    "two files joined": ("day", "date|close\r2024-01-30|1234.5\r\rdate|close\r2024-01-31|1236.25\r"),
}  # fmt: skip


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_file_reads_as_it_was_meant(read, vendor):
    period, content = VENDORS[vendor]
    file = read(content)
    assert file.prices.tolist() == [1234.5, 1236.25]
    assert file.times_ns.tolist() == np.array(TIMES[period], "datetime64[ns]").astype(int).tolist()


def test_rows_with_no_price_are_counted_aloud_and_pass_on_their_rebase(read):
    file = read(
        "date,close,rebase,held_position\n2024-01-01,10,,\n2024-01-02,null,true,\n"
        "2024-01-03,11,False,\n2024-01-04,.,,\n2024-01-05,12,,1\n"
    )
    assert file.prices.tolist() == [10, 11, 12]
    assert file.tick_columns["rebase"].tolist() == [False, True, False]
    np.testing.assert_array_equal(file.tick_columns["held_positions"], [np.nan, np.nan, 1])
    assert "prices.csv: skipped 2 rows with no price, the first at line 3." in file.notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("price,rebase\n10,0\n11,maybe\n", "'rebase' at line 3 must be true or false"),
        ("date,close,volume\n2024-01-01,,5\n", "there is no price in 'close'"),
        (
            "time,side,price,amount\n"
            + "".join(
                f"2024-01-02 10:00,{side},{price},5\n"
                for side, price in (("ask", 11), ("ask", 12), ("bid", 10), ("bid", 9))
            ),
            "order book",
        ),
        (
            "time,bid,ask\n" + "".join(f"2024-01-02 10:00,{9 - i},{10 + i}\n" for i in range(5)),
            "order book",
        ),
        ("time,side,price\n2024-01-02 10:00,Sell,10.1\n2024-01-02 10:00,Buy,10\n", "order book"),
        ("time,level,bid,ask\n2024-01-02 10:00,1,10,11\n2024-01-02 10:00,2,9,12\n", "order book"),
    ],
)
def test_what_is_no_series_of_prices_is_refused(refusal, content, cause):
    assert cause in refusal(content)
