"""Batches of ticks in the form that kernels read and the log stores, and the rules they must meet.

A packed batch is little-endian 8-byte words: one whose bits say which of the `Ticks` columns are
present, then each of those columns.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import floordiv
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.records import EARLIEST
from ticktree.durations import SECOND, WEEK
from ticktree.errors import InvalidInput
from ticktree.jit import Record, kernel, step, view_step
from ticktree.settings import LARGEST
from ticktree.ticks import Ticks, check_lengths

# These leave room to add any bar, gap or week without overflow.
FIRST_TIME, LAST_TIME = EARLIEST + 600 * WEEK, -EARLIEST - 600 * WEEK
# Epoch seconds from 1979 to 2099. As nanoseconds, they and their thousands fall in early 1970.
_SECONDS_FROM, _SECONDS_UNTIL = 300_000_000, 4_100_000_000

_COLUMNS = len(Ticks._fields)
_MASKS = [mask.to_bytes(8, "little") for mask in range(1 << _COLUMNS)]
_TIMES, _PRICES, _SEQUENCES, _BIDS, _ASKS, _HELD, _REBASE = range(_COLUMNS)
_WIDTHS = (8, 8, 8, 8, 8, 8, 1)
NO_TICKS = _MASKS[0b11]
_ABSENT = np.zeros(0)

Buffer = bytes | memoryview

SOUND, _TIME, _FUTURE, _COARSE, _PRICE, _NOT_POSITIVE, _BID, _ASK, _HELD_POSITION = range(9)


class Batch(NamedTuple):
    """Views of a packed batch. A column that is absent is empty."""

    times_ns: NDArray[np.int64]
    prices: NDArray[np.float64]
    sequences: NDArray[np.int64]
    bids: NDArray[np.float64]
    asks: NDArray[np.float64]
    held_positions: NDArray[np.float64]
    rebase: NDArray[np.int64]


def pack(ticks: Ticks) -> bytes:
    arrays = (_ABSENT if column is None else np.ascontiguousarray(column) for column in ticks)
    return pack_bytes([array.view(np.uint8).data for array in arrays])


def pack_bytes(columns: Sequence[Buffer]) -> bytes:
    """Pack the bytes of each column of `Ticks`. One that is absent is empty."""
    times, prices, sequences, bids, asks, held_positions, rebase = columns
    if len(times) == len(prices) and not (sequences or bids or asks or held_positions or rebase):
        return b"".join((NO_TICKS, times, prices))
    mask = _mask_of(tuple(map(len, columns)))
    if rebase:
        rebase = np.frombuffer(rebase, np.uint8).astype(np.int64).tobytes()
    return b"".join((mask, times, prices, sequences, bids, asks, held_positions, rebase))


def pack_in_parts(columns: Sequence[bytes], part_bytes: int) -> tuple[list[bytes], int]:
    """`pack_bytes` in parts of a limited size, and the number of ticks in a full part."""
    _mask_of(tuple(map(len, columns)))  # Refuses columns that do not line up.
    rows = part_bytes // (8 * sum(map(bool, columns)))
    views = [(memoryview(each), width) for each, width in zip(columns, _WIDTHS, strict=True)]
    parts = [
        pack_bytes([view[start * width : (start + rows) * width] for view, width in views])
        for start in range(0, len(columns[_TIMES]) // 8, rows)
    ]
    return parts, rows


@lru_cache(maxsize=256)
def _mask_of(sizes: tuple[int, ...]) -> bytes:
    """The first word for columns of so many bytes, which must line up."""
    times, prices, *optional = map(floordiv, sizes, _WIDTHS)
    check_lengths([times, prices, *(length or None for length in optional)])
    return _MASKS[sum(1 << place for place, size in enumerate(sizes) if size)]


def is_well_formed(packed: bytes) -> bool:
    """Whether `unpack` can safely read bytes that came from the store."""
    mask = int.from_bytes(packed[:8], "little")
    return (
        mask < len(_MASKS)
        and mask & 0b11 == 0b11
        and mask >> _BIDS & 1 == mask >> _ASKS & 1
        and len(packed) >= 8
        and (len(packed) - 8) % (8 * mask.bit_count()) == 0
    )


@view_step
def _column(words: NDArray[np.int64], place: int) -> NDArray[np.int64]:
    before = present = 0
    for each in range(_COLUMNS):
        present += words[0] >> each & 1
        if each < place:
            before = present
    count = (len(words) - 1) // present
    start = 1 + before * count
    return words[start : start + count * (words[0] >> place & 1)]


@view_step
def unpack(words: NDArray[np.int64]) -> Batch:
    return Batch(
        _column(words, _TIMES),
        _column(words, _PRICES).view(np.float64),
        _column(words, _SEQUENCES),
        _column(words, _BIDS).view(np.float64),
        _column(words, _ASKS).view(np.float64),
        _column(words, _HELD).view(np.float64),
        _column(words, _REBASE),
    )


@step
def compare_key(feed: Record, bar_ns: int, time_ns: int, sequence: int) -> int:
    """1 if a tick's key is greater than the last accepted key, 0 if the same, -1 if less."""
    last = feed.decision
    if feed.ticks == 0:
        return 1
    if bar_ns:
        into_bar = last.time_ns % bar_ns
        start = last.time_ns - into_bar
        return int(time_ns >= start + bar_ns) - int(time_ns < start)
    if time_ns != last.time_ns:
        return 1 if time_ns > last.time_ns else -1
    return int(sequence > last.sequence) - int(sequence < last.sequence)


