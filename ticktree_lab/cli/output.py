"""What commands print: one JSON document, or text for people, with notes on standard error."""

import dataclasses
import enum
import json
import math
import os
import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from ticktree.results import Evaluation
    from ticktree_lab.report.text import TextTable

WIDTH = 100
_STYLES = {"": "", "good": "green", "bad": "red", "strong": "bold", "faint": "dim"}


def print_json(document: object) -> None:
    """Print dataclasses, mappings, sequences and NumPy values as one strict JSON document."""
    print(json.dumps(_jsonable(document), indent=2, allow_nan=False))


def _jsonable(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return _jsonable(value.value)
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value + 0.0  # Adding 0 turns -0.0 into 0.0.
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return _jsonable(value.tolist()) if hasattr(value, "tolist") else value


def plain(text: object) -> str:
    """Users' text on one line, with control characters spelled out so that none can act."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def console(*, stderr: bool = False) -> "Console":
    """A console at most 100 columns wide, which reads no markup or emoji codes in strings.

    Style text with `rich.text.Text`, and pass users' text through `plain`.
    """
    from rich.console import Console

    width = min(WIDTH, shutil.get_terminal_size((WIDTH, 24)).columns)
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(*parts: "RenderableType | TextTable") -> None:
    """Print sentences and tables to standard output, with a blank line between them."""
    from ticktree_lab.report.text import TextTable

    out = console()
    for index, part in enumerate(parts):
        if index:
            out.print()
        if isinstance(part, TextTable):
            out.print(_table(part))
        else:
            out.print(plain(part) if isinstance(part, str) else part)


def show_evaluation(evaluation: "Evaluation") -> None:
    """Print the verdict, then the ranking, the conditions and the figures."""
    from ticktree_lab.report import verdicts

    show(verdicts.verdict(evaluation), *verdicts.tables(evaluation))


def _table(grid: "TextTable") -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.show_header = any(grid.headings)
    for index, heading in enumerate(grid.headings):
        words = index == 0 or index in grid.left
        lines = Text("\n".join(map(plain, heading.split("\n"))))
        # When room is short, words wrap first, and no figure is ever cut.
        longest = max((len(row[index].text) for row in grid.rows), default=0)
        table.add_column(
            lines,
            justify="left" if words else "right",
            overflow="fold",
            min_width=None if words else longest,
        )
    for row in grid.rows:
        table.add_row(*(Text(plain(cell.text), _STYLES[cell.tone]) for cell in row))
    caption = [Text(plain(grid.caption), "dim")] if grid.caption else []
    return Group(Text(plain(grid.title), "bold"), table, *caption)


def note(*sentences: str) -> None:
    """Say something on standard error. Lines are not broken, so that logs can be searched."""
    for sentence in sentences:
        print(plain(sentence), file=sys.stderr)
