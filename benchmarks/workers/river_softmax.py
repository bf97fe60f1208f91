"""river's softmax regression on the last six symbols. Making the features is not timed."""

import numpy as np
from river.linear_model import SoftmaxRegression

from benchmarks.timing import timed
from benchmarks.workers.pipe import serve

LAGS = 6
samples: list[tuple[dict[int, float], float]] = []


def prepare(prices: list[float]) -> None:
    moves = np.diff(prices) / prices[:-1]
    symbols = (np.sign(moves) * (np.abs(moves) > np.quantile(np.abs(moves), 1 / 3))).tolist()
    samples[:] = [
        (dict(enumerate(symbols[end - LAGS : end])), symbols[end])
        for end in range(LAGS, len(symbols))
    ]


def learn() -> list[float]:
    model = SoftmaxRegression()

    def run() -> None:
        for features, symbol in samples:
            model.predict_proba_one(features)
            model.learn_one(features, symbol)

    return [timed(run)]


serve(prepare, learn)
