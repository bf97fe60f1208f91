"""What a search answers. docs/backtests.md defines each figure."""

from dataclasses import asdict, dataclass, field
from statistics import NormalDist
from typing import Any, Literal

from evaluator_service.core.luck import SIGNIFICANCE
from ticktree.costs import Costs
from ticktree.datasets import Dataset
from ticktree.durations import format_duration
from ticktree.results import Evaluation, Luck, Report
from ticktree.settings import Settings
from ticktree_lab.backtesting.series import TickSeries
from ticktree_lab.evaluation import rank
from ticktree_lab.tuning.grid import SEARCHED, chosen_options

SearchMethod = Literal["walk-forward", "cross-validation"]

# One-sided, at the level of the tests of luck.
LEAST_T_STATISTIC = NormalDist().inv_cdf(1 - SIGNIFICANCE)


@dataclass(frozen=True)
class SearchSection:
    """What a candidate made on each market in one section of the search, counted from 1.

    In a walk forward it is the candidate rated first on the sections before.
    """

    number: int
    candidate: str
    net_profits: dict[str, float]


@dataclass(frozen=True)
class FinalStretch:
    """The chosen settings on the end of one market, which the search never saw."""

    settings: Settings
    from_ns: int
    report: Report
    # Standard errors by which it beats staying flat or holding, whichever is fewer.
    t_statistic: float | None
    series: TickSeries = field(repr=False)
    dataset: Dataset = field(repr=False)

    @property
    def confirmed(self) -> bool:
        """Whether the gain is more than chance, and one that orders could have earned."""
        return (self.t_statistic or 0) > LEAST_T_STATISTIC and self.report.objection is None

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, with the figures beside it."""
        return self.report.to_dict() | {
            "from_ns": self.from_ns,
            "t_statistic": self.t_statistic,
            "confirmed": self.confirmed,
        }


@dataclass(frozen=True, repr=False)
class Tuning:
    """`search` has every candidate's reports on the search stretch, and their rating."""

    method: SearchMethod
    candidates: dict[str, Settings]
    chosen: str
    search: Evaluation
    sections: list[SearchSection]
    period_ns: int
    luck: Luck
    final: dict[str, FinalStretch]
    # The names of the options that the caller gave.
    given: frozenset[str]

    @property
    def settings(self) -> Settings:
        """The chosen settings, with the first market's costs."""
        return next(iter(self.final.values())).settings

    @property
    def edge(self) -> bool:
        """Whether the search beat luck, and its choice then beat chance on every market."""
        doubted = any(r.objection for r in self.search.reports if r.approach == self.chosen)
        confirmed = all(final.confirmed for final in self.final.values())
        return self.luck.edge and confirmed and not doubted

    @property
    def final_evaluation(self) -> Evaluation:
        """The chosen settings' reports on the final stretch of every market."""
        reports = [final.report for final in self.final.values()]
        return Evaluation(reports, rank(reports))

    def options(self) -> dict[str, Any]:
        """What was searched or given, as a settings file holds it: no costs if markets' differ.

        The rest is left out, so that an update from the file changes nothing that nobody chose.
        """
        settings = self.settings
        kept = {*SEARCHED, *self.given, *chosen_options(settings)}
        options = {name: value for name, value in self._all_options().items() if name in kept}
        if settings.threshold is not None:
            # Or else an earlier threshold for moves down would outlive the search.
            options.setdefault("threshold_down", settings.threshold)
        return options

    def _all_options(self) -> dict[str, Any]:
        options = self.settings.to_options()
        if len({final.settings.costs for final in self.final.values()}) > 1:
            return {name: value for name, value in options.items() if name not in vars(Costs())}
        return options

    def to_dict(self) -> dict[str, Any]:
        """The search as plain data for JSON."""
        profits: dict[str, dict[str, float]] = {name: {} for name in self.candidates}
        for report in self.search.reports:
            profits[report.approach][report.dataset] = report.net_profit
        return {
            "edge": self.edge,
            "chosen": self.chosen,
            "settings": self._all_options(),
            "method": self.method,
            "final": {name: final.to_dict() for name, final in self.final.items()},
            "luck": self.luck.to_dict() | {"period": format_duration(self.period_ns)},
            "sections": [asdict(section) for section in self.sections],
            "net_profits": profits,
            "rating": self.search.rating.to_dict(),
        }
