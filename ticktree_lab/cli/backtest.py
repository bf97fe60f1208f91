"""`ticktree backtest`: what each style would have made on a file's prices."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

import ticktree
import ticktree_lab
from ticktree.errors import InvalidInput
from ticktree_lab import files
from ticktree_lab.cli.model_options import ModelOptions
from ticktree_lab.cli.options import (
    ConnectionOptions,
    CostOptions,
    CriteriaOptions,
    EvaluatorOption,
    JsonFlag,
    ReportOption,
    TradesOption,
)
from ticktree_lab.cli.output import note, print_json, show
from ticktree_lab.files import ReadOptions
from ticktree_lab.files.output import atomic_write, check_outputs, write_csv


def backtest(
    file: Annotated[Path, typer.Argument(help="Prices: CSV (also gzipped or zipped) or Parquet.")],
    model: ModelOptions,
    costs: CostOptions,
    criteria: CriteriaOptions,
    reading: ReadOptions,
    connection: ConnectionOptions,
    leverage: Annotated[float, "A position's value over the capital, for the daily return."] = 1.0,
    decisions: Annotated[Path | None, "Write a CSV row for each accepted tick."] = None,
    trades: TradesOption = None,
    report: ReportOption = None,
    export: Annotated[Path | None, "Write the trained model, for `ticktree import`."] = None,
    evaluator: EvaluatorOption = None,
    # TICKTREE_PREDICTOR names the live predictor, which a backtest should not load unasked.
    predictor: Annotated[
        str | None,
        typer.Option(
            envvar="TICKTREE_BACKTEST_PREDICTOR",
            help="HOST:PORT of a predictor to take the positions from, by a scratch instrument.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what each style would have made on past prices, before and after costs."""
    from ticktree_lab.backtesting.booking import decision_columns
    from ticktree_lab.backtesting.run import style_variants
    from ticktree_lab.report import backtests as wording

    inputs = [file, model.settings, *connection.files()]
    check_outputs([decisions, trades, report, export], inputs)
    options, limits = model.to_options(costs), criteria.to_criteria()
    variants = style_variants(options)
    if export and len(variants) > 1 and not variants[0].costs.given:
        raise InvalidInput("--export needs the instrument's cost, or else a --style to go live in.")
    prices = files.read_prices(file, reading)
    note(*prices.notes)

    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(getattr(ticktree, kind)(address, **connection.keywords()))
            for name, kind, address in (
                ("evaluator", "Evaluator", evaluator),
                ("predictor", "Predictor", predictor),
            )
            if address is not None
        }
        result = ticktree_lab.backtest(
            prices, leverage=leverage, criteria=limits, **servers, **options
        )

    if export:
        exported = result.export()
        with atomic_write(export) as output:
            output.write(exported)
        note(f"Wrote the trained model, in the {result.settings.style} style, to {export}.")
    if decisions:
        write_csv(decisions, decision_columns(result.series, result.decisions))
        note(f"Wrote the decisions of the {result.settings.style} style to {decisions}.")
    if trades:
        from ticktree_lab.files.trades import write_trades

        write_trades(trades, [result.dataset])
        note(f"Wrote the trades to {trades}.")
    if report:
        result.write_report(report)
        note(f"Wrote the report to {report}.")
    if as_json:
        print_json(result.to_dict())
    else:
        show(result.verdict, *wording.remarks(result), *wording.tables(result))
