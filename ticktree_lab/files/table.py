"""A file as rows and columns, each row with the line that it came from."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from ticktree.errors import InvalidInput
from ticktree_lab.files import source, vocabulary
from ticktree_lab.files.layout import SINGLE_COLUMN, SPACES, Layout, find_layout, split
from ticktree_lab.files.options import ReadOptions

_LINE = "line"
_SAMPLE_ROWS = 200
_MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Table:
    """Columns are known by index, since names may repeat or be missing. CSV cells are text."""

    path: Path
    options: ReadOptions
    names: list[str]
    cells: pl.DataFrame
    separator: str | None = None
    column_symbols: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.cells.height

    @property
    def has_header(self) -> bool:
        return any(self.names)

    def column(self, index: int) -> pl.Series:
        """A column, its text trimmed and its empty cells null."""
        return _trimmed(self.cells[str(index)])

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

    def with_column(self, index: int, values: pl.Series) -> "Table":
        return replace(self, cells=self.cells.with_columns(values.alias(str(index))))

    def label(self, index: int) -> str:
        return quoted(self.names[index]) if self.names[index] else f"column {index + 1}"

    def labels(self, indexes: Iterable[int]) -> str:
        return listed([self.label(index) for index in indexes])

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
        return f"{'row' if self.separator is None else 'line'} {self.cells[_LINE][int(row)]}"

    def error(self, cause: str, row: int | None = None) -> InvalidInput:
        where = "" if row is None else f", {self.place(row)}"
        return InvalidInput(f"{self.path}{where}: {cause}.")

    def note(self, remark: str) -> None:
        sentence = f"{self.path.name}: {remark}."
        if sentence not in self.notes:
            self.notes.append(sentence)


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(items: Sequence[object], most: int = 6) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def read_table(path: Path, options: ReadOptions) -> Table:
    data = source.read_bytes(path)
    if data.startswith(b"PAR1"):
        table = _parquet(data, path, options)
    else:
        table = _text(source.decode(data, options.encoding, path), path, options)
    if not len(table):
        raise table.error("it has no rows of data")
    return table


def _parquet(data: bytes, path: Path, options: ReadOptions) -> Table:
    try:
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InvalidInput(f"{path} is a damaged or incomplete Parquet file.") from None
    names = ["" if name.startswith("__index_level_") else name for name in frame.columns]
    frame.columns = [str(index) for index in range(frame.width)]
    frame = frame.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    return Table(path, options, names, frame.with_row_index(_LINE, offset=1))


def _text(text: str, path: Path, options: ReadOptions) -> Table:
    if not text or text.isspace():
        raise InvalidInput(f"{path} is empty.")
    if "\0" in text:
        raise InvalidInput(
            f"{path} is not {options.encoding} text; if it is text, give --encoding."
        )
    if text[:100].lstrip().lower().startswith(("{", "[{", "[[", "<!doctype", "<html", "<?xml")):
        raise InvalidInput(f"{path} holds JSON or a web page, not CSV: it starts {quoted(text)}.")
    layout = find_layout(text)
    if layout is None:
        raise InvalidInput(f"{path} has no rows of data: it starts {quoted(text.strip())}.")
    if layout.width > _MAX_COLUMNS:
        raise InvalidInput(f"{path} has over {_MAX_COLUMNS:,} columns, the limit for one file.")

    _refuse_cut_off(layout, path)
    cells = _without_filler(_cells(layout, path), layout)
    separator = "" if layout.separator == SINGLE_COLUMN else layout.separator
    names = layout.names or [""] * layout.width
    table = Table(path, options, names, cells, separator, layout.column_symbols)
    if layout.left_out and not layout.column_symbols:
        lines = "line" if len(layout.left_out) == 1 else "lines"
        table.note(f"left out {lines} {listed(layout.left_out)}, outside the table")
    return table


def _cells(layout: Layout, path: Path) -> pl.DataFrame:
    """Split the body. Polars is fast; the csv module knows the line of a row with quotes."""
    body, separator = layout.body, layout.separator
    if separator == SPACES:
        body = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", body))
    schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
    if '"' not in body:
        try:
            cells = pl.read_csv(
                body.encode(),
                has_header=False,
                separator=separator,
                quote_char=None,
                schema={**schema, "spare": pl.String},
                missing_columns="insert",
            )
            if _trimmed(cells["spare"].drop_nulls()).is_null().all():
                return cells.drop("spare").with_row_index(_LINE, offset=layout.first_line)
        except pl.exceptions.PolarsError:
            pass  # Some row has too many fields, and the loop below finds which.

    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], layout.first_line
    try:
        for row in reader:
            if "".join(row[layout.width :]).strip():
                raise InvalidInput(
                    f"{path}, line {line}: it has {len(row)} fields where the table has "
                    f"{layout.width}; a value that holds the separator needs quotes."
                )
            rows.append(row[: layout.width] + [""] * (layout.width - len(row)))
            lines.append(line)
            line = layout.first_line + reader.line_num
    except csv.Error:
        raise InvalidInput(f"{path}, line {line}: a quotation mark is out of place.") from None
    return pl.DataFrame(rows, schema, orient="row").with_columns(pl.Series(_LINE, lines))


def _without_filler(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Drop blank rows, and the header where joined files repeat it."""
    first = _trimmed(cells["0"])
    filler = pl.repeat(False, cells.height, eager=True)
    if first.has_nulls():
        blank = pl.exclude(_LINE).str.strip_chars().fill_null("") == ""
        filler |= cells.select(pl.all_horizontal(blank)).to_series()
    if layout.names and layout.names[0]:
        filler |= first.eq_missing(layout.names[0])
    return cells.filter(~filler) if filler.any() else cells


def _refuse_cut_off(layout: Layout, path: Path) -> None:
    """A download that broke off leaves a short last line, whose last number may lack digits."""
    if layout.body.endswith("\n"):
        return
    widths = [len(split(line, layout.separator)) for line in layout.body[-9999:].split("\n")[-3:]]
    if len(widths) == 3 and widths[2] < widths[1] == widths[0] <= layout.width:
        line = layout.first_line + layout.body.count("\n")
        raise InvalidInput(f"{path}, line {line}: the file breaks off part-way through this row.")


def _trimmed(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    column = column.str.strip_chars()
    empty = column == ""
    return column.set(empty, None) if empty.any() else column
