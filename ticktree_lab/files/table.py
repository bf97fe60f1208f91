"""A file as rows and columns, each row with the line that it came from."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.errors import InvalidInput
from ticktree_lab.files import vocabulary
from ticktree_lab.files.options import ReadOptions

LINE = "line"
IGNORED = "ignored "  # How the name of a column starts once the user has left it out.
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Table:
    """Columns are known by index, since names may repeat or be missing. CSV cells are text.

    `notes`, and `used` for the columns that were read, are shared with every part taken from it.
    So `used` must not decide how one market's or one account's part is read.
    """

    origin: str
    options: ReadOptions
    names: list[str]
    cells: pl.DataFrame
    format: str
    separator: str | None = None
    column_symbols: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    used: set[int] = field(default_factory=set)
    span_ns: tuple[int, int] | None = None  # Of the prices, if its rows are trades on them.

    def __len__(self) -> int:
        return self.cells.height

    @property
    def has_header(self) -> bool:
        return any(self.names)

    def column(self, index: int) -> pl.Series:
        """A column, its text trimmed and its empty cells null."""
        return trimmed(self.cells[str(index)])

    def sample(self, index: int) -> list[str]:
        """The first few values of a column, as text."""
        column = self.cells[str(index)]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            return []
        head = column.drop_nulls().head(_SAMPLE_ROWS).cast(pl.String)
        return [value.strip() for value in head if value.strip()]

    def take(self, rows: NDArray[Any]) -> "Table":
        """The rows of these indexes, or of this mask."""
        cells = self.cells.filter(rows) if rows.dtype == bool else self.cells[rows]
        return replace(self, cells=cells)

    def lines(self) -> NDArray[np.int64]:
        """Each row's line in a text, or else its place, counted from 1."""
        return self.cells[LINE].to_numpy().astype(np.int64)

    def words(self, index: int) -> pl.Series:
        """A column as text in lower case, with "" for an empty cell."""
        return self.column(index).cast(pl.String).str.to_lowercase().fill_null("")

    def with_column(self, index: int, values: pl.Series) -> "Table":
        return replace(self, cells=self.cells.with_columns(values.alias(str(index))))

    def label(self, index: int) -> str:
        return quoted(self.names[index]) if self.names[index] else f"column {index + 1}"

    def labels(self, indexes: Iterable[int], most: int = 6) -> str:
        return listed([self.label(index) for index in indexes], most)

    def find(self, role: Sequence[str]) -> int | None:
        """The column that best fits a role. Two of the same name are refused."""
        found = vocabulary.matches(self.names, role)
        keys = [vocabulary.key(self.names[index]) for index in found]
        if len(found) > 1 and keys[0] == keys[1]:
            raise self.error(
                f"columns {found[0] + 1} and {found[1] + 1} are both called "
                f"{self.label(found[0])}; rename one, or choose by number with an option such as "
                "--price-column"
            )
        return found[0] if found else None

    def find_by_word(self, role: Sequence[str], words: set[str]) -> int | None:
        """The column of a role, or else the only price whose name has such a word: `X.Bid`."""
        if (index := self.find(role)) is not None:
            return index
        found = [
            index
            for index, own in enumerate(map(vocabulary.words, self.names))
            if own & words and not own & vocabulary.NOT_OF_A_PRICE and len(own) <= 3
        ]
        return found[0] if len(found) == 1 else None

    def chosen(self, wanted: str, option: str) -> int:
        """The column that an option names, or numbers from 1."""
        wanted = wanted.strip()
        for spelling in (str, str.casefold, vocabulary.key):
            found = [i for i, n in enumerate(self.names) if n and spelling(n) == spelling(wanted)]
            if len(found) == 1:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        columns = self.labels(range(len(self.names)))
        raise self.error(f"{option} {quoted(wanted)} is not exactly one of its columns ({columns})")

    def place(self, row: int) -> str:
        return f"{'row' if self.separator is None else 'line'} {self.cells[LINE][int(row)]}"

    def error(self, cause: str, row: int | None = None) -> InvalidInput:
        where = "" if row is None else f", {self.place(row)}"
        return InvalidInput(f"{self.origin}{where}: {cause}.")

    def refuse_first(self, wrong: NDArray[np.bool_], cause: str) -> None:
        """Refuse the table at the first row that is `wrong`, if there is one."""
        if wrong.any():
            raise self.error(cause, int(wrong.argmax()))

    def renamed(self, index: int, name: str) -> "Table":
        return replace(self, names=[*self.names[:index], name, *self.names[index + 1 :]])

    def ignoring(self, names: Sequence[str]) -> "Table":
        """The table with these columns under names that mean nothing."""
        keys = set(map(vocabulary.key, names))
        ignored = [i for i, name in enumerate(self.names) if name and vocabulary.key(name) in keys]
        if ignored:
            self.note(f"ignored {self.labels(ignored)}, as asked")
            self.used.update(ignored)
        return replace(
            self, names=[f"{IGNORED}{i}" if i in ignored else n for i, n in enumerate(self.names)]
        )

    def unused(self) -> list[int]:
        """The columns that were not read, apart from empty ones and a nameless first one."""
        others = (i for i in range(len(self.names)) if i not in self.used)
        return [i for i in others if (i or self.names[0]) and self.sample(i)]

    def note_unused(self) -> None:
        if unused := self.unused():
            self.note(f"did not use {self.labels(unused, 40)}")

    @property
    def name(self) -> str:
        return Path(self.origin).name

    def sentence(self, remark: str) -> str:
        return f"{self.name}: {remark}."

    def note(self, remark: str) -> None:
        if self.sentence(remark) not in self.notes:
            self.notes.append(self.sentence(remark))


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def folded(name: str) -> str:
    """A name without its case, and with its accents as one with their letters, unlike macOS's."""
    return unicodedata.normalize("NFC", name).casefold()


def listed(items: Sequence[object], most: int = 6) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def trimmed(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    column = column.str.strip_chars()
    empty = column == ""
    return column.set(empty, None) if empty.any() else column
