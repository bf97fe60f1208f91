"""The log's entries: the format version, a kind, two spare bytes, a CRC-32, and then the body."""

import json
import struct
import zlib

import numpy as np

from predictor_service.core import batches, records
from predictor_service.core.instrument import Instrument, new_outcome, offsets_for
from predictor_service.formats.snapshots import FORMAT_VERSION, check_version
from predictor_service.formats.validation import MOST_COUNTED, check_feed, check_zone
from ticktree.errors import DataLoss, Unsupported
from ticktree.settings import Settings

_TICKS, _CHANGE, _TAKE_OVER, _TICKS_AFTER = 1, 2, 3, 4
_OPENING = struct.Struct("<BBxxI")
_LIVE, _COUNT = struct.Struct("<q?"), struct.Struct("<q")


def _entry(kind: int, body: bytes) -> bytes:
    return _OPENING.pack(FORMAT_VERSION, kind, zlib.crc32(body, kind)) + body


def of_ticks(packed: bytes) -> bytes:
    return _entry(_TICKS, packed)


def of_ticks_after(packed: bytes, count: int) -> bytes:
    """Ticks that every replica ignores unless the instrument has accepted so many by then.

    A replica that is behind its caller cannot tell whether the store has lost ticks. This lets it
    append in the same round trip that tells it.
    """
    return _entry(_TICKS_AFTER, _COUNT.pack(count) + packed)


def of_change(instrument: Instrument, settings: Settings, halted: bool) -> bytes:
    change = {"settings": settings.to_options(), "halted": halted}
    if settings.hours != instrument.settings.hours:
        change["offsets"] = offsets_for(settings).tolist()
    return _entry(_CHANGE, json.dumps(change).encode())


def of_take_over(live: Instrument) -> bytes:
    """Hands the feed of a live instrument to the model that replaces it."""
    start = records.STATE.fields["feed"][1]  # type: ignore[index]
    feed = live.state.tobytes()[start : start + records.FEED.itemsize]
    return _entry(_TAKE_OVER, _LIVE.pack(live.revision + 1, live.halted) + feed)


def apply(instrument: Instrument, entry: bytes) -> None:
    """Apply an entry from the store, trusting none of its bytes."""
    try:
        version, kind, checksum = _OPENING.unpack_from(entry)
        check_version(version, "A log entry")
        body = entry[_OPENING.size :]
        if zlib.crc32(body, kind) != checksum:
            raise ValueError
        if kind not in _APPLIERS:
            raise Unsupported(f"A log entry is of kind {kind}, which this release does not know.")
        _APPLIERS[kind](instrument, body)
    except (struct.error, ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise DataLoss("A log entry is damaged.") from None


def _apply_ticks(instrument: Instrument, packed: bytes) -> None:
    if not batches.is_well_formed(packed):
        raise ValueError
    instrument.check(packed)
    instrument.advance(packed, new_outcome())


def _apply_ticks_after(instrument: Instrument, body: bytes) -> None:
    if instrument.ticks >= _COUNT.unpack_from(body)[0]:
        _apply_ticks(instrument, body[_COUNT.size :])


def _apply_change(instrument: Instrument, body: bytes) -> None:
    change = json.loads(body)
    settings = Settings.from_options(**change["settings"])
    if settings.fixed_differences(instrument.settings):
        raise ValueError
    offsets = instrument.offsets
    if "offsets" in change:
        offsets = np.array(change["offsets"], np.int64).reshape(-1, 2)
        check_zone(offsets)
    instrument.change(settings, change["halted"] is True, offsets)


def _apply_take_over(instrument: Instrument, body: bytes) -> None:
    revision, halted = _LIVE.unpack_from(body)
    feed = np.frombuffer(bytearray(body[_LIVE.size :]), records.FEED, 1)
    check_feed(feed, relative=False)
    if not 1 <= revision <= MOST_COUNTED:
        raise ValueError
    instrument.take_over(feed, revision, halted)


_APPLIERS = {
    _TICKS: _apply_ticks,
    _TICKS_AFTER: _apply_ticks_after,
    _CHANGE: _apply_change,
    _TAKE_OVER: _apply_take_over,
}
