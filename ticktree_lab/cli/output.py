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

WIDTH = 100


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


def show(*parts: "RenderableType") -> None:
    """Print sentences and Rich tables to standard output, with a blank line between them."""
    out = console()
    for index, part in enumerate(parts):
        if index:
            out.print()
        out.print(plain(part) if isinstance(part, str) else part)


def note(*sentences: str) -> None:
    """Say something on standard error. Lines are not broken, so that logs can be searched."""
    for sentence in sentences:
        print(plain(sentence), file=sys.stderr)
