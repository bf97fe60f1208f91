"""A data set's state as bytes: magic, format version, declaration's hash, records, checksum.

The records describe their own fields. They are the market's and the ledgers, and the same again
while the last price is in doubt.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.dataset_state import Accounts, DatasetState
from evaluator_service.core.limits import MAX_SPLIT, further_terms
from evaluator_service.core.records import OTHER_COUNTS, SAMPLE_COUNTS
from ticktree import layouts
from ticktree.datasets import Market
from ticktree.durations import DAY
from ticktree.errors import DataLoss, InvalidInput, Unsupported
from ticktree.layouts import Migration, Stored

VERSION = 2
_WHAT = "The checkpoint"
_MAGIC = b"TTCP"
_HEADER = struct.Struct("<4sI16s")
_CHECKSUM_BYTES = 4
_MAX_COUNT = 2**53
_MAX_AMOUNT = 1e200
_NEVER_NEGATIVE = (
    *("tolerance", "turnover", "traded_value", "residual", "max_drawdown", "largest_position"),
    *SAMPLE_COUNTS,
    *OTHER_COUNTS,
)


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


# Format 1 did not describe its records, which were these.
_FORMAT_1_MARKET = np.dtype(
    [
        *_fields("<i8", "samples days first_time last_time"),
        *_fields("<f8", "last_price largest_position"),
        ("best", _fields("<f8", "long flat short")),
        ("worst", _fields("<f8", "long short")),
        ("digest", "<u8"),
        *_fields("<i8", "timed quoted"),
    ]
)
_FORMAT_1_LEDGER = np.dtype(
    _fields(
        "<f8",
        "position gain gain_error tolerance turnover traded_value slippage slope slope_change"
        " above_trend residual peak max_drawdown settled profit profit_error loss loss_error"
        " largest_win largest_loss entry_price day_open day_squares day_loss_squares",
    )
    + _fields(
        "<i8",
        "samples_long samples_short filled peak_at sunk_on_day underwater_samples underwater_days"
        " drawdown_peak drawdown_trough drawdown_end drawdown_days closed_trades wins losses"
        " entry_index",
    )
)


def _dates_from_times(stored: NDArray[Any], today: NDArray[Any]) -> None:
    today["first_date"], today["last_date"] = (
        stored["first_time"] // DAY,
        stored["last_time"] // DAY,
    )
    today["elapsed_days"] = stored["days"]
    today["last_gap"] = (today["last_date"] - today["first_date"]) // np.maximum(
        stored["days"] - 1, 1
    )


def _sceptic_starts_here(stored: NDArray[Any], today: NDArray[Any]) -> None:
    today["unexamined_samples"] = stored["samples"]


def _position_was_held(stored: NDArray[Any], today: NDArray[Any]) -> None:
    today["earlier_position"] = stored["position"]
    today["largest_position"] = np.abs(stored["position"])


_MARKET_MIGRATIONS: dict[str, Migration] = {
    "first_time": _dates_from_times,
    "unexamined_samples": _sceptic_starts_here,
}
_LEDGER_MIGRATIONS: dict[str, Migration] = {"earlier_position": _position_was_held}


def _identity(market: Market) -> bytes:
    """A hash of all that the state depends on."""
    costs = market.costs
    terms = costs.point_value, costs.commission, costs.slippage, costs.cost_bps
    numbers = [float(number or 0) for number in (*terms, market.position_limit)]
    text = json.dumps([market.name, market.approaches, numbers, *further_terms(market)])
    return hashlib.sha256(text.encode()).digest()[:16]


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def save(state: DatasetState) -> bytes:
    header = _HEADER.pack(_MAGIC, VERSION, _identity(state.market))
    content = b"".join([header, *layouts.dump(*state.accounts, *state.alternative or ())])
    return content + _checksum(content)


def restore(market: Market, checkpoint: bytes) -> DatasetState:
    state = DatasetState(market)
    records = _records(market, checkpoint)
    if len(records) not in (2, 4):
        raise DataLoss("The checkpoint is damaged: it has the wrong length.")
    fresh = state.accounts.copy()
    _load(state.accounts, *records[:2])
    if len(records) == 4:
        state.alternative = fresh.copy()
        _load(state.alternative, *records[2:])
    elif all(map(np.array_equal, state.accounts, fresh)):
        return state  # It was saved before the first sample.
    all_accounts = filter(None, (state.accounts, state.alternative))
    if not all(_is_possible(accounts, state.samples) for accounts in all_accounts):
        raise DataLoss("The checkpoint is damaged: it holds figures that no samples could give.")
    return state


def _records(market: Market, checkpoint: bytes) -> list[Stored]:
    if len(checkpoint) < _HEADER.size or not checkpoint.startswith(_MAGIC):
        raise DataLoss("The checkpoint is damaged, or is not a checkpoint of Track.")
    _, version, identity = _HEADER.unpack_from(checkpoint)
    if version > VERSION:
        raise Unsupported(
            f"The checkpoint has format version {version}, and this release knows up to {VERSION}."
        )
    content = checkpoint[:-_CHECKSUM_BYTES]
    if version < 1 or _checksum(content) != checkpoint[-_CHECKSUM_BYTES:]:
        raise DataLoss("The checkpoint is damaged: its checksum does not match.")
    if identity != _identity(market):
        raise InvalidInput(
            "The checkpoint is of another data set name, approaches, costs, position_limit or"
            " day_end."
        )
    body = content[_HEADER.size :]
    if version > 1:
        return layouts.split(body, _WHAT)
    return [
        Stored(layouts.describe(_FORMAT_1_MARKET), body[: _FORMAT_1_MARKET.itemsize]),
        Stored(layouts.describe(_FORMAT_1_LEDGER), body[_FORMAT_1_MARKET.itemsize :]),
    ]


def _load(accounts: Accounts, market_state: Stored, ledgers: Stored) -> None:
    layouts.load(accounts.market_state, market_state, _WHAT, _MARKET_MIGRATIONS)
    layouts.load(accounts.ledgers, ledgers, _WHAT, _LEDGER_MIGRATIONS)


def _amounts(records: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    if records.dtype.names:
        for name in records.dtype.names:
            yield from _amounts(records[name])
    elif records.dtype.kind == "f":
        yield records.ravel()


def _is_possible(accounts: Accounts, samples: int) -> bool:
    """Guards the reports' arithmetic, and `peak_at`, which a kernel indexes by."""
    state, ledgers = accounts.market_state[0], accounts.ledgers
    amounts = np.concatenate([*_amounts(accounts.market_state), *_amounts(ledgers)])
    farthest = 2**63 // DAY + 1
    return bool(
        1 <= state["days"] <= state["samples"] == samples <= _MAX_COUNT
        and state["days"] <= state["elapsed_days"] <= _MAX_COUNT
        and 0 <= state["unexamined_samples"] <= samples
        and -farthest <= state["first_date"] <= state["last_date"] <= farthest
        and {int(state["timed"]), int(state["quoted"])} <= {0, 1}
        and state["largest_position"] >= 0
        and 1 / MAX_SPLIT <= state["split_factor"] <= MAX_SPLIT
        and (np.abs(amounts) < _MAX_AMOUNT).all()
        and all((ledgers[name] >= 0).all() for name in _NEVER_NEGATIVE)
        and all((ledgers[name] <= samples).all() for name in SAMPLE_COUNTS)
        and all((ledgers[name] <= _MAX_COUNT).all() for name in OTHER_COUNTS)
    )
