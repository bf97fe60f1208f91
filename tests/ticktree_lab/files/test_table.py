import bz2
import gzip
import io
import lzma
import pickle
import zipfile
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ticktree.errors import InvalidInput, LimitExceeded
from ticktree_lab.files import source

CSV = b"date,close\n2024-01-30,1.5\n2024-01-31,2.5\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lambda csv: bz2.compress(csv, 1),
        lzma.compress,
        lambda csv: zipped(**{"a.csv": csv, "a.txt": "About", "__MACOSX/._a.csv": ""}),
    ],
)
def test_archives_are_known_by_their_contents(read, pack):
    assert read(pack(CSV)).prices.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "time",
    [
        date(1970, 1, 2),
        datetime(1970, 1, 2),
        datetime(1970, 1, 2, 9, tzinfo=ZoneInfo("Asia/Tokyo")),
        "1970-01-02",
    ],
)
def test_parquet_keeps_its_types(read, time):
    file = read(
        parquet(close=pl.Series([1.1], dtype=pl.Float32), tags=[[1]], __index_level_0__=[time])
    )
    assert (file.times_ns.tolist(), file.prices.tolist()) == ([86_400 * 10**9], [1.1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"date,close\n", "no rows of data"),
        (b'{"Note": "5 calls a minute"}', "holds JSON, but not"),
        (b'[{"date": "2024-01-30", "close": 1', "holds JSON, but not"),
        (b"<!DOCTYPE html><table>", "is a web page"),
        (b"\x28\xb5\x2f\xfd\x00", "Zstandard"),
        (b"\xd0\xcf\x11\xe0\xa1", "save its sheet as CSV"),
        (b"%PDF-1.7", "PDF"),
        (pickle.dumps([1.5]), "pickle"),
        (gzip.compress(gzip.compress(CSV)), "archive within an archive"),
        (zipped(), "holds 0 files"),
        (
            CSV + b"\ndate,close,volume\n2024-02-01,3,9\n",
            "holds 2 tables, which start at lines 1, 5",
        ),
        (b"A\n" + CSV + b"B\n" + CSV, "holds 2 tables"),
        (gzip.compress(CSV)[:-9], "damaged, incomplete"),
        (parquet(close=[1.0])[:-9], "damaged or incomplete Parquet"),
        (zipped(**{"a.csv": CSV, "b.csv": CSV}), "holds 2 files"),
        (zipped(**{"[Content_Types].xml": ""}), "save its sheet as CSV"),
        (CSV.decode().encode("utf-16"), "--encoding"),
        (CSV.decode().encode("utf-16-le"), "--encoding"),
        (CSV + b"\n2024-02-01,1,234.5\n", "line 5: it has 3 fields where the table has 2"),
        (CSV + b'2024-02-01,"3\n2024-02-02,4\n', "line 4: a quotation mark"),
        (
            b"date,close,volume\n2024-01-29,101.5,1\n2024-01-30,101.5,1\n2024-01-31,10",
            "line 4: the file breaks off",
        ),
        (
            b'Title\n\ndate,close,note\n2024-01-29,1,"a\nb"\n\n2024-01-30,x,\n2024-01-31,1,\n',
            "line 7: 'x'",
        ),
        (b"date,close\n2024-01-29,oops\n2024-01-30,1\n2024-01-31,1\n", "line 2: 'oops'"),
        (b"date,close\n2024-01-29,1\n2024-01-30,1\n2024-01-31,oops\n", "line 4: 'oops'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize("method", ["write_ipc", "write_ipc_stream", "write_json", "write_ndjson"])
def test_feather_and_json_are_read(read, method):
    buffer = io.BytesIO()
    getattr(pl.read_csv(CSV), method)(buffer)
    file = read(buffer.getvalue())
    assert file.prices.tolist() == [1.5, 2.5]
    assert file.times_ns.tolist() == read(CSV).times_ns.tolist()


@pytest.mark.parametrize(
    "content",
    [
        '{"ticker": "X", "results": [{"t": 1706572800000, "close": 1.5},'
        ' {"t": 1706659200000, "close": 2.5}]}',
        '{"status": "ok", "t": [1706572800, 1706659200], "close": [1.5, 2.5]}',
        '[[1706572800000, "1.5"], [1706659200000, "2.5"]]',
    ],
)
def test_the_table_within_a_json_answer_is_read(read, content):
    assert read(content).prices.tolist() == [1.5, 2.5]
    assert read(content).times_ns.tolist() == read(CSV).times_ns.tolist()


def test_one_of_several_tables_is_chosen_by_number_or_by_having_prices(read):
    assert read(b"A\n" + CSV + b"B\ndate,close\n2024-01-30,7\n", table=2).prices.tolist() == [7]
    assert read(CSV + b"date,volume\n2024-02-01,900\n").prices.tolist() == [1.5, 2.5]


def test_another_encoding_is_named_and_never_guessed(read, refusal):
    assert read(CSV.decode().encode("utf-16"), encoding="utf-16").prices.tolist() == [1.5, 2.5]
    assert "not a known text encoding" in refusal(CSV, encoding="zip")


def test_lines_outside_the_table_are_reported(read):
    assert read(b"My prices\n\n" + CSV + b"Total,4\n").notes == (
        "prices.csv: left out lines 1, 6, outside the table.",
    )


def test_an_archive_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    with pytest.raises(LimitExceeded):
        read(gzip.compress(CSV * 100))


@pytest.mark.parametrize(
    ("name", "stem"), [("A.csv.gz", "A"), ("BRK.B.CSV", "BRK.B"), ("a.hst", "a")]
)
def test_a_data_set_is_named_by_its_stem(name, stem):
    assert source.stem(Path(name)) == stem


PIECES = ["date", "time", "close", "bid", "ask", "position", "symbol", "Ticker"]
PIECES += ["2024-01-02", "01/02/2024", "20240102", "09:30", "930", "1706607000", "45000.5"]
PIECES += ["1e400", "1E+12", "1.5", "1,5", "0", "-1", "null"]
PIECES += ["", "", " ", '"', "x", "31 Jan 2024", "٣", "9" * 25]


@settings(
    derandomize=True, max_examples=400, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=5), max_size=5), st.sampled_from(",;\t ")
)
def test_any_jumble_is_read_whole_or_refused_in_a_sentence(read, rows, separator):
    try:
        file = read("\n".join(separator.join(row) for row in rows))
    except InvalidInput as error:
        message = str(error)
    else:
        assert len(file.prices) >= 1
        assert (abs(file.prices) < float("inf")).all()
        return
    assert "prices.csv" in message
    assert "\n" not in message
