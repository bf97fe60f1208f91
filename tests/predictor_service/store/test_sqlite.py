import sqlite3
import time
from contextlib import closing

import pytest

from predictor_service.store.sqlite import SqliteStore
from ticktree.errors import InvalidInput, Unavailable, Unsupported


@pytest.mark.parametrize(
    ("statement", "error", "cause"),
    [
        ("PRAGMA user_version = 2", Unsupported, "newer release"),
        ("CREATE TABLE trades (price)", InvalidInput, "other tables"),
    ],
)
def test_a_newer_or_foreign_database_is_left_untouched(tmp_path, statement, error, cause):
    path = tmp_path / "store.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(error, match=cause):
        SqliteStore(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_left_untouched(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("time,price\n" * 100)
    with pytest.raises(InvalidInput, match="not a database"):
        SqliteStore(path)
    assert path.read_text() == "time,price\n" * 100


def test_a_new_file_is_private(tmp_path):
    SqliteStore(tmp_path / "store.db").close()
    assert (tmp_path / "store.db").stat().st_mode & 0o077 == 0


def test_a_file_that_another_holds_locked_is_unavailable_until_it_is_let_go(tmp_path):
    path = tmp_path / "store.db"
    with closing(SqliteStore(path)) as store, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable, match="locked"):
            store.delete("x", b"", time.monotonic() + 0.1)
        other.rollback()
        assert not store.delete("x", b"", time.monotonic() + 60)
