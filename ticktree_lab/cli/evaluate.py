"""`ticktree evaluate`: the verdict on positions or fills that the user brings."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ticktree_lab.cli.options import (
    AccountOptions,
    ClientOptions,
    CostOptions,
    CriteriaOptions,
    EvaluatorOption,
    JsonFlag,
    MarketsOption,
    OtherCostOptions,
    ReportOption,
    TradesOption,
)
from ticktree_lab.cli.output import note, print_json, show_evaluation
from ticktree_lab.files import ReadOptions, TradeOptions
from ticktree_lab.files.output import check_outputs


def evaluate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Price files. Each column position or position_NAME is an approach."),
    ] = None,
    *,
    positions: Annotated[
        list[Path] | None, "Position changes to join by time: one file, or one for each price file."
    ] = None,
    fills: Annotated[
        list[Path] | None, "A list of fills or of round trips. It needs no price file."
    ] = None,
    markets: MarketsOption = None,
    costs: CostOptions,
    other_costs: OtherCostOptions,
    account: AccountOptions,
    criteria: CriteriaOptions,
    reading: ReadOptions,
    trading: TradeOptions,
    connection: ClientOptions,
    position_limit: Annotated[float | None, "The largest position allowed, for the score."] = None,
    luck: Annotated[bool, "Also test whether the best approach is more than luck."] = False,
    against: Annotated[str | None, "Test whether each other approach beats this one."] = None,
    trades: TradesOption = None,
    report: ReportOption = None,
    evaluator: EvaluatorOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge positions or fills on prices, and rank the approaches."""
    import ticktree
    from ticktree_lab import evaluation

    inputs = [*(files or []), *(positions or []), *(fills or []), markets, *connection.files()]
    check_outputs([trades, report], inputs)
    with ExitStack() as stack:
        client = None
        if evaluator is not None:
            client = stack.enter_context(ticktree.Evaluator(evaluator, **connection.keywords()))
        result = evaluation.evaluate(
            files or None,
            positions or None,
            fills=fills or None,
            markets=markets,
            reading=reading,
            trading=trading,
            criteria=criteria.to_criteria(),
            position_limit=position_limit,
            luck=luck,
            against=against,
            evaluator=client,
            **vars(costs),
            **vars(other_costs),
            **account.keywords(),
        )
    note(*result.notes)

    if trades:
        from ticktree_lab.files.trades import write_trades

        write_trades(trades, result.datasets)
        note(f"Wrote the trades to {trades}.")
    if report:
        result.write_report(report)
        note(f"Wrote the report to {report}.")
    if as_json:
        print_json(result)
    else:
        show_evaluation(result)
