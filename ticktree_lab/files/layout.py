"""Where the table is in a text: its separator, its header, and the lines around it to leave out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from ticktree_lab.files import vendors, vocabulary

SPACES = " "
SINGLE_COLUMN = "\x1f"
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18

_NUMBER = re.compile(
    r"""([-+−(]|-\ )?([A-Z]{0,2}[$€£¥₹₩₽]\s?-?)?
    (\d{1,3}([.,'\u2019\s]\d{2,3})+|\d+|(?=[.,]\d))([.,]\d*)?([eE][-+]?\d+)?
    (\s?[KMB%$€£¥₹₩₽]|\s(USD|EUR|GBP|CHF|kr|zł))?[-)]?""",
    re.VERBOSE,
)
_TIME = re.compile(
    r"""(\w{2,9}\.?,?\ )?
    (\d{1,4}([-/.])\ ?(\d\d?|[^\W\d]{3,9})\3\ ?(\d\d?|\d{4})\.?  # 2024-01-31, 31.01.24, 31-Jan-24
    |\d{4}[年년]\ ?\d\d?[月월]\ ?\d\d?[日일]|\d{4}[-/]\d\d
    |(\d\d?\.?[ -]?)?[^\W\d]{3,9}\.?[ -]?(\d\d?,?\ )?\d{2}(\d\d)?  # Jan 31, 2024; 31 Jan 2024
    |\d{8}(?=[ T;,-]+\d\d:?\d\d)|\d\d?:\d\d[\d:.]*)
    (,?[ T_;-]+\d[\w:.+/ -]*((?<=:\d\d),\d+)?|\ ?[AP]M|[Z+][\d:]*)?""",
    re.VERBOSE,
)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean|итого|合计)\b", re.I)


class CellKind(Enum):
    EMPTY, TEXT, NUMBER, TIME = range(4)


def classify(cell: str) -> CellKind:
    """What a cell looks like. Whether it really is one is for the parsers to say."""
    if not cell:
        return CellKind.EMPTY
    if len(cell) > 64:
        return CellKind.TEXT
    if _TIME.fullmatch(cell) and not re.fullmatch(r"[^\W\d]+\d+", cell):
        return CellKind.TIME
    return CellKind.NUMBER if _NUMBER.fullmatch(cell) else CellKind.TEXT


@dataclass
class Layout:
    separator: str
    names: list[str] | None
    width: int
    first_line: int
    body: str
    sample: list[list[str]]
    column_symbols: list[str] | None = None
    left_out: list[int] = field(default_factory=list)


def split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == SPACES else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def find_layout(text: str) -> Layout | None:
    """The layout of the table in `text`, or None if no line has a number or a time."""
    lines = text[:_SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    separator = _separator(lines)
    rows = [split(line, separator) for line in lines]
    shape = _usual_shape(rows)
    if not shape:
        return None

    first_whole = next(i for i, row in enumerate(rows) if _fit(row, shape) == len(shape))
    header = _header(rows[: first_whole + 1], shape)
    if header is None:
        start = next(i for i, row in enumerate(rows) if 2 * _fit(row, shape) >= len(shape))
    else:
        below = range(header + 1, len(rows))
        start = next((i for i in below if _fit(rows[i], shape)), len(rows))
    body, footer = _without_footer(
        text[sum(len(line) + 1 for line in lines[:start]) :], separator, shape
    )
    sample = [row for row in rows[start:] if _fit(row, shape)]
    if not sample:
        return None

    layout = Layout(separator, None, max(map(_width, sample)), start + 1, body, sample)
    if header is not None:
        _name_columns(layout, rows[:start], header)
    layout.left_out = [i + 1 for i in range(start) if i != header and any(rows[i])]
    layout.left_out += [start + line for line in footer]
    return layout


def _separator(lines: list[str]) -> str:
    """The separator that leaves the most text in cells that look like numbers or times."""
    lines = [line for line in lines if line.strip()]
    if lines and vocabulary.key(lines[0]) in vocabulary.CLOSE and lines[0].strip('" ').isalpha():
        return SINGLE_COLUMN

    def score(separator: str) -> int:
        rows = [split(line, separator) for line in lines[-40:]]
        rows = [row for row in rows if len(row) > 1]
        values = (cell for row in rows for cell in row if classify(cell) != CellKind.TEXT)
        return sum(map(len, values)) // (2 if separator == SPACES else 1)  # Times have spaces too.

    marks = [mark for mark in _SEPARATORS if mark != SPACES]
    in_header = [mark for mark in marks if all(mark in line for line in lines) and score(mark)]
    best = max(marks if in_header and not re.search(r"\d", lines[0]) else _SEPARATORS, key=score)
    return best if score(best) else SINGLE_COLUMN


def _shape(row: list[str]) -> dict[int, CellKind]:
    cells = enumerate(map(classify, row))
    return {index: cell for index, cell in cells if cell in (CellKind.NUMBER, CellKind.TIME)}


def _usual_shape(rows: list[list[str]]) -> dict[int, CellKind]:
    """Which columns hold numbers and which hold times, in the rows that hold most of them."""
    counts = Counter(tuple(_shape(row).items()) for row in reversed(rows))
    return dict(max(counts, key=lambda shape: counts[shape] * len(shape)))


def _fit(row: list[str], shape: dict[int, CellKind]) -> int:
    return len(_shape(row).items() & shape.items())


def _width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _header(rows: list[list[str]], shape: dict[int, CellKind]) -> int | None:
    """Of the rows that name most columns, the one with the most names that we know."""
    best, most = None, 0
    for index, row in enumerate(rows):
        known = sum(vocabulary.key(cell) in vocabulary.HEADINGS for cell in row)
        named = sum(bool(row[column]) for column in shape if column < len(row))
        numbered = row == ["", *map(str, range(len(row) - 1))]  # pandas, for unnamed columns
        is_last = index == len(rows) - 1
        if _fit(row, shape) and (is_last or CellKind.TIME in _shape(row).values()):
            continue
        if (known or numbered or not _fit(row, shape)) and known >= most:
            is_title = _width(row) == 1 and max(shape) > 0 and not known
            if 2 * named >= len(shape) and not is_title:
                best, most = index, known
    return best


def _name_columns(layout: Layout, above: list[list[str]], header: int) -> None:
    names = above[header][: _width(above[header])]
    others = [row for row in above[:header] if _width(row) > 1] + above[header + 1 :]
    layout.column_symbols = vendors.read_extra_header_rows(names, others)
    layout.names, layout.width = names, len(names)


def _without_footer(body: str, separator: str, shape: dict[int, CellKind]) -> tuple[str, list[int]]:
    """Cut off closing remarks and totals. Also gives their lines, counted from 1 in `body`."""
    end = len(body)
    first_row = split(body[: body.find("\n")], separator)  # SUM may be a symbol.
    footer: list[int] = []
    while end > 0 and len(footer) < 20:
        start = body.rfind("\n", 0, end) + 1
        row = split(body[start:end], separator)
        if any(row):
            has_time = CellKind.TIME in _shape(row).values()
            label = next(filter(None, row))
            is_summary = not has_time and _SUMMARY.match(label) and label not in first_row
            if not is_summary and (_fit(row, shape) or row[0][:1].isdigit()):
                break
            footer.append(body.count("\n", 0, start) + 1)
        end = start - 1
    return body[: end + 1], footer[::-1]
