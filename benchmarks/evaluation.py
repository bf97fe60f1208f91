"""Full reports and tuning, beside vectorbt's Rust kernels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.figures import Comparison, Figure, require_close
from benchmarks.prices import momentum
from benchmarks.rig import Rig
from benchmarks.timing import back_to_back, interleaved
from ticktree.results import Report
from ticktree_lab.evaluation import evaluate

COMMISSION = 0.0013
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
        rig.vectorbt.call("prepare", [str(file)], COMMISSION, 0)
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
