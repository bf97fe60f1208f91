import pytest


def table(*values, separator=","):
    rows = [f'2024-01-{day:02}{separator}"{value}"' for day, value in enumerate(values, 1)]
    return "\n".join([f"date{separator}close", *rows, ""])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,234.5", "999"], [1234.5, 999]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,999"], [1.234, 0.999]),
        (["149.123", "149.125"], [149.123, 149.125]),
        (["1 234,5 €", "R$ 12,5"], [1234.5, 12.5]),
        (["1'234.5", "1,23,456.5"], [1234.5, 123456.5]),
        (["($1.50)", "-$2", "−3", "+4", "1.5e-3"], [-1.5, -2, -3, 4, 0.0015]),
        (["1", "#N/A", "NaN", "-", "2"], [1, 2]),
    ],
)
def test_numbers_read_as_meant(read, written, meant):
    assert read(table(*written)).prices.tolist() == meant


@pytest.mark.parametrize("wrong", ["inf", "1e999", "ca. 12", "#DIV/0!", "1.2.3", "12%", "1,5"])
def test_what_is_not_a_number_is_refused_with_its_line(refusal, wrong):
    assert f"line 3: {wrong!r} in 'close'" in refusal(table("1.5", wrong, "2.5"))


def test_thirty_seconds_are_not_taken_for_thousands(refusal):
    assert "is not a decimal number" in refusal(table("110'165", "110'170"))


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        (table("1,234", "1,235"), [1234, 1235], [1.234, 1.235]),
        (table("1.002", "998", separator=";"), [1.002, 998], [1002, 998]),
        ("Datum;Kurs\n30.01.2024;9.876\n31.01.2024;9.877\n", [9.876, 9.877], [9876, 9877]),
    ],
)
def test_a_mark_in_doubt_is_settled_by_the_option(read, refusal, content, point, comma):
    assert "--decimal point or --decimal comma" in refusal(content)
    assert read(content, decimal="point").prices.tolist() == point
    assert read(content, decimal="comma").prices.tolist() == comma


def test_the_other_columns_settle_the_mark(read):
    assert read('Fecha,Último,% var.\n30.01.2024,"38.500","-0,25%"\n').prices.tolist() == [38500]
