"""river's softmax regression on the last six symbols. Making the features is not timed."""

import numpy as np
from river.linear_model import SoftmaxRegression

from benchmarks.timing import timed, when_due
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


def replay(due: list[float]) -> list[float]:
    """Learn the earlier samples, and then predict and learn each of the last when it is due."""
    model, first = SoftmaxRegression(), len(samples) - len(due)
    for features, symbol in samples[:first]:
        model.learn_one(features, symbol)

    def answer(number: int) -> None:
        features, symbol = samples[first + number]
        model.predict_proba_one(features)
        model.learn_one(features, symbol)

    return when_due(answer, due)


serve(prepare, learn, replay)
