"""Reads the kernel's OUTCOME records from their bytes."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from predictor_service.core import records


def outcome_reader(*paths: str) -> Callable[[bytes | bytearray], tuple[Any, ...]]:
    """Reads some fields, named in their order, from an OUTCOME's bytes. NumPy takes far longer."""
    layout = "<"
    for path in paths:
        kind: Any = records.OUTCOME
        start = 0
        for name in path.split("."):
            kind, offset = kind.fields[name]
            start += offset
        layout += f"{start - struct.calcsize(layout)}x{'q' if kind == np.int64 else kind.char}"
    return struct.Struct(layout).unpack_from
