"""Tables of text and the forms of figures, for the terminal, the report and notebooks alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

ABSENT = "–"

Tone = Literal["", "good", "bad", "strong", "faint"]


class TextCell(NamedTuple):
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class TextTable:
    """The first column and those in `left` hold words, and the rest figures."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[TextCell]]
    caption: str = ""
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


def percent(fraction: float | None) -> str:
    return ABSENT if fraction is None else f"{fraction:.1%}"


def signed(value: float) -> TextCell:
    return TextCell(amount(value), "good" if value > 0 else "bad" if value < 0 else "")
