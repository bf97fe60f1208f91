"""Zeman's algorithm of rating (section 3.3): two rounds of dominance, then MFP, then Table 1."""

from collections.abc import Iterable

import numpy as np

from evaluator_service.core.arithmetic import Floats, Integers
from evaluator_service.core.limits import check_size, missing_pair
from evaluator_service.core.reports import final_percentage
from ticktree.errors import InvalidInput
from ticktree.jit import kernel
from ticktree.names import check_name
from ticktree.results import RatedApproach, Rating, Standing

_CONDITIONS = 6
_NOBODY = -1
# c_I passes through a long sum of squares, and so is less exact than money is.
_C_I_TOLERANCE = 1e-10


@kernel
def _find_dominators(levels: Integers, order: Integers, front: Integers, found: Integers) -> None:
    """For each row in `order`, find an efficient row that dominates it, if any does.

    Rows come by falling sum, so only the efficient rows so far, the `front`, need be tried.
    """
    size = 0
    for place in range(len(order)):
        row = order[place]
        for member in range(size):
            worse, better = False, False
            for column in range(levels.shape[1]):
                worse |= levels[front[member], column] < levels[row, column]
                better |= levels[front[member], column] > levels[row, column]
            if better and not worse:
                found[row] = front[member]
                break
        if found[row] == _NOBODY:
            front[size] = row
            size += 1


def _levels(values: Floats, tolerances: Floats) -> Integers:
    """Number each column's values from the lowest. Those apart by mere rounding share a level."""
    order = np.argsort(values, axis=0)
    ordered, slack = (np.take_along_axis(array, order, 0) for array in (values, tolerances))
    steps = np.diff(ordered, axis=0) > np.maximum(slack[1:], slack[:-1])
    levels = np.zeros(values.shape, np.int64)
    np.put_along_axis(levels, order[1:], steps.cumsum(axis=0), 0)
    return levels


def _dominators(values: Floats, tolerances: Floats, among: Integers) -> Integers:
    """For each of the rows `among`, one of them that dominates it, or `_NOBODY`."""
    levels = _levels(values[among], tolerances[among])
    order = np.argsort(-levels.sum(axis=1), kind="stable")
    found = np.full(len(among), _NOBODY)
    _find_dominators(levels, order, np.empty_like(order), found)
    return np.where(found == _NOBODY, _NOBODY, among[found])


def _two_rounds(figures: dict[str, Floats], among: Integers) -> tuple[Integers, Integers]:
    """For each of the rows `among`, one that dominates it in gain, and one that does in either."""
    in_gain = _dominators(figures["net_profit"], figures["tolerance"], among)
    c_i = figures["trend_slope"] / np.log10(np.maximum(figures["trend_residual"], 10))
    slack = figures["tolerance"] / figures["samples"] + _C_I_TOLERANCE * np.abs(c_i)
    in_either = in_gain.copy()
    in_either[in_gain == _NOBODY] = _dominators(c_i, slack, among[in_gain == _NOBODY])
    return in_gain, in_either


def _tabulate(standings: Iterable[Standing]) -> list[list[Standing]]:
    """A row for each approach and a column for each data set, both in the order given."""
    rows: dict[str, dict[str, Standing]] = {}
    firsts: dict[str, Standing] = {}
    for entry in standings:
        if entry.approach not in rows or entry.dataset not in firsts:
            check_name(entry.approach, "An approach's name")
            check_name(entry.dataset, "A data set's name")
            rows.setdefault(entry.approach, {})
            firsts.setdefault(entry.dataset, entry)
            check_size(len(rows), len(firsts))
        if entry.objection:
            check_name(entry.objection, "An objection")
        row, first = rows[entry.approach], firsts[entry.dataset]
        if entry.dataset in row:
            raise InvalidInput(
                f"Approach {entry.approach!r} has two reports on data set {entry.dataset!r}."
            )
        if (entry.fingerprint, entry.samples) != (first.fingerprint, first.samples):
            raise InvalidInput(
                f"The reports of {first.approach!r} and {entry.approach!r} on data set"
                f" {entry.dataset!r} differ in their samples, costs, given bounds or criteria."
            )
        row[entry.dataset] = entry
    if not rows:
        raise InvalidInput("There are no reports to rate.")
    for approach, row in rows.items():
        if len(row) < len(firsts):
            raise missing_pair(approach, next(name for name in firsts if name not in row))
    return [[row[dataset] for dataset in firsts] for row in rows.values()]


