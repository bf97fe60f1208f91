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
    write_csv(path, trades_frame(datasets).to_dict())


def trades_frame(datasets: Sequence[Dataset]) -> pl.DataFrame:
    """One row for each trade of each approach. A trade still open is marked to the last price."""
    frames = [
        _trades(dataset, approach)
        for dataset in datasets
        for approach in dataset.split()[0].approaches
    ]
    return pl.concat(frames)


def _trades(dataset: Dataset, approach: str) -> pl.DataFrame:
    trades = history(dataset, approach).trades

    def times(values: Any) -> pl.Series:
        values = [None] * len(trades) if values is None else values
        return pl.Series(values, dtype=pl.Int64).cast(pl.Datetime("ns", "UTC"))

    return pl.DataFrame(
        {
            "dataset": pl.repeat(dataset.name, len(trades), eager=True),
            "approach": pl.repeat(approach, len(trades), eager=True),
            "side": pl.Series(np.where(trades.position > 0, "long", "short"), dtype=pl.String),
            "entry_position": trades.position,
            "entry_time": times(trades.entry_time),
            "exit_time": times(trades.exit_time),
            "entry_sample": trades.entry_index + 1,
            "exit_sample": trades.exit_index + 1,
            "entry_price": trades.entry_price,
            "exit_price": trades.exit_price,
            "gain": trades.gain,
            "closed": trades.closed,
        }
    )
