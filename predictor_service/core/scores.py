"""Running scores of an instrument's forecasts, each made before its outcome was known.

The baseline forecasts the symbols' frequencies so far. Skill is the log loss saved against it, in
two parts: "does it move?" and "which way?". A tie between the likeliest symbols shares the hit.
"""

import math

import numpy as np

from predictor_service.core.arithmetic import LN2, clamp, log
from predictor_service.core.symbols import DOWN, FLAT, UP
from ticktree.instruments import CalibrationBin, ScoreSummary
from ticktree.jit import Record, step

CALIBRATION_BINS = 10
BLOCK_MOVES = 250
# At the end of each block, the older part of the recent tally is multiplied by this. The recent
# scores therefore weigh about the last 5,000 moves.
RECENT_DECAY = 0.95

# A tally is a row of sums, so that tallies add and fade as vectors. Losses are in nats.
_LOSS, _MOVE_LOSS, _BASELINE_LOSS, _BASELINE_MOVE_LOSS, _BRIER, _HITS, _DIRECTION_HITS = range(7)
_OUTCOMES = 7
_BIN_COUNTS = _OUTCOMES + 3
_BIN_PROBABILITIES = _BIN_COUNTS + CALIBRATION_BINS
_BIN_EVENTS = _BIN_PROBABILITIES + CALIBRATION_BINS
_TALLY_SIZE = _BIN_EVENTS + CALIBRATION_BINS

_LEAST_PROBABILITY = 1e-15

# The recent skill on the next change weighs about this many changes of the mid.
RECENT_CHANGES = 1000.0

# Forecasts of the mid's next change wait for it as two sums: what they gain on a coin, in nats, if
# it is down and if it is up.
NEXT_CHANGE = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("waiting", "gain_if_down", "gain_if_up"),
            *("recent_count", "recent_gain", "lifetime_count", "lifetime_gain"),
        )
    ]
)
SCORES = np.dtype(
    [
        ("block_moves", np.int64),
        ("seen", np.float64, 3),
        ("block", np.float64, _TALLY_SIZE),
        ("recent", np.float64, _TALLY_SIZE),
        ("lifetime", np.float64, _TALLY_SIZE),
        ("next_change", NEXT_CHANGE),
    ],
    align=True,
)


@step
def _add_loss(scores: Record, loss: int, probability: float) -> None:
    scores.block[loss] -= log(max(probability, _LEAST_PROBABILITY))


@step
def _score_probability(tally: Record, probability: float, happened: bool) -> None:
    index = np.uint8(clamp(probability * CALIBRATION_BINS, 0.0, CALIBRATION_BINS - 1.0))
    tally[_BIN_COUNTS + index] += 1.0
    tally[_BIN_PROBABILITIES + index] += probability
    tally[_BIN_EVENTS + index] += happened
    tally[_BRIER] += (probability - happened) * (probability - happened)


@step
def score(scores: Record, p_down: float, p_flat: float, p_up: float, symbol: int) -> None:
    """Score a forecast against the symbol that followed it."""
    tally, seen = scores.block, scores.seen
    moved = symbol != FLAT
    given = p_up if symbol == UP else p_down if symbol == DOWN else p_flat
    share = 1.0 / (seen[DOWN] + seen[FLAT] + seen[UP] + 3.0)
    alike = seen[DOWN] + seen[UP] + 2.0 if moved else seen[FLAT] + 1.0
    _add_loss(scores, _LOSS, given)
    _add_loss(scores, _MOVE_LOSS, p_down + p_up if moved else p_flat)
    _add_loss(scores, _BASELINE_LOSS, (seen[symbol] + 1.0) * share)
    _add_loss(scores, _BASELINE_MOVE_LOSS, alike * share)
    seen[symbol] += 1.0
    tally[_OUTCOMES + symbol] += 1.0

    highest = max(p_down, p_flat, p_up)
    favourites = int(p_down == highest) + int(p_flat == highest) + int(p_up == highest)
    tally[_HITS] += (given == highest) / max(favourites, 1)
    lean = (p_up - p_down) * (symbol - FLAT)
    tally[_DIRECTION_HITS] += moved * ((lean > 0.0) + 0.5 * (lean == 0.0))

    _score_probability(tally, p_down, symbol == DOWN)
    _score_probability(tally, p_flat, symbol == FLAT)
    _score_probability(tally, p_up, symbol == UP)

    scores.block_moves += 1
    if scores.block_moves >= BLOCK_MOVES:
        scores.block_moves = 0
        for index in range(_TALLY_SIZE):
            scores.lifetime[index] += tally[index]
            scores.recent[index] = (scores.recent[index] + tally[index]) * RECENT_DECAY
            tally[index] = 0.0


