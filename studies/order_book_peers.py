"""LightGBM beside the `book` model. `order_book.py` runs this in an environment of its own:

    python -m venv PEERS && PEERS/bin/pip install lightgbm treelite tl2cgen

It reads each market's features and answers from an .npz file, trains on the first half, and writes
forecasts beside it. It also compiles the three models to C, and times them.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import tl2cgen
import treelite

OPTIONS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}
# Each question gets the set-up that does best on the last 30% of the first half.
SET_UPS = (
    {"num_leaves": 31, "min_data_in_leaf": 100, "feature_fraction": 0.7, "lambda_l2": 10},
    {"num_leaves": 6, "min_data_in_leaf": 300, "feature_fraction": 0.7, "lambda_l2": 10},
)
MOST_TREES, PATIENCE = 400, 20
TIMED_ROWS = 20_000

# Calls TL2cgen's own `predict` for one row after another, so that no Python is timed.
LOOP = """
#include "header.h"
void predict_rows(union Entry* rows, long count, long width) {
  for (long row = 0; row < count; row++) {
    double result = 0;
    predict(rows + row * width, 0, &result);
  }
}
"""


def train(features: Any, answers: Any, start: Any) -> Any:
    """Boost from some log odds, or with None from the mean. An answer below 0 is not known.

    The best set-up is trained again on all the rows of the first half.
    """
    share = np.arange(len(answers)) / len(answers)
    known, late = (answers >= 0) & (share < 0.5), share >= 0.35

    def rows(chosen: Any) -> Any:
        init_score = None if start is None else start[chosen]
        return lightgbm.Dataset(features[chosen], answers[chosen], init_score=init_score)

    trials = [
        lightgbm.train(
            OPTIONS | set_up,
            rows(known & ~late),
            MOST_TREES,
            valid_sets=[rows(known & late)],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        for set_up in SET_UPS
    ]
    best = int(np.argmin([trial.best_score["valid_0"]["binary_logloss"] for trial in trials]))
    return lightgbm.train(OPTIONS | SET_UPS[best], rows(known), trials[best].best_iteration)


def compiled_microseconds(booster: Any, features: Any) -> float:
    """The processor time of one forecast, at best of five passes."""
    rows = np.ascontiguousarray(features[-TIMED_ROWS:], np.float64)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tl2cgen.generate_c_code(treelite.frontend.from_lightgbm(booster), folder, {})
        (folder / "loop.c").write_text(LOOP)
        command = ["gcc", "-O3", "-shared", "-fPIC", "-o", "model.so", "main.c", "loop.c", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        predict_rows = ctypes.CDLL(str(folder / "model.so")).predict_rows
        predict_rows.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long]
        times = []
        for _ in range(5):
            start = time.process_time()
            predict_rows(rows.ctypes.data, *rows.shape)
            times.append(time.process_time() - start)
    return 1e6 * min(times) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("forecasts", type=Path)
    arguments = parser.parse_args()
    given = np.load(arguments.questions)
    features = given["features"]
    found: dict[str, Any] = {}
    # Few changes of the mid are independent, so trees alone overfit the next change badly. For
    # that question they only correct the imbalance rule.
    starts = {"moves": None, "continues": None, "next_continues": given["imbalance_log_odds"]}
    boosters = {name: train(features, given[name], start) for name, start in starts.items()}
    for name, start in starts.items():
        log_odds = boosters[name].predict(features, raw_score=True, num_threads=1)
        found[name] = 1 / (1 + np.exp(-log_odds - (0 if start is None else start)))
    found["trees"] = sum(each.num_trees() for each in boosters.values())
    found["microseconds"] = sum(compiled_microseconds(each, features) for each in boosters.values())
    np.savez(arguments.forecasts, **found)


if __name__ == "__main__":
    main()
