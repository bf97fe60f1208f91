"""A book as bytes: magic, format version, declaration's hash, market, ledgers, checksum."""

import hashlib
import json
import struct
import zlib

import numpy as np

from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.ledger import AMOUNTS, COUNTS, LEDGER
from evaluator_service.core.unit_terms import DAY, MARKET
from ticktree.datasets import Market
from ticktree.errors import DataLoss, InvalidInput, Unsupported

VERSION = 1
_MAGIC = b"TTCP"
_HEADER = struct.Struct("<4sI16s")
_CHECKSUM_BYTES = 4
_MAX_SAMPLES = 2**53
_MAX_AMOUNT = 1e200
_NEVER_NEGATIVE = ("tolerance", "turnover", "traded_value", "residual", "max_drawdown")


def _identity(market: Market) -> bytes:
    """A hash of all that the state depends on."""
    costs = market.costs
    terms = costs.point_value, costs.commission, costs.slippage, costs.cost_bps
    numbers = [float(number or 0) for number in (*terms, market.position_limit)]
    text = json.dumps([market.name, market.approaches, numbers])
    return hashlib.sha256(text.encode()).digest()[:16]


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def save(book: DatasetState) -> bytes:
    header = _HEADER.pack(_MAGIC, VERSION, _identity(book.market))
    content = header + book.state.tobytes() + book.ledgers.tobytes()
    return content + _checksum(content)


def restore(market: Market, checkpoint: bytes) -> DatasetState:
    book = DatasetState(market)
    if len(checkpoint) < _HEADER.size or not checkpoint.startswith(_MAGIC):
        raise DataLoss("The checkpoint is damaged, or is not a checkpoint of Track.")
    _, version, identity = _HEADER.unpack_from(checkpoint)
    if version > VERSION:
        raise Unsupported(
            f"The checkpoint has format version {version}, and this release knows only {VERSION}."
        )
    content = checkpoint[:-_CHECKSUM_BYTES]
    if version < 1 or _checksum(content) != checkpoint[-_CHECKSUM_BYTES:]:
        raise DataLoss("The checkpoint is damaged: its checksum does not match.")
    if identity != _identity(market):
        raise InvalidInput(
            "The checkpoint is of another data set name, approaches, costs or position_limit."
        )
    if len(content) != _HEADER.size + book.state.nbytes + book.ledgers.nbytes:
        raise DataLoss("The checkpoint is damaged: it has the wrong length.")
    if checkpoint != save(book):  # Or else it was saved before the first sample.
        book.state[:] = np.frombuffer(content, MARKET, 1, _HEADER.size)
        book.ledgers[:] = np.frombuffer(content, LEDGER, -1, _HEADER.size + MARKET.itemsize)
        if not _is_possible(book):
            raise DataLoss(
                "The checkpoint is damaged: it holds figures that no samples could give."
            )
    return book


def _is_possible(book: DatasetState) -> bool:
    """Guards the reports' arithmetic, and `peak_at`, which a kernel indexes by."""
    state, ledgers = book.state[0], book.ledgers
    amounts = [*state["best"].item(), *state["worst"].item(), state["last_price"]]
    return bool(
        1 <= book.days <= book.samples <= _MAX_SAMPLES
        and state["first_time"] // DAY <= state["last_time"] // DAY
        and {int(state["timed"]), int(state["quoted"])} <= {0, 1}
        and 0 <= state["largest_position"] < _MAX_AMOUNT
        and all(abs(amount) < _MAX_AMOUNT for amount in amounts)
        and all((np.abs(ledgers[name]) < _MAX_AMOUNT).all() for name in AMOUNTS)
        and all((ledgers[name] >= 0).all() for name in _NEVER_NEGATIVE)
        and all(((ledgers[name] >= 0) & (ledgers[name] <= book.samples)).all() for name in COUNTS)
    )
