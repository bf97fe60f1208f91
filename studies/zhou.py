"""Zhou's experiments: prefix trees on USD/JPY, the S&P 500 and IBM, and the rejected baselines.

    python -m studies.zhou DATA

DATA holds the intraday/ files named below. Parameters are chosen on the first half of each file
by the paper's cross-validation, and then traded on the second half.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from predictor_service.core.instrument import Instrument
from predictor_service.core.symbols import NO_SYMBOL
from studies.model_scores import print_table, read_ticks
from studies.zhou_baselines import arma_by_aic, arma_forecasts, naive_bayes
from ticktree.costs import Costs
from ticktree.results import Report
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import backtest, evaluate, tune
from ticktree_lab.backtesting.run import daily_return
from ticktree_lab.tuning.results import Tuning

Row = list[str]

THRESHOLDS_BPS = (0, 0.25, 0.5, 1, 2, 4, 8, 16)
EPSILONS = (-0.2, 0, 0.2, 0.4, 0.6)
TRAINING_BARS = (1000, 10_000, 100_000, 300_000)
WINDOW_MINUTES = (10, 20, 30)
ARMA_MOVES = 5000


class Market(NamedTuple):
    """The paper's costs are in and out, so these one-way costs are half of them."""

    name: str
    file: str
    bar_minutes: tuple[int, ...]
    costs: Costs
    leverage: float


MARKETS = (
    Market("USD/JPY", "USDJPY_1m.csv.gz", (2, 5, 10), Costs(cost_bps=1), 400),
    Market("S&P 500", "SPXUSD_1m.csv.gz", (2, 5, 10), Costs(commission=0.001), 20),
    Market("IBM", "IBM_5m.csv.gz", (5, 10), Costs(commission=0.001), 20),
)


@dataclass(eq=False)
class Case:
    """One market at one bar size."""

    market: Market
    minutes: int
    ticks: Ticks
    bad_print_factor: float = Settings.bad_print_factor

    def __post_init__(self) -> None:
        self.name = f"{self.market.name}, {self.minutes} min"
        self.half = len(self.ticks.prices) - round(len(self.ticks.prices) / 2)
        self.options: dict[str, Any] = asdict(self.market.costs) | {
            "bar": f"{self.minutes}m",
            "bad_print_factor": self.bad_print_factor,
        }
        self.tuned = cache(self._tuned)

    def _tuned(self, model: str, style: str) -> Tuning:
        """The paper's model is searched. Ticktree's runs as it comes, with its own thresholds."""
        return tune(
            self.ticks,
            thresholds=THRESHOLDS_BPS if model == "lz78" else "auto",
            epsilons=EPSILONS,
            method="cross-validation",
            holdout=0.5,
            workers=1,
            model=model,
            style=style,
            **self.options,
        )

    def percent(self, report: Report, prices: Any, leverage: float = 1) -> tuple[float, float]:
        """The daily return in per cent, before and after costs."""
        settings = Settings.from_options(**self.options)
        gross = replace(report, net_profit=report.gain_before_costs)
        before, after = (daily_return(each, prices, settings, leverage) for each in (gross, report))
        return 100 * (before or 0), 100 * (after or 0)

    def run(self, model: str, threshold_bps: float) -> Any:
        options = self.options | {"model": model, "threshold_bps": threshold_bps}
        return Instrument(Settings.from_options(**options)).observe(self.ticks)

    @cached_property
    def bars(self) -> Any:
        return self.run("lz78", 0)

    @cached_property
    def first_test_bar(self) -> int:
        return int(np.searchsorted(self.bars["row"], self.half))

    @cached_property
    def moves_bps(self) -> Any:
        """The move into each bar, or NaN where it is across a gap or to a bad print."""
        prices = self.bars["decision"]["price"]
        moves = 1e4 * np.append(np.nan, prices[1:] / prices[:-1] - 1)
        return np.where(self.bars["symbol"] == NO_SYMBOL, np.nan, moves)

    @cached_property
    def tertile_bps(self) -> float:
        """The threshold that makes a third of the first half's moves flat."""
        return float(np.nanquantile(np.abs(self.moves_bps[: self.first_test_bar]), 1 / 3))


def return_rows(cases: list[Case]) -> Iterator[Row]:
    for case in cases:
        for model, style in (
            ("lz78", "aggressive"),
            ("lz78", "defensive"),
            ("mixture", "cost-aware"),
        ):
            tuning = case.tuned(model, style)
            (final,), settings = tuning.final.values(), tuning.settings
            prices, report = final.dataset.prices, final.report
            late = replace(report, net_profit=report.late_net_profit)
            validated = tuning.search.report(tuning.chosen)
            chosen = f"{settings.threshold:g}" if model == "lz78" else "defaults"
            chosen += f", {settings.epsilon:g}" * (style == "defensive")
            searched = case.percent(validated, case.ticks.prices[: case.half])[1]
            yield [
                *(case.name, f"`{model}` {style}", chosen),
                f"{searched:+.3f}" if model == "lz78" else "",
                f"{report.trades:,}",
                *(f"{each:+.3f}" for each in case.percent(report, prices)),
                f"{case.percent(report, prices, case.market.leverage)[1]:+,.1f}",
                f"{case.percent(late, prices)[1]:+.3f}",
                "" if (cost := report.break_even_cost_bps) is None else f"{cost:.3f}",
                "" if (t := final.t_statistic) is None else f"{t:+.1f}",
            ]


