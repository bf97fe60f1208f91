"""Files as traders have them: prices, positions and markets in, CSV out.

The readers load Polars, so they are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ticktree_lab.files.options import ReadOptions

if TYPE_CHECKING:
    from ticktree_lab.files.markets import read_markets
    from ticktree_lab.files.positions import with_positions
    from ticktree_lab.files.prices import PriceFile, read_prices

__all__ = ["PriceFile", "ReadOptions", "read_markets", "read_prices", "with_positions"]

_MODULES = {
    "PriceFile": "prices",
    "read_prices": "prices",
    "read_markets": "markets",
    "with_positions": "positions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
