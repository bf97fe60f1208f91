"""The two methods that Zhou tries and rejects: ARMA, and multinomial naive Bayes."""

import itertools
import warnings
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from statsmodels.tools.sm_exceptions import ModelWarning
from statsmodels.tsa.arima.model import ARIMA

Floats = NDArray[np.float64]
Symbols = NDArray[np.int64]

HIGHEST_ORDER = 2


def arma_by_aic(moves: Floats, highest: int = HIGHEST_ORDER) -> Any:
    """The fitted ARMA(p, q) with a constant that has the least AIC. NaN is a missing move."""
    orders = itertools.product(range(highest + 1), repeat=2)
    with warnings.catch_warnings():
        # On near-noise the higher orders are not identified, and statsmodels says so.
        warnings.simplefilter("ignore", ModelWarning)
        warnings.filterwarnings("ignore", "Non-(stationary|invertible) starting")
        fits = (ARIMA(moves, order=(p, 0, q)).fit(cov_type="none") for p, q in orders)
        return min(fits, key=lambda fit: fit.aic)


def arma_forecasts(fit: Any, moves: Floats) -> Floats:
    """After each move, the forecast of the next, with the fit's parameters held fixed."""
    return np.asarray(fit.apply(np.append(moves, np.nan)).fittedvalues[1:])


def naive_bayes(symbols: Symbols, window: int, trained_on: int) -> Symbols:
    """Each symbol from `trained_on` onward, guessed from the counts in the window before it.

    Symbols are 0, 1 and 2. The multinomial event model is fitted to the earlier ones, with
    Laplace smoothing.
    """
    is_symbol = symbols[:, None] == np.arange(3)
    counts = sliding_window_view(is_symbol[:-1], window, axis=0).sum(axis=2)
    known = trained_on - window
    labels = is_symbol[window:trained_on].astype(float)
    events = labels.T @ counts[:known] + 1
    log_chances = np.log(events / events.sum(axis=1, keepdims=True))
    scores = np.log(labels.sum(axis=0) + 1) + counts[known:] @ log_chances.T
    return np.asarray(scores.argmax(axis=1))
