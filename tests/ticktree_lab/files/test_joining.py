import pytest

from ticktree.errors import InvalidInput

DAYS = {3: 50, 4: 52, 5: 61, 6: 65, 7: 58}
SESSIONS = """\
time,close
2024-06-03 09:30,50
2024-06-03 16:00,53
2024-06-04 09:30,54
2024-06-04 16:00,49
2024-06-05 09:30,48
2024-06-05 16:00,55
"""


def daily(suffix=""):
    return "Date,Close\n" + "".join(f"2024-06-0{day}{suffix},{p}\n" for day, p in DAYS.items())


def held(start, stop):
    return f"time,position\n2024-06-{start},1\n2024-06-{stop},0\n"


def hourly(time_name="time", more=lambda hour: "", more_names=""):
    rows = (f"2024-06-03 {h}:00,1,99,1,{c}{more(h)}\n" for h, c in enumerate((10, 12, 17, 25), 10))
    return f"{time_name},open,high,low,close{more_names}\n" + "".join(rows)


@pytest.mark.parametrize("suffix", ["", " 00:00:00", " 00:00:00+09:00", " 00:00:00-04:00"])
@pytest.mark.parametrize("clock", ["", " 09:01", " 15:59", " 23:30"])
def test_a_trade_takes_the_close_of_its_own_date(gain, suffix, clock):
    assert gain(daily(suffix), held(f"04{clock}", f"06{clock}")) == 65 - 52


def test_a_trade_in_utc_takes_the_date_of_the_market(gain):
    positions = held("03 23:30Z", "05 23:30Z")
    assert gain(daily(" 00:00:00+10:00"), positions) == 65 - 52
    assert gain(daily(), positions, timezone="Australia/Sydney") == 65 - 52
    assert gain(daily(), positions, day_end="17:00 America/New_York") == 65 - 52


def test_an_exit_on_the_last_day_counts(gain):
    assert (
        gain(daily(), "time,position,fill_price\n2024-06-04 10:00,2,51\n2024-06-07 09:31,0,64")
        == 26
    )


def test_a_position_with_a_date_alone_trades_at_the_close_of_its_day(gain):
    positions = "date,position\n2024-06-03,1\n2024-06-04,-1\n2024-06-05,0\n"
    assert gain(SESSIONS, positions, timezone="America/Los_Angeles") == -4 - 6
    assert gain(SESSIONS, positions) == -4 - 6
    assert gain(SESSIONS, positions, dated_at="open") == 4 + 6


@pytest.mark.parametrize(
    ("prices", "options", "expected"),
    [
        (hourly("open_time"), {}, 17 - 10),
        (hourly("time", ",2024-06-03 {}:59:59".format, ",close_time"), {}, 17 - 10),
        (hourly("time", lambda _: ",7", ",tick_volume"), {}, 17 - 10),
        (hourly("close_time"), {}, 25 - 12),
        (hourly(), {"bar_stamp": "open"}, 17 - 10),
        (hourly(), {"bar_stamp": "close"}, 25 - 12),
    ],
)
def test_a_trade_takes_the_first_close_after_it(gain, prices, options, expected):
    assert gain(prices, held("03 10:59", "03 12:01"), **options) == expected


def test_bars_that_do_not_say_when_they_close_are_refused_only_if_it_matters(gain):
    assert gain(hourly(), held("03 10:00", "03 12:00")) == 17 - 10
    with pytest.raises(InvalidInput, match="--bar-stamp"):
        gain(hourly(), held("03 10:59", "03 12:01"))


@pytest.mark.parametrize("clocks", [("09:30", "09:45"), ("09:45", "10:00")])
def test_the_ends_of_sessions_tell_how_bars_are_stamped(gain, clocks):
    stamps = [f"2024-06-0{day} {clock}" for day in (3, 4) for clock in clocks]
    rows = (f"{stamp},99,{close}\n" for stamp, close in zip(stamps, (10, 12, 17, 25), strict=True))
    assert gain("time,high,close\n" + "".join(rows), held("03 09:40", "04 09:40")) == 17 - 10


def test_a_weekly_bar_that_bears_its_monday_closes_on_its_friday(gain):
    prices = "Date,Open,Close\n2024-06-03,1,10\n2024-06-10,1,12\n2024-06-17,1,17\n"
    assert gain(prices, held("05", "20")) == 17 - 10


def test_times_with_no_zone_beside_times_with_one_are_refused(gain):
    prices, positions = SESSIONS.replace("0,", "0-04:00,"), held("03 15:00", "04 15:00")
    with pytest.raises(InvalidInput, match="--timezone"):
        gain(prices, held("03 12:00", "04 12:00"))
    assert gain(prices, positions, timezone="America/New_York") == 49 - 53
    assert gain(prices, positions, trade_timezone="Europe/Berlin") == 54 - 50


def test_round_trips_between_two_prices_pay_their_costs(report):
    changes = ("10:00,3", "11:00,-3", "12:00,0")
    positions = "time,position\n" + "".join(f"2024-06-03 {each}\n" for each in changes)
    result = report(SESSIONS, positions, commission=2)
    assert (result.turnover, result.total_cost, result.trades) == (12, -24, 2)


@pytest.mark.parametrize("suffix", ["T04:00:00Z", "T13:30:00Z", " 16:00", "T20:00:00Z"])
def test_daily_bars_with_a_time_of_day_close_on_their_own_date(gain, suffix):
    prices = daily(f"{suffix},99").replace("Date,", "Date,High,")
    assert gain(prices, held("04 15:59", "06 15:59")) == 65 - 52


def test_a_fill_just_after_the_last_price_counts(gain):
    positions = "time,position,fill_price\n2024-06-04 10:00,1,51\n2024-06-05 16:01,0,54"
    assert gain(SESSIONS, positions) == 3
