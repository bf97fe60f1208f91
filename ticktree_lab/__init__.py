"""Backtests, evaluation and tuning, from Python and from the `ticktree` command."""

from importlib import import_module
from typing import TYPE_CHECKING

# These load NumPy and Numba, so each is imported when it is first used.
_LAZY = {
    "backtest": "ticktree_lab.backtesting.run",
    "evaluate": "ticktree_lab.evaluation",
    "to_frame": "ticktree_lab.report.frames",
    "tune": "ticktree_lab.tuning.search",
}

if TYPE_CHECKING:
    from ticktree_lab.backtesting.run import backtest
    from ticktree_lab.evaluation import evaluate
    from ticktree_lab.report.frames import to_frame
    from ticktree_lab.tuning.search import tune
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__


__all__ = ["backtest", "evaluate", "to_frame", "tune"]
