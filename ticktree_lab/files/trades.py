"""The `--trades` file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evaluator_service.core.history import history
from ticktree.datasets import Dataset
from ticktree_lab.files.output import write_csv


def write_trades(path: Path, datasets: Sequence[Dataset]) -> None:
    """One row for each trade of each approach. A trade still open is marked to the last price."""
    frames = [
        _trades(dataset, approach)
        for dataset in datasets
        for approach in dataset.split()[0].approaches
    ]
    write_csv(path, pl.concat(frames).to_dict())


def _trades(dataset: Dataset, approach: str) -> pl.DataFrame:
    course = history(dataset, approach)
    trades = course.trades

    def times(rows: Any) -> pl.Series:
        values = [None] * len(rows) if course.times is None else course.times[rows]
        return pl.Series(values, dtype=pl.Int64).cast(pl.Datetime("ns"))

    return pl.DataFrame(
        {
            "dataset": pl.repeat(dataset.name, len(trades), eager=True),
            "approach": pl.repeat(approach, len(trades), eager=True),
            "side": pl.Series(np.where(trades.position > 0, "long", "short"), dtype=pl.String),
            "entry_position": trades.position,
            "entry_time": times(trades.entry_index),
            "exit_time": times(trades.exit_index),
            "entry_sample": trades.entry_index + 1,
            "exit_sample": trades.exit_index + 1,
            "entry_price": trades.entry_price,
            "exit_price": trades.exit_price,
            "gain": trades.gain,
            "closed": trades.closed,
        }
    )