@step
def sequence_of(batch: Batch, row: int) -> int:
    return int(batch.sequences[row]) if len(batch.sequences) else 0


@step
def is_rebase(batch: Batch, row: int) -> bool:
    return bool(len(batch.rebase) > 0 and batch.rebase[row] != 0)


@step
def rebases_next_bar(feed: Record, batch: Batch, row: int) -> bool:
    """Whether a tick that is skipped marks a roll since the last accepted one, in the same bar."""
    later = compare_key(feed, 0, batch.times_ns[row], sequence_of(batch, row)) > 0
    return is_rebase(batch, row) and later


@step
def _coarser_unit(time_ns: int) -> int:
    """1, 2 or 3 if a time is plainly in seconds, milliseconds or microseconds; else 0."""
    if 0 < time_ns < _SECONDS_UNTIL * 1000**2 and time_ns % SECOND:
        for unit in range(3):
            if _SECONDS_FROM <= time_ns // 1000**unit < _SECONDS_UNTIL:
                return unit + 1
    return 0


@step
def _fault(batch: Batch, row: int, relative: bool, latest_ns: int) -> int:
    time_ns, price = batch.times_ns[row], batch.prices[row]
    if not FIRST_TIME <= time_ns <= LAST_TIME:
        return _TIME
    if time_ns > latest_ns:
        return _FUTURE
    if _coarser_unit(time_ns):
        return _COARSE
    if not abs(price) < LARGEST:
        return _PRICE
    if relative and price < 1 / LARGEST:
        return _NOT_POSITIVE
    if len(batch.bids) and not abs(batch.bids[row]) < LARGEST:
        return _BID
    if len(batch.asks) and not abs(batch.asks[row]) < LARGEST:
        return _ASK
    if len(batch.held_positions) and math.isinf(batch.held_positions[row]):
        return _HELD_POSITION
    return SOUND


@kernel
def inspect(
    rules: NDArray[np.void], states: NDArray[np.void], packed: bytes, latest_ns: int
) -> tuple[int, int]:
    """The first fault and its row; or SOUND, and whether any tick would change the state."""
    rule: Record = rules[0]
    state: Record = states[0]
    batch = unpack(np.frombuffer(packed, np.int64))
    any_new = False
    for row in range(len(batch.times_ns)):
        fault = _fault(batch, row, rule.relative, latest_ns)
        if fault != SOUND:
            return fault, row
        if not any_new:
            order = compare_key(
                state.feed, rule.bar_ns, batch.times_ns[row], sequence_of(batch, row)
            )
            any_new = order > 0 or rebases_next_bar(state.feed, batch, row)
    return SOUND, int(any_new)


def check_time(time_ns: int) -> None:
    """Refuse a time to answer for, on the same grounds as a tick's."""
    if not FIRST_TIME <= time_ns <= LAST_TIME or _coarser_unit(time_ns):
        raise InvalidInput(f"time_ns is {time_ns}, but must be nanoseconds since the epoch.")


def refusal(packed: bytes, fault: int, row: int, first_row: int) -> InvalidInput:
    """The error for a fault that `inspect` found."""
    batch = unpack(np.frombuffer(packed, np.int64))
    time_ns = int(batch.times_ns[row])
    when = f"{datetime.fromtimestamp(time_ns // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
    unit = ("", "seconds", "milliseconds", "microseconds")[_coarser_unit(time_ns)]
    finite = f"but must be a finite number below {LARGEST:g} in size"
    field, cause = {
        _TIME: ("times_ns", "which is missing or outside the years 1690 to 2250"),
        _FUTURE: ("times_ns", f"which is {when}, in the future; check its unit and time zone"),
        _COARSE: ("times_ns", f"which is in {unit}; times are nanoseconds since the epoch"),
        _PRICE: ("prices", finite),
        _NOT_POSITIVE: (
            "prices",
            "but moves in bps need prices above 0; use the unit 'price' (threshold_price)",
        ),
        _BID: ("bids", finite),
        _ASK: ("asks", finite),
        _HELD_POSITION: ("held_positions", "but must be finite, or NaN if it is not known"),
    }[fault]
    value = getattr(batch, field)[row]
    return InvalidInput(f"{field} at row {first_row + row} is {value}, {cause}.")
