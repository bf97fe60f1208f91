"""Tables of text and the forms of figures, for the terminal, the report and notebooks alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

ABSENT = "–"

Tone = Literal["", "good", "bad", "strong", "faint"]


class TextCell(NamedTuple):
    """A page colours the cell's ground by `shade`, from −1 for the worst loss to 1."""

    text: str
    tone: Tone = ""
    shade: float = 0.0


@dataclass(frozen=True)
class TextTable:
    """The first column and those in `left` hold words, and the rest figures.

    Each line of the `legend` explains one term or gives one remark.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[TextCell]]
    legend: Sequence[str] = ()
    left: Sequence[int] = ()


def amount(value: float | None) -> str:
    """Money or a ratio, to the precision that a reader needs at its size."""
    if value is None:
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    size = abs(value)
    if size >= 1e12 or 0 < size < 1:
        return f"{value:.3g}"
    return f"{value + 0.0:,.0f}" if size >= 1000 or size == 0 else f"{value:.2f}"


def money(value: float, currency: str | None) -> str:
    return f"{amount(value)} {currency}" if currency else amount(value)


def decimal(value: float | None, places: int = 2) -> str:
    return ABSENT if value is None else f"{round(value, places) + 0.0:,.{places}f}"


def percent(fraction: float | None) -> str:
    return ABSENT if fraction is None else f"{round(fraction, 3) + 0.0:,.1%}"


def signed(value: float | None, form: Callable[[float | None], str] = amount) -> TextCell:
    return TextCell(form(value), "" if not value else "good" if value > 0 else "bad")


def cells(*texts: str) -> list[TextCell]:
    return [TextCell(text) for text in texts]


def ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number:,}{endings.get(number % 10, 'th')}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 7 more"."""
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def not_shown(count: int, shown: int, things: str) -> list[str]:
    """The line of a legend that owns up to a table's cut, if it has one."""
    return [f"{count - shown:,} more {things} are not shown."] if count > shown else []


def from_columns(
    title: str, columns: Mapping[str, Sequence[TextCell]], legend: Sequence[str] = (), *words: str
) -> TextTable:
    """A table from its columns by heading. Those named in `words` hold words."""
    left = [place for place, heading in enumerate(columns) if heading in words]
    return TextTable(title, list(columns), list(zip(*columns.values(), strict=True)), legend, left)
