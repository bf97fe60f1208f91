"""A search that can say what it found."""

from os import PathLike
from typing import Any

from ticktree_lab.backtesting.model_runs import run_model
from ticktree_lab.report import tuning
from ticktree_lab.report.render import notebook_html, write_page
from ticktree_lab.report.tuning_page import tuning_page
from ticktree_lab.tuning.results import Tuning


class ExplainedTuning(Tuning):
    """A `Tuning` with its verdict and its HTML report."""

    @property
    def verdict(self) -> str:
        """The answer in one sentence."""
        return tuning.verdict(self)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know beside the verdict."""
        return tuning.remarks(self)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the HTML report of the final stretch and the search."""
        first = next(iter(self.final.values()))
        write_page(path, tuning_page(self, run_model(first.series, [first.settings])))

    def to_dict(self) -> dict[str, Any]:
        """What `ticktree tune --json` prints."""
        said = {"edge": self.edge, "verdict": self.verdict, "remarks": self.remarks}
        return said | super().to_dict()

    def __repr__(self) -> str:
        return " ".join([self.verdict, *self.remarks])

    def _repr_html_(self) -> str:
        return notebook_html(self.verdict, self.remarks, tuning.all_tables(self))
