"""What the engine needs of a model. Each choice of the `model` setting is a module beside this."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from predictor_service.core.symbols import Forecast
from ticktree.jit import Record, Records

# Rows of 2 × 3 counts and links, for a model that grows. There is always at least one.
Nodes = NDArray[np.uint32]
# How often down, flat and up followed.
Counts = tuple[float, float, float]


class TreeShape(NamedTuple):
    nodes: int
    internal_nodes: int
    compression_ratio: float | None = None


class ModelModule(Protocol):
    """A model's whole state is one record of the type `RECORD`, and its `nodes`.

    The first four functions are steps. `rule` has the instrument's settings: see `rules.py`.
    The `book` model has one step more, `take_quote`, which comes before `forecast`.
    """

    RECORD: np.dtype[np.void]

    def forecast(self, model: Record, rule: Record, nodes: Nodes, symbol: int) -> Forecast:
        """The forecast as it will be once `symbol` is committed. It may write only to scratch."""

    def commit(
        self, model: Record, rule: Record, nodes: Nodes, symbol: int, move: float, time_ns: int
    ) -> None:
        """Take in the tick whose symbol `forecast` was just given."""

    def clear_scratch(self, model: Record) -> None:
        """Zero what `forecast` wrote, so that equal states are equal bytes."""

    def nodes_needed(self, model: Record, rule: Record, moves: int) -> int:
        """The most rows of `nodes` that can be in use after some more moves."""

    def new(self) -> Records:
        """A model that has seen nothing, as an array of one record."""

    def check(self, model: Record, rule: Record, nodes: Nodes) -> None:
        """Raise DataLoss for a loaded model that the steps could not safely run on."""

    def shape(self, model: Record) -> TreeShape:
        """The size of its tree."""

    def counts_after(self, model: Record, nodes: Nodes, path: tuple[int, ...]) -> Counts | None:
        """What followed some symbols, oldest first, if the tree has that node."""


def new_nodes(capacity: int, alphabet: int = 3) -> Nodes:
    return np.zeros((capacity, 2, alphabet), np.uint32)
