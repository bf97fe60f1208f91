"""The `book` model's small neural network, which learns from every quote.

One hidden layer serves three questions. The features are strongly correlated, so each gradient
step is multiplied by the inverse of their covariance, which is itself followed online.

Every loop adds in a fixed order and runs across its outputs. It can therefore use vector
instructions of any width and still give the same bits.
"""

import numpy as np

from predictor_service.core.arithmetic import clamp, logistic
from predictor_service.core.models.book_features import FEATURES, IMBALANCE
from ticktree.jit import Record, step

# Does the next quote move the mid? If so, is it the same way again? Is the next change that way?
MOVES, CONTINUES, NEXT_CONTINUES = range(3)
QUESTIONS = 3
HIDDEN = 29
# After the hidden units comes one linear unit for each question.
UNITS = HIDDEN + QUESTIONS
LEAK = 1 / 32
LARGEST_LOG_ODDS = 8.0
# All that it knows at the start: the mid tends to move toward the thinner side.
IMBALANCE_PRIOR = 0.5

HIDDEN_RATE, LINEAR_RATE, OUTPUT_RATE = 0.022, 0.002, 0.005
# The rates fall with the square root of the quotes learned, in this unit, down to a floor.
RATE_QUOTES = 2500.0
LEAST_RATE = 0.1
DECAY = 1e-5
# A quote whose features are more unusual than this, by Mahalanobis' square, takes a shorter step.
USUAL_LEVERAGE = 100.0

COVARIANCE_EVERY = 11
COVARIANCE_MEMORY = 2000.0  # samples
RIDGE = 0.025

# One quote's way through the network, kept until the next quote says how it did.
PASS = np.dtype(
    [
        ("features", np.float64, FEATURES),
        ("units", np.float64, UNITS),
        ("log_odds", np.float64, QUESTIONS),  # above those of the question's usual frequency
        ("probabilities", np.float64, QUESTIONS),
    ],
    align=True,
)
NETWORK = np.dtype(
    [
        ("weights", np.float64, (FEATURES, UNITS)),
        ("precision", np.float32, (FEATURES, FEATURES)),  # the inverse of covariance plus ridge
        ("output_weights", np.float64, (QUESTIONS, UNITS)),
        ("whitened", np.float64, FEATURES),  # precision × the pending features
        ("unit_steps", np.float64, UNITS),
        ("draft", PASS),
        ("pending", PASS),
        ("learned", np.int64),
    ],
    align=True,
)


def start_network(network: Record) -> None:
    """Make a zeroed NETWORK one that has seen nothing."""
    # A quadratic hash, as NumPy's random numbers may differ between its versions.
    places = np.arange(FEATURES * HIDDEN, dtype=np.int64).reshape(FEATURES, HIDDEN)
    uniform = (places * places * 48271 + places * 16807) % 65521 / 32760.0 - 1.0
    network["weights"][:, :HIDDEN] = uniform / 16
    signs = np.arange(HIDDEN) >> np.array([[1], [0], [0]]) & 1
    network["output_weights"][:, :HIDDEN] = 0.5 * signs - 0.25
    network["weights"][IMBALANCE, HIDDEN + CONTINUES :] = IMBALANCE_PRIOR
    network["precision"] = np.eye(FEATURES)