@step
def score_next_change(sums: Record, sign: int, fresh: bool, p_next_up: float) -> None:
    """Score the waiting forecasts if the mid changed with a sign, and let a new one wait."""
    if sign != 0:
        gain, kept = sums.gain_if_up if sign > 0 else sums.gain_if_down, 1.0 - 1.0 / RECENT_CHANGES
        sums.recent_count = kept * sums.recent_count + sums.waiting
        sums.recent_gain = kept * sums.recent_gain + gain
        sums.lifetime_count += sums.waiting
        sums.lifetime_gain += gain
    if sign != 0 or fresh:
        sums.waiting = sums.gain_if_down = sums.gain_if_up = 0.0
    sums.waiting += 1.0
    sums.gain_if_down += log(2.0 * max(1.0 - p_next_up, _LEAST_PROBABILITY))
    sums.gain_if_up += log(2.0 * max(p_next_up, _LEAST_PROBABILITY))


def summarize(record: Record) -> tuple[ScoreSummary, ScoreSummary]:
    """The recent and the lifetime scores of one SCORES record."""
    return _summarize(record, "recent"), _summarize(record, "lifetime")


def _mean(total: float, count: float) -> float:
    return total / count if count > 0 else 0.0


def _summarize(record: Record, window: str) -> ScoreSummary:
    tally = (record[window] + record["block"]).tolist()
    count, gain = (float(record["next_change"][f"{window}_{name}"]) for name in ("count", "gain"))
    down, flat, up = tally[_OUTCOMES:_BIN_COUNTS]
    moves = down + flat + up
    bins = tuple(
        CalibrationBin(
            lower=index / CALIBRATION_BINS,
            upper=(index + 1) / CALIBRATION_BINS,
            count=count,
            mean_probability=_mean(tally[_BIN_PROBABILITIES + index], count),
            frequency=_mean(tally[_BIN_EVENTS + index], count),
        )
        for index, count in enumerate(tally[_BIN_COUNTS:_BIN_PROBABILITIES])
    )
    miss = math.fsum(each.count * abs(each.mean_probability - each.frequency) for each in bins)
    skill = 1000 * _mean(tally[_BASELINE_LOSS] - tally[_LOSS], moves) / LN2
    move_skill = 1000 * _mean(tally[_BASELINE_MOVE_LOSS] - tally[_MOVE_LOSS], moves) / LN2
    return ScoreSummary(
        moves=moves,
        log_loss_bits=_mean(tally[_LOSS], moves) / LN2,
        baseline_log_loss_bits=_mean(tally[_BASELINE_LOSS], moves) / LN2,
        skill_millibits=skill,
        move_skill_millibits=move_skill,
        direction_skill_millibits=skill - move_skill,
        brier_score=_mean(tally[_BRIER], moves),
        hit_rate=_mean(tally[_HITS], moves),
        direction_hit_rate=_mean(tally[_DIRECTION_HITS], down + up),
        calibration_error=_mean(miss, 3 * moves),
        share_down=_mean(down, moves),
        share_flat=_mean(flat, moves),
        share_up=_mean(up, moves),
        calibration=bins,
        next_change_skill_millibits=1000 * gain / count / LN2 if count > 0 else None,
    )
