"""An evaluation that can say what it means. Charts and data frames load only when they are used."""

from collections.abc import Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from ticktree.datasets import Dataset
from ticktree.errors import InvalidInput
from ticktree.portfolios import Account
from ticktree.results import Evaluation
from ticktree_lab.report import render, tables, verdicts

if TYPE_CHECKING:
    import polars as pl

    from evaluator_service.core.history import History
    from evaluator_service.core.portfolio_history import PortfolioHistory
    from ticktree_lab.report.frames import FrameLibrary


class ExplainedEvaluation(Evaluation):
    """An `Evaluation` with its verdict, its curves, its data frames and its HTML report.

    It keeps the data sets that were evaluated, and works out each curve when it is asked for.
    """

    datasets: Sequence[Dataset] = ()
    account: Account = Account()
    # What the reader of the files had to say.
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        datasets: Sequence[Dataset],
        account: Account | None = None,
        notes: Sequence[str] = (),
    ) -> Self:
        """Explain any evaluation of these data sets, such as one that a client returned."""
        explained = cls(*(getattr(evaluation, each.name) for each in fields(evaluation)))
        explained.datasets, explained.account = datasets, account or Account()
        explained.notes = notes
        return explained

    @property
    def verdict(self) -> str:
        """The answer, in the words that the terminal begins with."""
        return verdicts.verdict(self)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know beside the verdict."""
        return verdicts.remarks(self, self.datasets)

    def curves(self, approach: str | None = None) -> "dict[str, History]":
        """An approach's gain, daily gains and trades on each market; by default the verdict's."""
        from evaluator_service.core.history import history

        name = approach or verdicts.leader(self)
        return {dataset.name: history(dataset, name) for dataset in self.datasets}

    def portfolio_curve(
        self, approach: str | None = None, currency: str | None = None
    ) -> "PortfolioHistory":
        """The same with the markets added up. Name a `currency` if they are kept apart."""
        from evaluator_service.core.portfolio_history import portfolio_history

        name = approach or verdicts.leader(self)
        return portfolio_history(self.datasets, name, account=self.account, currency=currency)

    def to_frame(self, what: str = "reports", library: "FrameLibrary" = "polars") -> Any:
        """The `"reports"`, `"portfolios"`, `"trades"` or `"curves"` as a Polars or pandas frame."""
        from ticktree_lab.files.trades import trades_frame
        from ticktree_lab.report import frames

        makers = {
            "reports": lambda: frames.records_frame(self.reports),
            "portfolios": lambda: frames.records_frame(self.portfolios),
            "trades": lambda: trades_frame(self.datasets),
            "curves": self._curves_frame,
        }
        if what not in makers:
            raise InvalidInput(f"There is no frame of {what!r}; ask for {', '.join(makers)}.")
        return frames.converted(makers[what](), library)

    def _curves_frame(self) -> "pl.DataFrame":
        import polars as pl

        from ticktree_lab.report.frames import curve_frame

        names = dict.fromkeys(report.approach for report in self.reports)
        return pl.concat(
            curve_frame(market, name, course)
            for name in names
            for market, course in self.curves(name).items()
        )

    def write_report(self, path: str | PathLike[str], *, notes: Sequence[str] = ()) -> None:
        """Write the HTML report, with any further `notes` at its end."""
        from ticktree_lab.report.evaluation_page import evaluation_page

        page = evaluation_page(self, self.datasets, self.account)
        render.write_page(path, replace(page, notes=list(dict.fromkeys([*self.notes, *notes]))))

    def _repr_html_(self) -> str:
        return render.notebook_html(self.verdict, self.remarks, tables.all_tables(self))

    def __eq__(self, other: object) -> bool:
        """It equals a plain `Evaluation` with the same figures."""
        return isinstance(other, Evaluation) and all(
            getattr(self, each.name) == getattr(other, each.name) for each in fields(self)
        )
