"""The separate tables of a report, such as a broker's positions, orders and deals."""

import re
from dataclasses import dataclass

import polars as pl

from ticktree_lab.files import vocabulary

_DATE = re.compile(r"\d[-./]\d\d?[-./]\d|\d{8}|\d[ -][A-Za-z]{3}[ -]\d|[A-Za-z]{3} \d\d?, \d")
_MOST_WORDED_LINES = 2000
_END_CHARACTERS = 1 << 19


@dataclass(frozen=True)
class Section:
    """One table's part of a text, after `lines_before` other lines."""

    text: str
    lines_before: int = 0
    names: tuple[str, ...] = ()


def find_sections(text: str) -> list[Section]:
    """Each header with dated rows under it starts a table, unless it only repeats the last."""
    starts = _header_starts(text)
    tables = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        if _DATE.search(text, start, end):
            tables.append((start, end))
    if len(tables) < 2:
        return [Section(text[: tables[0][1]] if tables else text)]
    return [_section(text, start, end) for start, end in tables]


def _header_starts(text: str) -> list[int]:
    # A long report has titles at its start or its end, so a long plain table need not be searched.
    if len(text) > 2 * _END_CHARACTERS:
        ends = text[:_END_CHARACTERS] + "0" + text[-_END_CHARACTERS:]
        if len(_worded_lines(ends)) <= 1:
            return []
    worded = _worded_lines(text)
    headers = [line for line in worded if _is_header(line)]
    if not headers or (len(worded) == 1 and text.startswith(headers[0])):
        return []
    starts, last = [], None
    for match in re.finditer(f"(?m)^(?:{'|'.join(map(re.escape, headers))})$", text):
        above = text[max(match.start() - 200, 0) : match.start()].rstrip(",;| \t\n")
        is_titled = not re.search(r"\d", above.rpartition("\n")[2])
        if _names(match[0]) != last or is_titled:
            starts.append(match.start())
        last = _names(match[0])
    return starts


def _worded_lines(text: str) -> pl.Series:
    lines: pl.Series = pl.Series([text]).str.extract_all(r"(?m)^[^0-9\n]+$")[0]
    return lines.unique(maintain_order=True).head(_MOST_WORDED_LINES)


def _names(line: str) -> tuple[str, ...]:
    return tuple(filter(None, (cell.strip('" ') for cell in re.split(r"[,;|\t]", line))))


def _is_header(line: str) -> bool:
    names = _names(line)
    known = sum(vocabulary.key(name) in vocabulary.HEADINGS for name in names)
    return known >= 2 and 3 * known >= len(names)


def _section(text: str, start: int, end: int) -> Section:
    """The table ends with its last dated row: what follows is totals, or the next one's title."""
    lines = text[start:end].split("\n")
    last = next(i for i in reversed(range(len(lines))) if _DATE.search(lines[i]))
    return Section(
        "\n".join([*lines[: last + 1], ""]), text.count("\n", 0, start), _names(lines[0])
    )
