"""Format 1 did not describe its fields. Their descriptions are frozen in `format_1.json`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from ticktree.layouts import Stored, row_bytes

_SNAPSHOT_ARRAYS = ("state", "mixtures", "nodes", "kept_moves", "offsets")


@cache
def _descriptions() -> dict[str, Any]:
    descriptions: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return descriptions


def _text(description: object) -> str:
    return json.dumps(description, separators=(",", ":"))


def feed(data: bytes) -> Stored:
    """The record in an entry that hands a feed over."""
    _, description = _descriptions()["state"]["fields"]["feed"]
    return Stored(_text(description), data)


def snapshot_arrays(header: Any, data: memoryview, what: str) -> dict[str, Stored]:
    """A snapshot's arrays, which follow one another with the lengths that its header gives."""
    arrays = {}
    for name in _SNAPSHOT_ARRAYS:
        description, length = _text(_descriptions()[name]), header["lengths"][name]
        if type(length) is not int or not 0 <= length * row_bytes(description, what) <= len(data):
            raise ValueError
        size = length * row_bytes(description, what)
        arrays[name], data = Stored(description, data[:size]), data[size:]
    if len(data):
        raise ValueError
    arrays["model"] = arrays.pop("mixtures")
    if not arrays["model"].data:  # The record of lz78 was a field of the state.
        start, trie = _descriptions()["state"]["fields"]["trie"]
        arrays["model"] = Stored(_text(trie), arrays["state"].data[start : start + trie["bytes"]])
    return arrays
