"""Between protobuf's wire form and the kernels' bytes, several times faster than field by field.

A packed column of doubles or fixed-width integers is an array's bytes. A message of such numbers,
flags and small enums has a fixed layout: a record's bytes, with constant tags between them.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_VARINT, _EIGHT_BYTES, _NESTED = 0, 1, 2
_CONSTANTS = bytes(range(128))


def with_columns_as_bytes(message: Any, holder: Any) -> Any:
    """A twin of a message class, in which the repeated fields of the nested `holder` are bytes.

    It must parse what protobuf itself serialized: other writers may split or unpack a column.
    """
    file = FileDescriptorProto(
        name="twin", package=message.DESCRIPTOR.file.package, syntax="proto3"
    )
    for kind in (holder, message):
        kind.DESCRIPTOR.CopyToProto(file.message_type.add())
    for field in file.message_type[0].field:
        if field.label == field.LABEL_REPEATED:
            field.label, field.type = field.LABEL_OPTIONAL, field.TYPE_BYTES
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.DESCRIPTOR.full_name))


class RecordEncoder:
    """Encodes the fields that a record type and a message have in common, by name."""

    def __init__(self, record: np.dtype[np.void], message: Any, leave_out: Collection[str] = ()):
        self._constants_at = record.itemsize
        self._places = np.array(list(self._lay_out(record, 0, message.DESCRIPTOR, leave_out)))

    def _lay_out(
        self, record: Any, start: int, descriptor: Any, leave_out: Collection[str]
    ) -> Iterator[int]:
        """For each byte of the wire form, its place in the record's bytes plus the constants."""
        for field in descriptor.fields:
            if field.name in record.names and field.name not in leave_out:
                kind, offset = record.fields[field.name]
                if kind.names:
                    body = list(self._lay_out(kind, start + offset, field.message_type, ()))
                    prefix = [field.number << 3 | _NESTED, len(body)]
                else:
                    body = list(range(start + offset, start + offset + kind.itemsize))
                    prefix = [field.number << 3 | {1: _VARINT, 8: _EIGHT_BYTES}[kind.itemsize]]
                yield from (self._constants_at + _CONSTANTS.index(byte) for byte in prefix)
                yield from body

    def encode(self, record: bytes) -> bytes:
        return np.frombuffer(record + _CONSTANTS, np.uint8).take(self._places).tobytes()
