"""What `backtest` returns: its figures, with their verdict, data frames and HTML report."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from ticktree_lab.backtesting.model_runs import gains_by_threshold
from ticktree_lab.backtesting.results import MarketResult
from ticktree_lab.report import backtests
from ticktree_lab.report.backtest_page import backtest_page
from ticktree_lab.report.explained import ExplainedEvaluation
from ticktree_lab.report.render import notebook_html, write_page
from ticktree_lab.report.text import TextTable

if TYPE_CHECKING:
    from ticktree_lab.report.frames import FrameLibrary


class ExplainedBacktest(ABC):
    """What a backtest says of itself, on one market or on several."""

    evaluation: ExplainedEvaluation

    @abstractmethod
    def _markets(self) -> list[MarketResult]: ...

    def tables(self) -> list[TextTable]:
        """The tables that the terminal and notebooks show."""
        return backtests.all_tables(self.evaluation, self._markets())

    @property
    def verdict(self) -> str:
        """The answer in one sentence."""
        return backtests.verdict(self.evaluation, self._markets())

    @property
    def remarks(self) -> list[str]:
        """What a reader should know beside the verdict."""
        return backtests.remarks(self.evaluation, self._markets())

    def to_frame(self, what: str = "reports", library: "FrameLibrary" = "polars") -> Any:
        """The first style's `"decisions"`, or any frame of the evaluation, such as `"trades"`."""
        import polars as pl

        from ticktree_lab.report.frames import converted, decisions_frame

        if what != "decisions":
            return self.evaluation.to_frame(what, library)
        frames = (
            decisions_frame(market.decisions)
            .with_columns(pl.when(market.series.timed).then("time"))
            .select(pl.lit(market.series.name).alias("dataset"), "*")
            for market in self._markets()
        )
        return converted(pl.concat(frames), library)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the HTML report. On one market, this runs the model at up to nine thresholds."""
        markets = self._markets()
        gains = gains_by_threshold(markets[0]) if len(markets) == 1 else {}
        write_page(path, backtest_page(self.evaluation, markets, gains))

    def _said(self) -> dict[str, Any]:
        rated = self.evaluation.rating.approaches
        objections = {each.name: each.objection for each in rated if each.objection}
        return {"verdict": self.verdict, "objections": objections, "remarks": self.remarks}

    def _rated(self) -> dict[str, Any]:
        return {
            "rating": self.evaluation.rating.to_dict(),
            "portfolios": list(map(asdict, self.evaluation.portfolios)),
            "luck": [each.to_dict() for each in self.evaluation.luck],
        }

    def __repr__(self) -> str:
        return " ".join([self.verdict, *self.remarks])

    def _repr_html_(self) -> str:
        return notebook_html(self.verdict, self.remarks, self.tables())


@dataclass(frozen=True, repr=False)
class Backtest(ExplainedBacktest, MarketResult):
    """A backtest on one market. `styles` has what each style made."""

    evaluation: ExplainedEvaluation

    def _markets(self) -> list[MarketResult]:
        return [self]

    def to_dict(self) -> dict[str, Any]:
        """What `ticktree backtest --json` prints."""
        return {"name": self.series.name} | self._said() | super().to_dict() | self._rated()


@dataclass(frozen=True, repr=False)
class PortfolioBacktest(ExplainedBacktest):
    """A backtest on several markets. `evaluation.portfolios` has each style's total."""

    markets: dict[str, MarketResult]
    evaluation: ExplainedEvaluation

    def _markets(self) -> list[MarketResult]:
        return list(self.markets.values())

    def to_dict(self) -> dict[str, Any]:
        """What `ticktree backtest --json` prints."""
        markets = {name: market.to_dict() for name, market in self.markets.items()}
        return self._said() | self._rated() | {"markets": markets}
