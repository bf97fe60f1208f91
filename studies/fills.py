"""Do other tools' fills give their own results? `python -m studies.fills PEER_PYTHON`.

PEER_PYTHON is the Python of an environment with vectorbt and backtesting.py. Each trades at random
on simulated bars. Ticktree books their fills, and the table has the largest differences, in money.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluator_service.core.history import history
from studies.model_scores import print_table
from ticktree.datasets import Dataset
from ticktree.fills import Fills
from ticktree_lab import evaluate

RUNS = 50
AGREEMENT = 1e-6


class Comparison(NamedTuple):
    fills: int
    trades: int
    gain: float
    trade_gain: float
    drawdown: float


def compare(outcome: dict[str, Any]) -> Comparison:
    rows, quantities, prices, fees = outcome["fills"]
    fills = Fills(None, quantities, prices, fees, rows)
    dataset = Dataset("simulated", outcome["prices"], fills=fills)
    report, course = evaluate(dataset).reports[0], history(dataset)
    if report.trades != len(outcome["trade_gains"]):
        sys.exit(
            f"{outcome['peer']} has {len(outcome['trade_gains'])} trades, not {report.trades}."
        )
    gain = np.append(0.0, outcome["gain"])
    return Comparison(
        len(rows),
        report.trades,
        np.abs(course.gain - gain[1:]).max(),
        np.abs(course.trades.gain - outcome["trade_gains"]).max(),
        abs(report.max_drawdown - (np.maximum.accumulate(gain) - gain).max()),
    )


def main(python: str) -> None:
    command = [python, "-I", str(Path(__file__).with_name("fills_peers.py")), str(RUNS)]
    by_peer = defaultdict(list)
    for line in subprocess.check_output(command, text=True).splitlines():
        outcome = json.loads(line)
        by_peer[outcome["peer"]].append(compare(outcome))
    tables = {peer: np.array(comparisons) for peer, comparisons in by_peer.items()}
    print_table(
        f"{RUNS} runs on simulated bars",
        ("Tool", "Fills", "Trades", "Gain at any bar", "Gain of any trade", "Drawdown"),
        (
            [peer, *(f"{n:,.0f}" for n in table[:, :2].sum(axis=0))]
            + [f"{difference:.0e}" for difference in table[:, 2:].max(axis=0)]
            for peer, table in tables.items()
        ),
    )
    if any(table[:, 2:].max() > AGREEMENT for table in tables.values()):
        sys.exit("The results differ by more than rounding.")


if __name__ == "__main__":
    main(sys.argv[1])