def threshold_rows(cases: list[Case]) -> Iterator[Row]:
    for case in cases:
        tuning = case.tuned("lz78", "aggressive")
        returns = [
            case.percent(tuning.search.report(name), case.ticks.prices[: case.half])
            for name in tuning.candidates
        ]
        for label, values in zip(("before", "after"), zip(*returns, strict=True), strict=True):
            yield [case.name, label, *(f"{each:+.2f}" for each in values)]


def ratio_rows(cases: list[Case]) -> Iterator[Row]:
    for case in cases:
        options: dict[str, Any] = case.options | {"threshold_bps": case.tertile_bps}
        rows = case.bars["row"]
        for bars in (count for count in TRAINING_BARS if count < len(rows)):
            tree = backtest(
                case.ticks.rows(0, rows[bars]), model="lz78", style="aggressive", **options
            ).tree
            ratios = tree.compression_ratio, tree.shuffled_compression_ratio
            yield [
                *(case.name, f"{bars:,}", f"{tree.nodes:,}"),
                *(f"{each:.3f}" for each in (*ratios, tree.internal_node_ratio)),
            ]


def arma_rows(cases: list[Case]) -> Iterator[Row]:
    for case in cases:
        start = case.first_test_bar
        fit = arma_by_aic(case.moves_bps[:start][-ARMA_MOVES:])
        moves, bars = case.moves_bps[start:], case.bars["decision"][start:]
        forecasts = arma_forecasts(fit, moves)
        explained = 1 - np.nansum((moves[1:] - forecasts[:-1]) ** 2) / np.nansum(moves[1:] ** 2)
        agreement = forecasts[:-1] * moves[1:]
        right = np.sum(agreement > 0) / np.sum(np.abs(agreement) > 0)
        costs = asdict(case.market.costs)
        (report,) = evaluate(
            bars["price"], np.sign(forecasts), times=bars["time_ns"], **costs
        ).reports
        p, _, q = fit.model.order
        yield [
            *(case.name, f"{p}, {q}", f"{explained:+.2%}", f"{right:.1%}"),
            *(f"{each:+.3f}" for each in case.percent(report, bars["price"])),
        ]


def accuracy_rows(cases: list[Case]) -> Iterator[Row]:
    for case in cases:
        runs = [case.run(model, case.tertile_bps) for model in ("lz78", "mixture")]
        moved = np.flatnonzero(runs[0]["symbol"] != NO_SYMBOL)
        symbols = runs[0]["symbol"][moved].astype(np.int64)
        start = int(np.searchsorted(moved, case.first_test_bar))
        guesses: list[Any] = [np.bincount(symbols[:start]).argmax()]
        guesses += [naive_bayes(symbols, each // case.minutes, start) for each in WINDOW_MINUTES]
        for rows in runs:
            before = rows["decision"][moved[start:] - 1]
            guesses.append(np.argmax([before[p] for p in ("p_down", "p_flat", "p_up")], axis=0))
        yield [case.name, *(f"{np.mean(each == symbols[start:]):.1%}" for each in guesses)]


def print_results(cases: list[Case]) -> None:
    finest = [case for case in cases if case.minutes == case.market.bar_minutes[0]]
    print_table(
        "Daily return in per cent. All but the cross-validated column are of the second half.",
        [
            *("Market", "Model and style", "a = b in bps, ε", "Cross-validated", "Trades"),
            *("Before costs", "After costs", "With leverage", "One bar late"),
            *("Break-even cost, bps", "t"),
        ],
        return_rows(cases),
    )
    print_table(
        "Cross-validated daily return of `lz78` aggressive in per cent, by threshold in bps.",
        ["Market", "Costs", *(f"{each:g}" for each in THRESHOLDS_BPS)],
        threshold_rows(finest),
    )
    print_table(
        "The two ratios by training size.",
        ["Market", "Bars", "Nodes", "Compression ratio", "Shuffled", "Internal node ratio"],
        ratio_rows(finest),
    )
    print_table(
        "ARMA on the second half, with daily return in per cent.",
        ["Market", "p, q", "R²", "Direction right", "Before costs", "After costs"],
        arma_rows(cases),
    )
    windows = (f"Naive Bayes, {each} min" for each in WINDOW_MINUTES)
    print_table(
        "How often the next of the three symbols is guessed, in the second half.",
        ["Market", "Commonest symbol", *windows, "`lz78`", "`mixture`"],
        accuracy_rows(cases),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--bad-print-factor",
        type=float,
        default=Settings.bad_print_factor,
        help="0 turns off Ticktree's guard against bad prints, which the paper does not have",
    )
    arguments = parser.parse_args()
    cases = []
    for market in MARKETS:
        ticks = read_ticks(arguments.data / "intraday" / market.file)
        cases += [
            Case(market, each, ticks, arguments.bad_print_factor) for each in market.bar_minutes
        ]
    print_results(cases)


if __name__ == "__main__":
    main()