def _figures(table: list[list[Standing]]) -> dict[str, Floats]:
    """Each numeric field as a matrix of approaches × data sets."""
    numeric = Standing._fields.index("samples")
    cube = np.array([[entry[numeric:] for entry in row] for row in table], np.float64)
    figures = dict(zip(Standing._fields[numeric:], np.moveaxis(cube, 2, 0), strict=True))
    sound = {name: np.abs(values) < 1e200 for name, values in figures.items()}
    sound["samples"] &= figures["samples"] > 0
    sound["position_limit"] &= figures["position_limit"] > 0
    sound["tolerance"] &= figures["tolerance"] >= 0
    sound["conditions_met"] &= np.isin(figures["conditions_met"], range(_CONDITIONS + 1))
    for name, cells in sound.items():
        if not cells.all():
            row, column = np.argwhere(~cells)[0]
            entry = table[row][column]
            raise InvalidInput(
                f"{name} cannot be {getattr(entry, name)} in the report of {entry.approach!r}"
                f" on data set {entry.dataset!r}."
            )
    return figures


def _mfp(table: list[list[Standing]]) -> tuple[list[float], list[float], float] | None:
    """Each approach's mean final percentage, its tolerance, and that of staying flat."""
    scales = []
    for column in zip(*table, strict=True):
        # Computed bounds are proportional to U, so the report with the largest U has them all.
        widest = max(column, key=lambda e: (not e.position_limit_assumed, e.position_limit))
        flat = final_percentage(0.0, widest.min_gain, widest.max_gain)
        if flat is not None:
            percent = 100 / (widest.max_gain - widest.min_gain)
            gains = [
                final_percentage(e.net_profit, widest.min_gain, widest.max_gain) for e in column
            ]
            scales.append((gains, [percent * e.tolerance for e in column], flat))
    if not scales:
        return None
    means, tolerances, flats = (
        np.mean(part, axis=0).tolist() for part in zip(*scales, strict=True)
    )
    return means, tolerances, flats


def rate(standings: Iterable[Standing]) -> Rating:
    table = _tabulate(standings)
    figures = _figures(table)
    names = [row[0].approach for row in table]
    everyone = np.arange(len(table))

    objections = [next(filter(None, (e.objection for e in row)), None) for row in table]
    in_gain, dominators = _two_rounds(figures, everyone)
    by_gain, candidates = in_gain == _NOBODY, everyone[dominators == _NOBODY]
    # A gain that no order could have earned keeps no other approach from being the best.
    standing = np.flatnonzero([not objection for objection in objections])
    if 0 < len(standing) < len(everyone):
        sound_in_gain, sound = _two_rounds(figures, standing)
        candidates, is_beaten = standing[sound == _NOBODY], sound_in_gain != _NOBODY
        dominators[standing[is_beaten]] = sound_in_gain[is_beaten]

    order, scores = everyone, _mfp(table)
    if scores:
        means, tolerances = np.array(scores[0]), np.array(scores[1])
        order = np.argsort(-_levels(means, tolerances + 1e-14 * np.abs(means)), kind="stable")

    met = figures["conditions_met"].sum(axis=1).astype(int).tolist()
    passed_by_gain, beaten_by = by_gain.tolist(), dominators.tolist()
    approaches = [
        RatedApproach(
            name=names[row],
            rank=rank,
            mfp=scores[0][row] if scores else None,
            efficient_by_gain=passed_by_gain[row],
            efficient_by_c_i=beaten_by[row] == _NOBODY,
            dominated_by=None if beaten_by[row] == _NOBODY else names[beaten_by[row]],
            conditions_met=met[row],
            applicable=met[row] == _CONDITIONS * len(table[row]) and not objections[row],
            objection=objections[row],
        )
        for rank, row in enumerate(order.tolist(), 1)
    ]
    running = {names[row] for row in candidates.tolist()}
    in_order = (approach for approach in approaches if approach.name in running)
    leader = max(in_order, key=lambda approach: approach.conditions_met)
    best, nearest = (leader.name, None) if leader.applicable else (None, leader.name)
    return Rating(approaches, best, nearest, flat_mfp=scores[2] if scores else None)
