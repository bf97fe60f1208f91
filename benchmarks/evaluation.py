"""Full reports and tuning, beside vectorbt's Rust kernels."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.figures import Comparison, Figure, require, require_close
from benchmarks.prices import momentum
from benchmarks.rig import Rig
from benchmarks.timing import back_to_back, interleaved
from predictor_service.core.instrument import Instrument
from ticktree.datasets import Dataset
from ticktree.fills import Fills
from ticktree.results import Report
from ticktree.settings import Settings
from ticktree.ticks import Ticks
from ticktree_lab import evaluate
from ticktree_lab import tune as tune_settings
from ticktree_lab.backtesting.booking import BookedSamples
from ticktree_lab.backtesting.series import TickSeries

COMMISSION = 0.0013
TUNING_COST_BPS = 0.1
# vectorbt keeps a running balance of a million in plain sums.
_TOLERANCE = 1e-5
_VECTORBT = "vectorbt's Rust kernels, in process"


def check_against_vectorbt(rig: Rig, reports: Sequence[Report]) -> None:
    for ours, theirs in zip(reports, rig.vectorbt.call("scores"), strict=True):
        for name, value in theirs.items():
            what = f"Ticktree's and vectorbt's {name} of {ours.approach}"
            require_close(what, getattr(ours, name), value, _TOLERANCE * (name != "trades"))


def _reports(rig: Rig, where: str, goal: float, evaluator: Any) -> Iterator[Figure]:
    for approaches, samples in rig.size([(1, 10**6), (200, 5000)], [(1, 10**5), (20, 5000)]):
        times, prices, *_ = rig.prices.ticks(samples)
        positions = momentum(prices, approaches)
        np.savez(file := rig.folder / "report.npz", prices=prices, positions=[*positions.values()])
        rig.vectorbt.call("prepare", str(file), COMMISSION, 0)
        job = partial(
            evaluate,
            prices,
            positions,
            times=times,
            commission=COMMISSION,
            evaluator=evaluator,
        )
        reports = job().reports
        jobs = {
            f"full report {where}, {approaches} × {samples:,}": back_to_back(job, 1, 0),
            _VECTORBT: rig.vectorbt.round("score"),
        }
        ours, peer = interleaved(jobs, rig.size(25, 3))
        check_against_vectorbt(rig, reports)
        yield Comparison(ours, peer, "as fast", goal)


def report(rig: Rig) -> Iterator[Figure]:
    return _reports(rig, "in process", 5, None)


def report_grpc(rig: Rig) -> Iterator[Figure]:
    return _reports(rig, "through gRPC", 2, rig.evaluator[1])


def fills(rig: Rig) -> Iterator[Figure]:
    """A fill at every price, half a tick from it and with a fee. vectorbt is told its rows."""
    times, prices, *_ = rig.prices.ticks(rig.size(10**6, 10**5))
    quantities = np.resize([1.0, -1.0, -1.0, 1.0], len(prices))
    paid, fees = prices + 0.0005 * quantities, np.full(len(prices), COMMISSION)
    file = rig.folder / "fills.npz"
    np.savez(file, prices=prices, quantities=quantities, paid=paid, fees=fees)
    rig.vectorbt.call("prepare_fills", str(file))
    listed = Fills(times, quantities, paid, fees)
    job = partial(evaluate, Dataset("fills", prices, times=times, fills=listed))
    jobs = {
        f"full report in process, {len(prices):,} fills": back_to_back(job, 1, 0),
        "the Rust kernels of vectorbt's `from_orders`, trades and drawdowns": rig.vectorbt.round(
            "score_fills"
        ),
    }
    ours, peer = interleaved(jobs, rig.size(15, 3))
    check_against_vectorbt(rig, job().reports)
    yield Comparison(ours, peer, "as fast")


def _replayed(candidates: Iterable[Settings], ticks: Ticks) -> dict[str, Any]:
    """Each candidate's position at every tick, from a plain run of its own."""
    every = np.arange(len(ticks.prices))
    targets, flagged = [], np.zeros(len(every), np.bool_)
    for settings in candidates:
        rows = Instrument(settings).observe(ticks)
        flagged[rows["row"][rows["decision"]["flagged"]]] = True
        lasting = np.diff(rows["row"], append=len(every))
        targets.append(np.repeat(rows["decision"]["position"].astype(np.int8), lasting))
    booked = BookedSamples.of(
        TickSeries("bars", ticks), every, flagged, Settings(style="aggressive")
    )
    return {"prices": booked.prices, "positions": [booked.filled(each) for each in targets]}


def tune(rig: Rig) -> Iterator[Figure]:
    """The default search. vectorbt is handed the positions on the samples that it was rated on."""
    bars = rig.prices.bars.rows(0, rig.size(10**9, 100_000))
    job = partial(tune_settings, bars, cost_bps=TUNING_COST_BPS)
    tuning = job()
    require(len(tuning.candidates) == 200, "the default search has 200 settings")
    reports = [tuning.search.report(name) for name in tuning.candidates]
    searched = bars.rows(0, reports[0].samples)
    np.savez(file := rig.folder / "tune.npz", **_replayed(tuning.candidates.values(), searched))
    rig.vectorbt.call("prepare", str(file), 0, TUNING_COST_BPS)
    jobs = {
        f"`tune`, 200 settings on {len(bars.prices):,} minute bars": back_to_back(job, 1, 0),
        "vectorbt only scoring their positions": rig.vectorbt.round("score"),
    }
    ours, peer = interleaved(jobs, rig.size(3, 1))
    check_against_vectorbt(rig, reports)
    yield Comparison(ours, peer, "as fast", 5)