@step
def _multiply(matrix: Record, vector: Record, product: Record, columns: int) -> None:
    """product = vector × matrix. Four rows at a time save loads and stores of the product."""
    for column in range(columns):
        product[column] = 0.0
    for row in range(0, FEATURES, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        for column in range(columns):
            product[column] += (a * matrix[row, column] + b * matrix[row + 1, column]) + (
                c * matrix[row + 2, column] + d * matrix[row + 3, column]
            )


@step
def _dot(left: Record, right: Record, length: int) -> float:
    a = b = c = d = 0.0
    for at in range(0, length, 4):
        a += left[at] * right[at]
        b += left[at + 1] * right[at + 1]
        c += left[at + 2] * right[at + 2]
        d += left[at + 3] * right[at + 3]
    return (a + b) + (c + d)


@step
def run_draft(network: Record, priors: tuple[float, float, float]) -> None:
    """Fill in the draft from its features, and each question's usual log odds."""
    draft = network.draft
    units = draft.units
    _multiply(network.weights, draft.features, units, UNITS)
    for unit in range(HIDDEN):
        units[unit] = units[unit] if units[unit] > 0.0 else LEAK * units[unit]
    for question in range(QUESTIONS):
        total = _dot(network.output_weights[question], units, UNITS) + units[HIDDEN + question]
        draft.log_odds[question] = clamp(total, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        draft.probabilities[question] = logistic(priors[question] + total)


@step
def learn_errors(network: Record, errors: tuple[float, float, float]) -> None:
    """Take one step against the errors of the pending probabilities."""
    pending, whitened, steps = network.pending, network.whitened, network.unit_steps
    units, outputs, weights = pending.units, network.output_weights, network.weights
    _multiply(network.precision, pending.features, whitened, FEATURES)
    leverage = _dot(whitened, pending.features, FEATURES)
    if not 0.0 < leverage < 1e9:
        _forget_covariance(network)
        return
    network.learned += 1
    rate = max(np.sqrt(RATE_QUOTES / (RATE_QUOTES + network.learned)), LEAST_RATE)
    rate *= min(USUAL_LEVERAGE / leverage, 1.0)

    first, second, third = errors
    for unit in range(UNITS):
        blame = first * outputs[0, unit] + second * outputs[1, unit] + third * outputs[2, unit]
        steps[unit] = blame * (HIDDEN_RATE * rate) * (1.0 if units[unit] > 0.0 else LEAK)
    kept = 1.0 - DECAY * rate
    for question in range(QUESTIONS):
        steps[HIDDEN + question] = errors[question] * (LINEAR_RATE * rate)
        share = errors[question] * (OUTPUT_RATE * rate)
        for unit in range(HIDDEN):
            outputs[question, unit] = kept * outputs[question, unit] + share * units[unit]
    for row in range(0, FEATURES, 4):  # One row at a time would not be vectorized.
        a, b, c, d = whitened[row], whitened[row + 1], whitened[row + 2], whitened[row + 3]
        for unit in range(UNITS):
            across = steps[unit]
            weights[row, unit] = kept * weights[row, unit] + a * across
            weights[row + 1, unit] = kept * weights[row + 1, unit] + b * across
            weights[row + 2, unit] = kept * weights[row + 2, unit] + c * across
            weights[row + 3, unit] = kept * weights[row + 3, unit] + d * across
    if network.learned % COVARIANCE_EVERY == 0:
        _sample_covariance(network, leverage)


@step
def _sample_covariance(network: Record, leverage: float) -> None:
    """Add the pending features to the covariance, and renew the ridge of one feature in turn."""
    samples, whitened = network.learned // COVARIANCE_EVERY, network.whitened
    share = 1.0 / min(samples + 30.0, COVARIANCE_MEMORY)
    _downdate(network, share / (1.0 - share + share * leverage), 1.0 / (1.0 - share))
    turn, ridge = samples % FEATURES, share * FEATURES * RIDGE
    for feature in range(FEATURES):
        whitened[feature] = network.precision[turn, feature]
    _downdate(network, ridge / (1.0 + ridge * whitened[turn]), 1.0)


@step
def _downdate(network: Record, weight: float, growth: float) -> None:
    """Sherman and Morrison's formula, in an order that keeps the matrix exactly symmetric."""
    precision, whitened = network.precision, network.whitened
    for row in range(FEATURES):
        along = whitened[row]
        for column in range(FEATURES):
            less = along * whitened[column] * weight
            precision[row, column] = (precision[row, column] - less) * growth


@step
def _forget_covariance(network: Record) -> None:
    """Start the precision again, should rounding ever make it other than positive definite."""
    for row in range(FEATURES):
        for column in range(FEATURES):
            network.precision[row, column] = row == column
