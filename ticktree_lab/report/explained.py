"""An evaluation that can say what it means."""

from collections.abc import Sequence
from dataclasses import fields
from os import PathLike
from typing import TYPE_CHECKING, Self

from ticktree.datasets import Dataset
from ticktree.results import Evaluation
from ticktree_lab.report import verdicts

if TYPE_CHECKING:
    from ticktree_lab.report.curves import Curve


class ExplainedEvaluation(Evaluation):
    """An `Evaluation` with its verdict, its curves and its HTML report.

    It keeps the data sets that were evaluated, and works out each curve when it is asked for.
    """

    datasets: Sequence[Dataset] = ()

    @classmethod
    def of(cls, evaluation: Evaluation, datasets: Sequence[Dataset]) -> Self:
        """Explain any evaluation of these data sets, such as one that a client returned."""
        explained = cls(
            **{each.name: getattr(evaluation, each.name) for each in fields(evaluation)}
        )
        explained.datasets = datasets
        return explained

    @property
    def verdict(self) -> str:
        """The answer in one sentence."""
        return verdicts.verdict(self)

    def curves(self) -> "list[Curve]":
        from ticktree_lab.report.curves import gain_curves

        return gain_curves(self.datasets, self)

    def write_report(self, path: str | PathLike[str], *, notes: Sequence[str] = ()) -> None:
        """Write the HTML report, with `notes` at its end."""
        from ticktree_lab.report.page import Page
        from ticktree_lab.report.render import write_report

        write_report(path, Page(self, self.curves(), notes=notes))

    def _repr_html_(self) -> str:
        from ticktree_lab.report.render import notebook_html

        return notebook_html(self)

    def __eq__(self, other: object) -> bool:
        """It equals a plain `Evaluation` with the same figures."""
        return isinstance(other, Evaluation) and all(
            getattr(self, each.name) == getattr(other, each.name) for each in fields(self)
        )
