"""Numbers as they are written: currency signs, thousands marks, decimal commas, gaps."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ticktree.errors import InvalidInput
from ticktree_lab.files.table import Table, quoted

MISSING = (
    "null",
    "nan",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#n/a n/a",
    "none",
    "nd",
    ".",
    "-",
    "--",
    "—",
)
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|USDT|kr|zł|円)"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{2,3}})*[{thousands}][0-9]{{3}}"
    whole, fraction = f"(?:{grouped}|[0-9]+)", rf"[{decimal}][0-9]"
    return rf"^[-+]?(?:{whole}(?:{fraction}*)?|{fraction}+)(?:[eE][-+]?[0-9]+)?$"


_VALID = {"point": _pattern(".", ", '"), "comma": _pattern(",", ". '")}


def read_numbers(table: Table, index: int) -> NDArray[np.float64]:
    """A column's numbers, NaN where a cell is empty or says that there is none."""
    column = table.column(index)
    if column.dtype == pl.String:
        values = _parse(table, index, column)
    elif column.dtype == pl.Float32 or column.dtype.is_decimal():
        values = column.cast(pl.String).cast(pl.Float64)  # The decimal that was meant.
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    else:
        raise table.error(f"{table.label(index)} holds {column.dtype}, not numbers")
    _refuse_first(table, index, values.is_infinite(), "a finite number")
    return values.to_numpy(writable=True)


def read_numbers_leniently(table: Table, index: int) -> NDArray[np.float64]:
    """The same for a column that must never stop a file: NaN wherever a cell is no number."""
    try:
        return read_numbers(table, index)
    except InvalidInput:
        values = table.words(index).cast(pl.Float64, strict=False).to_numpy()
        return np.where(np.isfinite(values), values, np.nan)


def carry_forward(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each NaN by the last number before it, if there is one."""
    return pl.Series(values, nan_to_null=True).forward_fill().to_numpy(writable=True)


def is_missing(text: pl.Series) -> pl.Series:
    return text.is_null() | text.str.to_lowercase().is_in(MISSING)


def _parse(table: Table, index: int, text: pl.Series) -> pl.Series:
    values = text.cast(pl.Float64, strict=False)
    are_plain = values.null_count() == text.null_count()
    if are_plain and not text.str.contains(".", literal=True).any():
        return values
    if are_plain and (table.options.decimal or _decimal_mark(table, index, text)) == "point":
        return values
    text = _bare(text.set(is_missing(text), None))
    mark = table.options.decimal or _decimal_mark(table, index, text)
    _refuse_first(table, index, ~text.str.contains(_VALID[mark]), f"a number with a decimal {mark}")
    if text.str.contains("'").any() and not text.str.contains("[.,]|'.*'").any():
        # Bond futures are quoted so: 110'165 is 110 and 16.5 thirty-seconds.
        _refuse_first(table, index, text.str.contains("'"), "a decimal number")
    text = text.str.replace_all("[, ']" if mark == "point" else "[. ']", "")
    return text.str.replace(",", ".", literal=True).cast(pl.Float64)


def _bare(text: pl.Series) -> pl.Series:
    """Without currency signs, and with accountants' and typographers' minus signs as `-`."""
    text = text.str.normalize("NFKC").str.replace_many(["−", "–", "\u2019"], ["-", "-", "'"])
    text = text.str.replace(rf"^([-+(]?){_CURRENCY} *(.)", "${1}${2}")
    text = text.str.replace(rf"(.) *?{_CURRENCY}(\)?)$", "${1}${2}").str.strip_chars()
    text = text.str.replace(r"^([-+]) +", "${1}")
    return text.str.replace(r"^\((.*)\)$|^(.+)-$", "-${1}${2}")


def _evidence(text: pl.Series) -> tuple[int, int]:
    """How many values are numbers only with a decimal point, and how many only with a comma."""
    point, comma = (text.str.contains(pattern) for pattern in _VALID.values())
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def _decimal_mark(table: Table, index: int, text: pl.Series) -> str:
    """Judge by the column, then by the rest of the file: 1.234 and 1,234 alone fit both marks."""
    for values in (text.head(1000), text):
        points, commas = _evidence(values)
        if points or commas:
            return "point" if points >= commas else "comma"
    marked = text.str.contains("[.,]") & text.str.contains(_VALID["point"])
    if not marked.any():
        return "point"

    others = [cell for column in range(len(table.names)) for cell in table.sample(column)]
    points, commas = _evidence(_bare(pl.Series(others)).str.replace(r" ?[%KMB]$", ""))
    if bool(points) != bool(commas):
        return "point" if points else "comma"
    if not text.str.contains(",").any():
        # Semicolons go with decimal commas, but programs also write them with decimal points.
        continental = any(re.match(r"\d\d?\.\d\d?\.\d{4}", cell) for cell in others)
        if table.separator != ";" or (marked.all() and not continental):
            return "point"
    row = int(marked.arg_true()[0])
    raise table.error(
        f"{quoted(text[row])} in {table.label(index)} could have a decimal or a thousands mark; "
        "give --decimal point or --decimal comma",
        row,
    )


def _refuse_first(table: Table, index: int, wrong: pl.Series, expected: str) -> None:
    if wrong.any():
        row = int(wrong.arg_true()[0])
        value = quoted(table.column(index)[row])
        raise table.error(f"{value} in {table.label(index)} is not {expected}", row)
