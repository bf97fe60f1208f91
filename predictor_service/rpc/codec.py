"""Between protobuf's wire form and the kernels' bytes, several times faster than field by field.

A packed column of doubles or fixed-width integers is an array's bytes. A message of such numbers,
flags and small enums has a fixed layout: a record's bytes, with constant tags between them.
"""

import struct
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_VARINT, _EIGHT_BYTES, _NESTED = 0, 1, 2


def with_repeated_as_bytes(message: Any, holder: Any) -> Any:
    """A twin of a message class, in which the repeated fields of `holder` are bytes.

    `holder` is the class or one nested in it. A repeated message becomes a list of wire forms, and
    a column of numbers one string of bytes. The twin must parse only what protobuf itself
    serialized: other writers may split or unpack a column.
    """
    file = FileDescriptorProto(
        name="twin", package=message.DESCRIPTOR.file.package, syntax="proto3"
    )
    for kind in dict.fromkeys((holder, message)):
        kind.DESCRIPTOR.CopyToProto(file.message_type.add())
    for field in file.message_type[0].field:
        if field.label == field.LABEL_REPEATED:
            if field.type != field.TYPE_MESSAGE:
                field.label = field.LABEL_OPTIONAL
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.DESCRIPTOR.full_name))


def record_encoder(
    record: np.dtype[np.void], message: Any, leave_out: Collection[str] = ()
) -> Callable[[bytes], bytes]:
    """From a record's bytes to the wire form of the fields that a message has of the same names."""
    template, places = _lay_out(record, 0, message.DESCRIPTOR, leave_out)
    layout, end = "<", 0
    for start, size in places:
        layout, end = f"{layout}{start - end}x{size}s", start + size
    values = struct.Struct(layout).unpack_from
    return lambda data: template % values(data)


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
            assert max(prefix) < 128, "a tag or a length takes one byte"
            template += bytes(prefix).replace(b"%", b"%%") + body
            places += inner
    return template, places
