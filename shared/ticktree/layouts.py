"""Stored NumPy records that describe their own fields, so that later releases can change them.

A description is compact JSON. A number is its NumPy code, such as "<f8". An array is
{"of": description, "shape": [...]}. A record is {"bytes": size, "fields": {name: [offset,
description]}}. docs/formats.md says how to add, change and remove a field.
"""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ticktree.errors import DataLoss, Unsupported

# Given the stored records and today's, fills in today's. Unchanged fields are already copied.
Migration = Callable[[NDArray[Any], NDArray[Any]], None]

_NO_MIGRATIONS: Mapping[str, Migration] = MappingProxyType({})
_NUMBERS = {np.dtype(code).str for code in "?bhiqBHIQfd"}  # flags, integers and floats
_MAX_DESCRIPTION_BYTES = 64 * 1024
_LENGTHS = struct.Struct("<IQ")  # of an array's description, and of its data
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class Stored(NamedTuple):
    """The bytes of an array, and the description of one of its rows."""

    description: str
    data: bytes | memoryview


def dropped(stored: NDArray[Any], today: NDArray[Any]) -> None:
    """The migration of a field that is no longer needed."""


def _plain(kind: Any) -> object:
    if kind.subdtype:
        return {"of": _plain(kind.base), "shape": kind.shape}
    if kind.names:
        fields = {name: [kind.fields[name][1], _plain(kind[name])] for name in kind.names}
        return {"bytes": kind.itemsize, "fields": fields}
    return kind.str


@cache
def describe(kind: np.dtype[Any]) -> str:
    """The description of a dtype.

    >>> describe(np.dtype([("gain", "<f8"), ("open", "?")]))
    '{"bytes":9,"fields":{"gain":[0,"<f8"],"open":[8,"|b1"]}}'
    """
    return json.dumps(_plain(kind), separators=(",", ":"))


def _describe_row(array: NDArray[Any]) -> str:
    return describe(np.dtype((array.dtype, array.shape[1:])) if array.ndim > 1 else array.dtype)


def _dtype(plain: Any, what: str) -> np.dtype[Any]:
    if isinstance(plain, str):
        if plain not in _NUMBERS:
            raise Unsupported(f"{what} is from a newer release: it has a new kind of number.")
        return np.dtype(plain)
    if "of" in plain:
        return np.dtype((_dtype(plain["of"], what), tuple(plain["shape"])))
    fields = plain["fields"]
    layout: Any = {
        "names": list(fields),
        "offsets": [offset for offset, _ in fields.values()],
        "formats": [_dtype(inner, what) for _, inner in fields.values()],
        "itemsize": plain["bytes"],
    }
    kind: np.dtype[Any] = np.dtype(layout)
    return kind


@lru_cache(maxsize=64)
def _parse(description: str, what: str) -> np.dtype[Any]:
    try:
        if len(description) <= _MAX_DESCRIPTION_BYTES:
            kind = _dtype(json.loads(description), what)
            if kind.itemsize > 0:
                return kind
    except _MALFORMED:
        pass
    raise DataLoss(f"{what} is damaged: the description of its fields cannot be read.")


def row_bytes(description: str, what: str) -> int:
    """The size of one described row. `what` is the subject of any error: "The snapshot"."""
    return _parse(description, what).itemsize


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def dump(*arrays: NDArray[Any]) -> list[bytes | memoryview]:
    """Contiguous arrays with their descriptions, as pieces to join. `split` reads them back."""
    pieces: list[bytes | memoryview] = []
    for array in arrays:
        description = _describe_row(array).encode()
        pieces += [_LENGTHS.pack(len(description), array.nbytes), description, _bytes_of(array)]
    return pieces


def split(dumped: bytes | memoryview, what: str) -> list[Stored]:
    """The arrays that `dump` wrote, without copying their data."""
    rest, arrays = memoryview(dumped), []
    while len(rest) >= _LENGTHS.size:
        description_bytes, data_bytes = _LENGTHS.unpack_from(rest)
        start = _LENGTHS.size + description_bytes
        if not 0 < description_bytes <= _MAX_DESCRIPTION_BYTES or start + data_bytes > len(rest):
            break
        description = str(rest[_LENGTHS.size : start], "latin-1")
        arrays.append(Stored(description, rest[start : start + data_bytes]))
        rest = rest[start + data_bytes :]
    if len(rest):
        raise DataLoss(f"{what} is damaged: it has the wrong length.")
    return arrays


def _copy_alike(stored: Any, today: Any, path: str) -> Iterator[tuple[str, bool]]:
    """Copy the fields that both have alike. Yields each other's path, and whether it is stored."""
    if stored.shape == today.shape and stored.dtype.names and today.dtype.names:
        for name in dict.fromkeys(today.dtype.names + stored.dtype.names):
            inner = f"{path}.{name}" if path else name
            if name in stored.dtype.names and name in today.dtype.names:
                yield from _copy_alike(stored[name], today[name], inner)
            else:
                yield inner, name in stored.dtype.names
    elif stored.shape == today.shape and stored.dtype == today.dtype:
        today[...] = stored
    else:
        yield path, True


def load(
    into: NDArray[Any],
    stored: Stored,
    what: str,
    migrations: Mapping[str, Migration] = _NO_MIGRATIONS,
) -> None:
    """Fill a contiguous array from as many stored rows. The caller must then check the values.

    A field that was not stored keeps the value that `into` has, which is its default. A migration
    is filed under a field's path, such as "feed.spread", and runs if that field is new, is gone,
    or has another type or shape. Any other stored field that is not today's is a newer release's.
    """
    if stored.description == _describe_row(into) and len(stored.data) == into.nbytes:
        _bytes_of(into)[:] = stored.data
        return
    kind = _parse(stored.description, what)
    if len(stored.data) != len(into) * kind.itemsize:
        raise DataLoss(f"{what} is damaged: it has the wrong length.")
    try:
        if into.dtype.names and not set(into.dtype.names) & set(kind.names or ()):
            raise ValueError  # It is another record altogether.
        rows = np.frombuffer(stored.data, kind)
        differences = dict(_copy_alike(rows, into, ""))
        for path, is_stored in differences.items():
            if is_stored and path not in migrations:
                raise Unsupported(
                    f"{what} is from a newer release: its field {path!r:.80} is not known here."
                )
        with np.errstate(all="ignore"):
            for migrate in dict.fromkeys(migrations[at] for at in migrations if at in differences):
                migrate(rows, into)
    except _MALFORMED:
        raise DataLoss(f"{what} is damaged: its fields are those of no release.") from None
