"""`ticktree evaluate`: the verdict on positions that the user brings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ticktree.errors import InvalidInput
from ticktree_lab.cli.options import (
    ConnectionOptions,
    CostOptions,
    CriteriaOptions,
    EvaluatorOption,
    JsonFlag,
    ReportOption,
    TradesOption,
)
from ticktree_lab.cli.output import note, print_json, show_evaluation
from ticktree_lab.files import ReadOptions
from ticktree_lab.files.output import check_outputs

if TYPE_CHECKING:
    from ticktree.datasets import Dataset
    from ticktree_lab.files import PriceFile


def evaluate(
    files: Annotated[
        list[Path],
        typer.Argument(help="Price files. Each column position or position_NAME is an approach."),
    ],
    costs: CostOptions,
    criteria: CriteriaOptions,
    reading: ReadOptions,
    connection: ConnectionOptions,
    positions: Annotated[
        list[Path] | None, "Position changes to join by time: one file, or one for each price file."
    ] = None,
    markets: Annotated[Path | None, "A table of each market's point value and costs."] = None,
    position_limit: Annotated[float | None, "The largest position allowed, for the score."] = None,
    luck: Annotated[bool, "Also test whether the best approach is more than luck."] = False,
    trades: TradesOption = None,
    report: ReportOption = None,
    evaluator: EvaluatorOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge positions on prices, and rank the approaches."""
    from ticktree_lab import evaluation

    inputs = [*files, *(positions or []), markets, *connection.files()]
    check_outputs([trades, report], inputs)
    limits = criteria.to_criteria()
    price_files = _read(files, positions or [], reading)
    datasets, notes = _datasets(price_files, markets, costs, position_limit, reading)
    note(*notes)

    if evaluator is None:
        result = evaluation.evaluate(datasets, criteria=limits, luck=luck)
    else:
        from ticktree.client.evaluator import Evaluator

        with Evaluator(evaluator, **connection.keywords()) as client:
            result = evaluation.evaluate(datasets, criteria=limits, luck=luck, evaluator=client)

    if trades:
        from ticktree_lab.files.trades import write_trades

        write_trades(trades, datasets)
        note(f"Wrote the trades to {trades}.")
    if report:
        from ticktree_lab.report import Page, gain_curves, write_report

        write_report(report, Page(result, gain_curves(datasets, result), notes=notes))
        note(f"Wrote the report to {report}.")
    if as_json:
        print_json(result)
    else:
        show_evaluation(result)


def _read(files: list[Path], positions: list[Path], reading: ReadOptions) -> "list[PriceFile]":
    from ticktree_lab.files import read_prices, with_positions

    if len(positions) not in (0, 1, len(files)):
        raise InvalidInput("Give --positions once, or once for each price file in their order.")
    read = [read_prices(path, reading) for path in files]
    if len(positions) == 1:
        read = with_positions(read, positions[0], reading)
    elif positions:
        read = [
            with_positions([file], path, reading)[0]
            for file, path in zip(read, positions, strict=True)
        ]
    for path, file in zip(files, read, strict=True):
        if not file.positions:
            raise InvalidInput(
                f"{path} has no column called position or position_NAME; "
                "add one, or give a file of position changes with --positions."
            )
    return read


def _datasets(
    files: "list[PriceFile]",
    markets_path: Path | None,
    typed: CostOptions,
    position_limit: float | None,
    reading: ReadOptions,
) -> "tuple[list[Dataset], list[str]]":
    """The data sets, and what should be said of them. An option overrides the markets table."""
    from ticktree_lab.files.markets import MarketTerms, read_markets

    markets = None if markets_path is None else read_markets(markets_path, reading)
    notes = [sentence for source in [*files, markets] if source for sentence in source.notes]
    datasets = []
    for file in files:
        terms = markets.of(file) if markets else MarketTerms()
        datasets.append(
            file.to_dataset(
                typed.to_costs(terms.costs),
                position_limit=terms.position_limit if position_limit is None else position_limit,
                max_gain=terms.max_gain,
                min_gain=terms.min_gain,
            )
        )
    if markets:
        given = [name for name, value in vars(typed).items() if value is not None]
        notes += [
            f"--{name.replace('_', '-')} overrides {markets.path.name} for every market."
            for name in given
        ]
    return datasets, list(dict.fromkeys(notes))
