"""Files as traders have them: prices, positions, fills and markets in, CSV out.

The readers load Polars, so they are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ticktree_lab.files.options import ReadOptions, TradeOptions

if TYPE_CHECKING:
    from ticktree_lab.files.datasets import read_datasets
    from ticktree_lab.files.markets import read_markets
    from ticktree_lab.files.prices import PriceFile, read_prices

__all__ = [
    "PriceFile",
    "ReadOptions",
    "TradeOptions",
    "read_datasets",
    "read_markets",
    "read_prices",
]

_MODULES = {
    "PriceFile": "prices",
    "read_prices": "prices",
    "read_markets": "markets",
    "read_datasets": "datasets",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
