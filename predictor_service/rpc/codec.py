"""Between protobuf's wire form and the kernels' bytes, several times faster than field by field.

A packed column of doubles or fixed-width integers is an array's bytes. A message of such numbers,
flags and small enums has a fixed layout: a record's bytes, with constant tags between them.
"""

import struct
from collections.abc import Collection
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from ticktree.wire.columns import varint

_VARINT, _EIGHT_BYTES, _NESTED = 0, 1, 2


def with_columns_as_bytes(message: Any, holder: Any) -> Any:
    """A twin of a message class, in which each column of the nested `holder` is a string of bytes.

    The twin must parse only what protobuf itself serialized: other writers may split or unpack a
    column.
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
    """From a record's bytes to the wire form of the fields that a message has of the same names."""

    def __init__(
        self, record: np.dtype[np.void], message: Any, leave_out: Collection[str] = ()
    ) -> None:
        # The wire form is `template % values(data)`.
        self.template, places = _lay_out(record, 0, message.DESCRIPTOR, leave_out)
        layout, end = "<", 0
        for start, size in places:
            layout, end = f"{layout}{start - end}x{size}s", start + size
        self.values = struct.Struct(layout).unpack_from

    def encode(self, data: bytes) -> bytes:
        return self.template % self.values(data)


def _lay_out(
    record: Any, start: int, descriptor: Any, leave_out: Collection[str]
) -> tuple[bytes, list[tuple[int, int]]]:
    """The wire form with `%b` for each value, and the offset and size of each in the record."""
    template, places = b"", []
    for name, (kind, offset) in record.fields.items():
        if (field := descriptor.fields_by_name.get(name)) and name not in leave_out:
            if kind.names:
                body, inner = _lay_out(kind, start + offset, field.message_type, ())
                length = len(body % tuple(bytes(size) for _, size in inner))
                prefix = [field.number << 3 | _NESTED, length]
            else:
                body, inner = b"%b", [(start + offset, kind.itemsize)]
                prefix = [field.number << 3 | {1: _VARINT, 8: _EIGHT_BYTES}[kind.itemsize]]
            template += b"".join(map(varint, prefix)).replace(b"%", b"%%") + body
            places += inner
    return template, places
