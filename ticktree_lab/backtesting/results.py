"""What a backtest answers. docs/backtests.md defines each figure."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluator_service.core.history import History, history
from predictor_service.core.instrument import Instrument
from predictor_service.formats import snapshots
from ticktree.datasets import Dataset
from ticktree.decisions import Decisions
from ticktree.errors import InvalidInput
from ticktree.instruments import ScoreSummary
from ticktree.results import Evaluation, Report
from ticktree.settings import Settings
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.series import Series
from ticktree_lab.report import backtest_page as pages
from ticktree_lab.report import backtests as wording
from ticktree_lab.report import notebook_html, write_report


@dataclass(frozen=True)
class StyleResult:
    """One style. `positions` are its targets, one for each accepted tick."""

    report: Report
    late_report: Report
    daily_return: float | None
    positions: NDArray[np.float64] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return self.report.to_dict() | {
            "daily_return": self.daily_return,
            "late_net_profit": self.late_report.net_profit,
            "late_gain_before_costs": self.late_report.gain_before_costs,
        }


@dataclass(frozen=True)
class TreeFigures:
    """The paper's tree of the symbols, whichever model traded."""

    nodes: int
    compression_ratio: float | None
    shuffled_compression_ratio: float | None
    internal_node_ratio: float


@dataclass(frozen=True, repr=False)
class Backtest:
    """`settings`, `decisions` and the trained `instrument` are those of the first of `styles`."""

    series: Series
    settings: Settings
    leverage: float
    threshold: float | None
    threshold_down: float | None
    flagged: int
    styles: dict[str, StyleResult]
    scores: ScoreSummary
    tree: TreeFigures
    decisions: Decisions
    samples: BookedSamples
    dataset: Dataset
    evaluation: Evaluation
    instrument: Instrument

    @property
    def ticks(self) -> int:
        return len(self.decisions)

    @property
    def skipped(self) -> int:
        return len(self.series.ticks.prices) - self.ticks

    def history(self, style: str | None = None) -> History:
        """The gain curve, daily gains and trades of a style; by default the first."""
        return history(self.dataset, style)

    def export(self) -> bytes:
        """The trained model, as `Predictor.import_` and `ticktree import` take it."""
        if not self.series.timed:
            raise InvalidInput(f"{self.series.name} has no times, so its model cannot go live.")
        return snapshots.encode(self.instrument)

    @property
    def verdict(self) -> str:
        return wording.verdict(self)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the HTML report. This runs the model again at about ten other thresholds."""
        write_report(path, pages.page(self))

    def __repr__(self) -> str:
        return " ".join([self.verdict, *wording.remarks(self)])

    def _repr_html_(self) -> str:
        return notebook_html(self.evaluation, verdict=repr(self), tables=wording.tables(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.series.name,
            "verdict": self.verdict,
            "remarks": wording.remarks(self),
            "settings": self.settings.to_options(),
            "leverage": self.leverage,
            "ticks": self.ticks,
            "skipped": self.skipped,
            "flagged": self.flagged,
            "threshold": self.threshold,
            "threshold_down": self.threshold_down,
            **asdict(self.tree),
            "styles": {name: style.to_dict() for name, style in self.styles.items()},
            "rating": self.evaluation.rating.to_dict(),
            "scores": asdict(self.scores),
        }
