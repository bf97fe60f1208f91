"""Online logistic regression for one yes-or-no question, hedged against a plain frequency.

The inputs are strongly correlated, so the weights take Newton steps. To keep a tick cheap, the
gradient is summed over a batch, and the curvature is sampled and only now and then factored.
"""

import math

import numpy as np

from predictor_service.core.arithmetic import clamp, log_odds, logistic
from ticktree.jit import Record, step

INPUTS = 16
BATCH = 64
MEMORY = 30000.0  # outcomes over which the curvature fades; it sets the lasting learning rate
RIDGE = 10.0
LONGEST_STEP = 0.5
LEAST_CURVATURE = 0.01
# After the first outcomes, one in CURVATURE_EVERY is sampled for the curvature. It is a prime,
# so that the samples do not fall in step with the clock.
FIRST_OUTCOMES = 1024
FIRST_BATCH = 16
CURVATURE_EVERY = 23
FACTOR_EVERY = 8 * BATCH
# Neither the regression nor the frequency is ever given less weight than this.
LEAST_TRUST = 1e-3

# A question as it was asked and answered, kept until its outcome is known.
GUESS = np.dtype(
    [("inputs", np.float64, INPUTS), ("frequency", np.float64), ("regression", np.float64)],
    align=True,
)
MIXER = np.dtype(
    [
        ("outcomes", np.int64),
        ("trust", np.float64),  # the posterior weight of the regression against the frequency
        ("draft", GUESS),
        ("pending", GUESS),
        ("weights", np.float64, INPUTS),
        ("gradient", np.float64, INPUTS),
        ("curvature", np.float64, (INPUTS, INPUTS)),
        ("factor", np.float64, (INPUTS, INPUTS)),  # Cholesky's, with its diagonal inverted
    ],
    align=True,
)


@step
def weigh(mixer: Record, group: int, a: float, b: float, c: float, d: float) -> float:
    """Put one group of four inputs in the draft, and give what they add to the log odds."""
    inputs, weights, at = mixer.draft.inputs, mixer.weights, 4 * group
    inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3] = a, b, c, d
    return float(
        (weights[at] * a + weights[at + 1] * b) + (weights[at + 2] * c + weights[at + 3] * d)
    )


@step
def guess(mixer: Record, frequency: float, evidence: float) -> float:
    """The probability of yes, given the sum of all groups' weighings. Only the draft changes."""
    regression = logistic(log_odds(frequency) + evidence)
    mixer.draft.frequency, mixer.draft.regression = frequency, regression
    return float((1.0 - mixer.trust) * frequency + mixer.trust * regression)


@step
def keep_draft(mixer: Record) -> None:
    """Make the draft the guess whose outcome comes next."""
    mixer.pending = mixer.draft


@step
def clear_draft(mixer: Record) -> None:
    """Zero the draft, which is no part of the state."""
    draft = mixer.draft
    draft.frequency = draft.regression = 0.0
    for index in range(INPUTS):
        draft.inputs[index] = 0.0


@step
def learn_outcome(mixer: Record, yes: bool) -> None:
    """Learn the outcome of the pending guess."""
    pending = mixer.pending
    follow_trust(mixer, pending.frequency, pending.regression, yes)
    learn_error(mixer, yes - pending.regression, pending.inputs)


@step
def follow_trust(mixer: Record, frequency: float, regression: float, yes: bool) -> None:
    """Bayes' rule for the two probabilities that were given to an outcome."""
    no = 1.0 - yes
    for_regression = mixer.trust * abs(no - regression)
    for_frequency = (1.0 - mixer.trust) * abs(no - frequency)
    trust = for_regression / (for_regression + for_frequency)
    mixer.trust = clamp(trust, LEAST_TRUST, 1.0 - LEAST_TRUST)


@step
def learn_error(mixer: Record, error: float, blamed: Record) -> None:
    """Learn the pending regression's error, of which each weight gets the `blamed` share."""
    for index in range(INPUTS):
        mixer.gradient[index] += error * blamed[index]

    mixer.outcomes += 1
    early = mixer.outcomes <= FIRST_OUTCOMES
    if early or mixer.outcomes % CURVATURE_EVERY == 0:
        _add_curvature(mixer, 1.0 if early else CURVATURE_EVERY)
    if mixer.outcomes % BATCH == 0 or (early and mixer.outcomes % FIRST_BATCH == 0):
        if early or mixer.outcomes % FACTOR_EVERY == 0:
            _factor(mixer)
        _newton_step(mixer)


@step
def _add_curvature(mixer: Record, outcomes: float) -> None:
    inputs, probability = mixer.pending.inputs, mixer.pending.regression
    curvature = mixer.curvature
    weight = outcomes * max(probability * (1.0 - probability), LEAST_CURVATURE)
    kept = 1.0 - outcomes / MEMORY
    for row in range(INPUTS):
        scaled = weight * inputs[row]
        for column in range(INPUTS):
            curvature[row, column] = kept * curvature[row, column] + scaled * inputs[column]


@step
def _factor(mixer: Record) -> None:
    factor = mixer.factor
    for row in range(INPUTS):
        for column in range(row + 1):
            rest = mixer.curvature[row, column]
            for inner in range(column):
                rest -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = rest * factor[column, column]
            else:
                factor[row, row] = 1.0 / math.sqrt(max(rest, 0.0) + RIDGE)


@step
def _newton_step(mixer: Record) -> None:
    """Solve curvature × step = gradient in the gradient's place, and take the step."""
    factor, solution = mixer.factor, mixer.gradient
    for row in range(INPUTS):
        solved = solution[row] = solution[row] * factor[row, row]
        for later in range(row + 1, INPUTS):
            solution[later] -= factor[later, row] * solved
    squared_length = 0.0
    for row in range(INPUTS - 1, -1, -1):
        solved = solution[row] = solution[row] * factor[row, row]
        squared_length += solved * solved
        for earlier in range(row):
            solution[earlier] -= factor[row, earlier] * solved
    share = LONGEST_STEP / max(math.sqrt(squared_length), LONGEST_STEP)
    for index in range(INPUTS):
        mixer.weights[index] += share * solution[index]
        solution[index] = 0.0
