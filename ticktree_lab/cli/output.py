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

from ticktree_lab.report.text import TextTable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from ticktree_lab.report.explained import ExplainedEvaluation

WIDTH = 100
_GAP, _WORDS_WIDTH = 2, 18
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
    out = console()
    for index, part in enumerate(parts):
        if index:
            out.print()
        if isinstance(part, TextTable):
            out.print(_table(part, out.width))
        else:
            out.print(plain(part) if isinstance(part, str) else part)


def show_evaluation(evaluation: "ExplainedEvaluation") -> None:
    """Print the verdict, the remarks on it, and its tables."""
    from ticktree_lab.report import tables

    show(evaluation.verdict, *evaluation.remarks, *tables.all_tables(evaluation))


def _table(text: TextTable, width: int) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    parts: list[RenderableType] = [Text(plain(text.title), "bold")]
    for places in _fitting_columns(text, width):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.show_header = any(text.headings)
        for place in places:
            # When room is short, words wrap first, and no figure is ever cut.
            table.add_column(
                Text("\n".join(map(plain, text.headings[place].split("\n")))),
                justify="left" if _holds_words(text, place) else "right",
                overflow="fold",
                min_width=None if _holds_words(text, place) else _longest(text, place),
            )
        for row in text.rows:
            table.add_row(*(Text(plain(row[at].text), _STYLES[row[at].tone]) for at in places))
        parts += [table] if len(parts) == 1 else ["", table]
    return Group(*parts, *(Text(plain(line), "dim") for line in text.legend))


def _holds_words(text: TextTable, place: int) -> bool:
    return place == 0 or place in text.left


def _longest(text: TextTable, place: int) -> int:
    return max((len(row[place].text) for row in text.rows), default=0)


def _fitting_columns(text: TextTable, width: int) -> list[list[int]]:
    """A table that is too wide goes on below itself, with the columns that name its rows again."""

    def needed(place: int) -> int:
        heading = max(map(len, text.headings[place].split("\n")))
        longest = max(_longest(text, place), heading)
        return _GAP + (min(longest, _WORDS_WIDTH) if _holds_words(text, place) else longest)

    naming = [0, 1] if 1 in text.left and len(text.headings) > 3 else [0]
    groups = [naming.copy()]
    for place in range(len(naming), len(text.headings)):
        if groups[-1] != naming and sum(map(needed, [*groups[-1], place])) - _GAP > width:
            groups.append(naming.copy())
        groups[-1].append(place)
    return groups


def note(*sentences: str) -> None:
    """Say something on standard error. Lines are not broken, so that logs can be searched."""
    for sentence in sentences:
        print(plain(sentence), file=sys.stderr)
