"""An instrument as bytes: the store's snapshots, and exports.

"TICKTREE", the format version and the header's length (little-endian, 4 bytes each), a JSON
header, the arrays in the header's order, and a CRC-32 of all that.
"""

import json
import struct
import zlib
from typing import Any

import numpy as np

from predictor_service.core import records
from predictor_service.core.instrument import Instrument
from predictor_service.core.models import mixture
from predictor_service.formats.validation import check_instrument
from ticktree.errors import DataLoss, InvalidInput, Unsupported
from ticktree.settings import Settings

# Covers snapshots, log entries and the models' arithmetic: raise it when any of them changes.
FORMAT_VERSION = 1
MAX_SNAPSHOT_BYTES = 128 * 1024 * 1024

_MAX_HEADER_BYTES = 64 * 1024
_MAGIC = b"TICKTREE"
_OPENING = struct.Struct("<8sII")
_ARRAYS: dict[str, np.dtype[Any]] = {
    "state": records.STATE,
    "mixtures": mixture.MIXTURE,
    "nodes": np.dtype((np.uint32, (2, 3))),
    "kept_moves": records.WARM_MOVE,
    "offsets": np.dtype((np.int64, 2)),
}


def check_version(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise Unsupported(
            f"{what} has format version {version}, and this release knows up to {FORMAT_VERSION}."
        )
    if version < 1:
        raise DataLoss(f"{what} is damaged: its format version is {version}.")


def encode(instrument: Instrument) -> bytes:
    return seal(freeze(instrument))


def freeze(instrument: Instrument) -> bytes:
    """A snapshot without its checksum: all of the work that needs the instrument to stand still."""
    arrays = {name: getattr(instrument, name) for name in _ARRAYS}
    arrays["nodes"] = instrument.nodes[: instrument.state["trie"]["nodes"][0]]
    arrays["kept_moves"] = instrument.kept_moves[: instrument.state["warm_up_moves"][0]]
    header = json.dumps(
        {
            "settings": instrument.settings.to_options(),
            "revision": instrument.revision,
            "halted": instrument.halted,
            "lengths": {name: len(array) for name, array in arrays.items()},
        }
    ).encode()
    parts = [_OPENING.pack(_MAGIC, FORMAT_VERSION, len(header)), header]
    parts += [array.reshape(-1).view(np.uint8).data for array in arrays.values()]
    return b"".join(parts)


def seal(frozen: bytes) -> bytes:
    return b"".join((frozen, zlib.crc32(frozen).to_bytes(4, "little")))


def decode(data: bytes, what: str = "The snapshot") -> Instrument:
    """Load an instrument, trusting none of the bytes."""
    if len(data) < _OPENING.size or not data.startswith(_MAGIC):
        raise DataLoss(f"{what} is not an instrument that Ticktree wrote.")
    _, version, header_length = _OPENING.unpack_from(data)
    check_version(version, what)
    body = memoryview(data)[:-4]
    if zlib.crc32(body) != int.from_bytes(data[-4:], "little"):
        raise DataLoss(f"{what} is damaged or cut short: its checksum does not match.")
    at = _OPENING.size + header_length
    try:
        if header_length > _MAX_HEADER_BYTES:
            raise ValueError
        header = json.loads(data[_OPENING.size : at])
        settings = Settings.from_options(**header["settings"])
        instrument = Instrument(settings)
        for name, kind in _ARRAYS.items():
            length = header["lengths"][name]
            if type(length) is not int or length < 0:
                raise ValueError
            part = bytearray(body[at : at + length * kind.itemsize])
            setattr(instrument, name, np.frombuffer(part, kind, length))
            at += len(part)
        if at != len(body):
            raise ValueError
        revision, halted = int(header["revision"]), header["halted"] is True
        instrument.configure(settings, instrument.offsets, revision, halted)
    except InvalidInput as error:
        raise DataLoss(f"{what} has settings that are not valid: {error}") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise DataLoss(f"{what} is damaged: its header does not describe its contents.") from None
    check_instrument(instrument)
    return instrument
