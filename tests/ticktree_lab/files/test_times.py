import pytest

from ticktree_lab.files.rows import iso_time


def table(*times, name="date"):
    return "\n".join([f"{name}\tclose", *(f"{time}\t1.5" for time in times), ""])


@pytest.fixture
def times(read):
    def times(*written, name="date", **options):
        return [
            iso_time(time)[:-1] for time in read(table(*written, name=name), **options).times_ns
        ]

    return times


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2024-01-31T21:30:05.123456789Z", "2024-01-31T21:30:05.123456789"),
        ("2024-01-31 21:30:05,5", "2024-01-31T21:30:05.500"),
        ("2024-01-31 21:30+0530", "2024-01-31T16:00:00"),
        ("2024-01-31 21:30:00 -05", "2024-02-01T02:30:00"),
        ("2024-01-31 21:30:00 EST", "2024-02-01T02:30:00"),
        ("2024-01-31 09-PM", "2024-01-31T21:00:00"),
        ("1/31/2024 12:05:00 AM", "2024-01-31T00:05:00"),
        ("1/31/62", "1962-01-31T00:00:00"),
        ("31-Jan-24", "2024-01-31T00:00:00"),
        ("Wednesday, January 31, 2024", "2024-01-31T00:00:00"),
        ("31 déc. 2024", "2024-12-31T00:00:00"),
        ("31. März 2024", "2024-03-31T00:00:00"),
        ("Jan 2024", "2024-01-01T00:00:00"),
        ("2024-02", "2024-02-01T00:00:00"),
        ("1789-05-01", "1789-05-01T00:00:00"),
        ("20240131", "2024-01-31T00:00:00"),
        ("20240131.0", "2024-01-31T00:00:00"),
        ("202401312130", "2024-01-31T21:30:00"),
        ("20240131 213005065", "2024-01-31T21:30:05.065"),
        ("20240131 213005 0650000", "2024-01-31T21:30:05.065"),
        ("1706736605", "2024-01-31T21:30:05"),
        ("1706736605.123456", "2024-01-31T21:30:05.123456"),
        ("1,706,736,605,123", "2024-01-31T21:30:05.123"),
        ("1706736605123456789", "2024-01-31T21:30:05.123456789"),
        ("1.706736605e9", "2024-01-31T21:30:05"),
        ("946684800000", "2000-01-01T00:00:00"),
        ("45322.89583", "2024-01-31T21:30:00"),
    ],
)
def test_a_time_reads_as_meant(times, written, meant):
    assert times(written) == [meant]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["2024-01-31", "2024-02-30"], "line 3: '2024-02-30' does not fit"),
        (["2024-01-31", "9999-12-31"], "line 3: '9999-12-31' does not fit"),
        (["2024-01-31", "", "2024-02-01"], "line 3: 'date' has no time"),
        (["2024-01-31", "########", "2024-02-01"], "line 3"),
        (["31/01/2024", "02/13/2024"], "line 3"),
        (["1.70674E+12"], "a spreadsheet has rounded"),
        (["1706736605", "soon", "1706736606"], "line 3"),
        (["2024-01-31 10:00 CST"], "--timezone"),
        (["2024-01-31 10:00+01:00", "2024-01-31 11:00"], "line 3: this time has no zone"),
        (["09:30:00", "09:31:00"], "no column has dates"),
        (["Aug 23", "Sep 23"], "--time-format"),
        (["1500", "1600"], "--time-format"),
    ],
)
def test_a_time_that_cannot_be_trusted_is_refused(refusal, written, cause):
    assert cause in refusal(table(*written))


def test_a_column_may_mix_spellings_and_units(times):
    assert times("1/30/2024 23:59", "1/31/2024")[1] == "2024-01-31T00:00:00"
    assert times("1735689540000", "1735689600000000") == [
        "2024-12-31T23:59:00",
        "2025-01-01T00:00:00",
    ]


def test_day_and_month_in_doubt_are_settled_by_the_option(times, refusal):
    written = ("01/02/2024", "02/02/2024", "05/02/2024")
    assert "line 2" in refusal(table(*written))
    assert "--date-order dmy or --date-order mdy" in refusal(table(*written))
    assert times(*written, date_order="dmy")[0] == "2024-02-01T00:00:00"
    assert times(*written, date_order="mdy")[0] == "2024-01-02T00:00:00"
    assert "ambiguous" in refusal(table(*(f"{day:02}/03/2024" for day in range(1, 13))))


@pytest.mark.parametrize("form", ["{m:02}/01/{y}", "01/{m:02}/{y}"])
def test_years_of_first_days_can_only_be_monthly(times, form):
    written = [form.format(y=year, m=month) for year in (2022, 2023) for month in range(1, 13)]
    assert times(*written)[1] == "2022-02-01T00:00:00"


@pytest.mark.parametrize("form", ["{d:02}/01/24", "24/01/{d:02}", "2401{d:02}"])
def test_two_digit_years_are_told_from_days(times, form):
    assert times(*(form.format(d=day) for day in range(10, 20)))[0] == "2024-01-10T00:00:00"


def test_a_pattern_or_a_unit_can_be_given(times):
    assert times("10h30 31|01|24", time_format="%Hh%M %d|%m|%y") == ["2024-01-31T10:30:00"]
    assert times("1500", time_format="ms") == ["1970-01-01T00:00:01.500"]


def test_the_zone_applies_only_to_times_that_have_none(times, refusal):
    assert times("2024-07-01 09:30", timezone="America/New_York") == ["2024-07-01T13:30:00"]
    assert times("2024-07-01 09:30", timezone="UTC+2") == ["2024-07-01T07:30:00"]
    for written, name in [
        ("2024-07-01 09:30Z", "t"),
        ("1719826200", "t"),
        ("2024-07-01 09:30", "Gmt time"),
    ]:
        assert times(written, name=name, timezone="Asia/Tokyo") == ["2024-07-01T09:30:00"]
    assert "is not a zone" in refusal(table("2024-07-01"), timezone="Mars/Olympus")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("clocks", "utc"),
    [
        ("00:30 01:00 01:30 01:00 01:30 02:00", "04:30 05:00 05:30 06:00 06:30 07:00"),
        ("00:00 01:00 01:00 02:00", "04:00 05:00 06:00 07:00"),
    ],
)
def test_the_hour_that_comes_twice_is_told_apart_by_order(times, clocks, utc, step):
    written = [f"2024-11-03 {clock}" for clock in clocks.split()][::step]
    assert [time[11:16] for time in times(*written, timezone="America/New_York")] == utc.split()


def test_a_time_that_the_clocks_skipped_is_refused(refusal):
    assert "line 2: the clocks" in refusal(table("2024-03-10 02:30"), timezone="America/New_York")


@pytest.mark.parametrize("clock", ["100100", "10:01:00"])
def test_a_time_of_day_is_never_taken_for_a_short_date(read, refusal, clock):
    content = f"<DATE>,<TIME>,<CLOSE>\n160104,{clock},1.5\n"
    assert "--date-order" in refusal(content)
    assert iso_time(read(content, date_order="ymd").times_ns[0]) == "2016-01-04T10:01:00Z"


def test_times_of_an_unknown_name_and_form_are_not_passed_over(refusal):
    assert "--time-format" in refusal(table("Q1 2024", "Q4 2023", name="when"))


def test_row_numbers_are_not_times(read):
    assert read(table(0, 1, 2, name="t")).times_ns is None
    assert read(table("09:30", "09:31"), time_column="none").times_ns is None
