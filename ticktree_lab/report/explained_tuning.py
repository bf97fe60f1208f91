"""A search that can say what it found."""

from os import PathLike
from typing import Any

from ticktree_lab.report import tuning, tuning_page
from ticktree_lab.report.render import notebook_html, write_report
from ticktree_lab.tuning.results import Tuning


class ExplainedTuning(Tuning):
    """A `Tuning` with its verdict and its HTML report."""

    @property
    def verdict(self) -> str:
        """The answer in one sentence."""
        return tuning.verdict(self)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the HTML report of the final stretch and the search."""
        write_report(path, tuning_page.page(self))

    def to_dict(self) -> dict[str, Any]:
        """What `ticktree tune --json` prints."""
        said = {"edge": self.edge, "verdict": self.verdict, "remarks": tuning.remarks(self)}
        return said | super().to_dict()

    def __repr__(self) -> str:
        return " ".join([self.verdict, *tuning.remarks(self)])

    def _repr_html_(self) -> str:
        tables = [tuning.final_table(self), tuning.luck_table(self), *tuning.search_tables(self)]
        return notebook_html(self.final_evaluation, verdict=repr(self), tables=tables)
