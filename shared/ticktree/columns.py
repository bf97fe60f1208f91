"""Moves NumPy arrays into protobuf columns at memory speed."""

from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

_LENGTH_DELIMITED = 2


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def fill(message: Message, **columns: NDArray[Any] | None) -> None:
    """Append arrays to packed `double`, `sfixed64` or `bool` fields of the same type.

    Parsing a column's wire form is several times faster than `extend`, which visits each value.
    """
    fields = message.DESCRIPTOR.fields_by_name
    for name, values in columns.items():
        if values is not None:
            header = _varint(fields[name].number << 3 | _LENGTH_DELIMITED) + _varint(values.nbytes)
            message.MergeFromString(header + np.ascontiguousarray(values).data)
