"""Moves NumPy arrays into protobuf columns at memory speed."""

from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

# A wire form in pieces, so that an array is copied only once, when they are joined.
Parts = list[bytes | memoryview]

_LENGTH_DELIMITED = 2


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(kind: type[Message], name: str, parts: Parts) -> Parts:
    """The wire form of a message's field, from that of its nested message or packed column."""
    tag = kind.DESCRIPTOR.fields_by_name[name].number << 3 | _LENGTH_DELIMITED
    return [varint(tag) + varint(sum(map(len, parts))), *parts]


def packed(array: NDArray[Any]) -> Parts:
    """A column of `double`, `sfixed64` or `bool`, from an array of that type, row after row."""
    return [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]


def fields(kind: type[Message], **columns: NDArray[Any] | None) -> Parts:
    return [
        part
        for name, values in columns.items()
        if values is not None
        for part in field(kind, name, packed(values))
    ]


def fill(message: Message, **columns: NDArray[Any] | None) -> None:
    """Append to columns, several times faster than `extend`, which visits each value."""
    message.MergeFromString(b"".join(fields(type(message), **columns)))
