"""`ticktree demo`."""

import os
import tempfile
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ticktree_lab.cli.model_options import ModelOptions
from ticktree_lab.cli.options import CostOptions, JsonFlag
from ticktree_lab.cli.output import note, plain, print_json, show
from ticktree_lab.demo import services
from ticktree_lab.files import ReadOptions
from ticktree_lab.files.output import check_outputs
from ticktree_lab.report.text import TextTable

if TYPE_CHECKING:
    from ticktree_lab.backtesting.order_timing import OrderTiming
    from ticktree_lab.report.explained import ExplainedEvaluation

    # By the title of a group of markets, and then by market.
    Timings = dict[str, dict[str, OrderTiming]]

_REPORT = "ticktree-demo.html"
_COSTS = ("commission", "slippage", "cost_bps")
_ASSUMED_COST_BPS = 1.0


def demo(
    file: Annotated[
        Path | None, typer.Argument(help="Prices to use in place of the samples.")
    ] = None,
    *,
    store: Annotated[str | None, "A Redis URL. By default, a temporary file."] = None,
    store_password_file: Annotated[Path | None, "The password of that Redis."] = None,
    report: Annotated[Path | None, f"Where to write the report. By default {_REPORT}."] = None,
    model: ModelOptions,
    costs: CostOptions,
    reading: ReadOptions,
    as_json: JsonFlag = False,
) -> None:
    """Start both services, stream prices through them, and print the ranked verdicts."""
    if report is None and os.access(".", os.W_OK):
        report = Path(_REPORT)
    check_outputs([report], [file, model.settings, store_password_file])
    options, notes = model.to_options(costs), []
    if not options.keys() & _COSTS:
        options["cost_bps"] = _ASSUMED_COST_BPS
        notes.append("Each trade is charged 1 basis point each way; --cost-bps changes that.")

    with (
        services.Interruption() as interruption,
        services.running(store, store_password_file, interruption) as (predictor, evaluator),
    ):
        # These load while the servers start.
        from ticktree.client.evaluator import Evaluator
        from ticktree.client.predictor import Predictor
        from ticktree_lab.backtesting.series import suits_book
        from ticktree_lab.demo import markets, trading
        from ticktree_lab.report.explained import ExplainedEvaluation

        groups = [markets.from_file(file, reading)] if file else [markets.real(), markets.planted()]
        book = markets.order_book()
        if not file and (
            options.get("model") == "book" or suits_book([book.markets[0].series], options)
        ):
            groups.append(book)
        variants = {group.title: trading.approaches(options, group.markets) for group in groups}
        notes += groups[0].notes
        note(*notes, "Starting both services. The first run compiles their kernels.")
        with Predictor(address := predictor.wait_for_address()) as client:
            note(f"Streaming prices through the predictor at {address}.")
            traded = [
                [
                    trading.trade(client, each, variants[group.title], interruption.check)
                    for each in group.markets
                ]
                for group in groups
            ]
            timings = {
                group.title: trading.time_orders(client, group.markets, variants[group.title])
                for group in groups
            }
        with Evaluator(address := evaluator.wait_for_address()) as judge:
            note(f"Streaming prices and positions through the evaluator at {address}.")
            evaluations = {
                group.title: ExplainedEvaluation.of(judge.evaluate(datasets), datasets)
                for group, datasets in zip(groups, traded, strict=True)
            }

    report = (report or Path(tempfile.mkdtemp(prefix="ticktree-report-"), _REPORT)).absolute()
    if not as_json:
        _show(evaluations, timings)
    _write_report(report, evaluations, timings, notes)
    if as_json:
        main, *others = evaluations.values()
        simulated = dict(zip_longest(("simulated", "simulated_book"), others))
        saved = {name: each.to_dict() for own in timings.values() for name, each in own.items()}
        print_json(main.to_dict() | simulated | {"timing": saved, "report": report})
    note(f"Wrote the report to {report}")


def _timing_tables(timings: "dict[str, OrderTiming]") -> "list[TextTable]":
    from ticktree_lab.report.order_book import timing_table

    return [timing_table(timings)] if timings else []


def _tables(evaluation: "ExplainedEvaluation") -> "list[TextTable]":
    from ticktree_lab.report import portfolio_tables, rating_tables, verdicts

    name = verdicts.leader(evaluation)
    return [
        *portfolio_tables.portfolios(evaluation, name),
        rating_tables.ranking(evaluation),
        *rating_tables.by_market(evaluation),
        rating_tables.conditions(evaluation, name),
    ]


def _show(evaluations: "dict[str, ExplainedEvaluation]", timings: "Timings") -> None:
    from rich.rule import Rule
    from rich.text import Text

    parts: list[Rule | str | TextTable] = []
    for title, evaluation in evaluations.items():
        parts += [Rule(Text(plain(title), "bold"), align="left"), evaluation.verdict]
        parts += [*evaluation.remarks, *_tables(evaluation), *_timing_tables(timings[title])]
    show(*parts)


def _write_report(
    path: Path, evaluations: "dict[str, ExplainedEvaluation]", timings: "Timings", notes: list[str]
) -> None:
    from ticktree_lab.report.evaluation_page import evaluation_page
    from ticktree_lab.report.page import Chapter
    from ticktree_lab.report.render import write_page

    (title, main), *others = evaluations.items()
    page = evaluation_page(main, main.datasets, main.account)
    chapters = [*page.chapters, *(Chapter("Timing", [t]) for t in _timing_tables(timings[title]))]
    for heading, other in others:
        chapters.append(Chapter(heading, [*_tables(other), *_timing_tables(timings[heading])]))
    write_page(path, replace(page, title=f"Demo. {title}", chapters=chapters, notes=notes))
