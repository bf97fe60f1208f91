"""The most that one evaluation takes, and the checks on what it declares."""

from collections import Counter
from collections.abc import Iterable

from ticktree import names
from ticktree.datasets import Market
from ticktree.errors import InvalidInput, LimitExceeded

MAX_APPROACHES = 20_000
MAX_DATASETS = 10_000
MAX_PAIRS = 100_000
MAX_TRACKED_APPROACHES = 1000
MAX_DAILY_GAINS = 5_000_000
MAX_LUCK_DATASETS = 200
# No sum of products of numbers this large can overflow.
MAX_MAGNITUDE = 1e18


def check_name(kind: str, name: str) -> None:
    names.check_name(name, f"The {kind} name")


def check_names(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        check_name(kind, name)
        if count > 1:
            raise InvalidInput(f"The {kind} {name!r} is given twice.")


def check_size(approaches: int, datasets: int) -> None:
    for count, limit, what in (
        (approaches, MAX_APPROACHES, "approaches"),
        (datasets, MAX_DATASETS, "data sets"),
        (approaches * datasets, MAX_PAIRS, "approaches × data sets"),
    ):
        if count > limit:
            raise LimitExceeded(f"There are {count:,} {what}, and the limit is {limit:,}.")


def check_market(market: Market) -> None:
    check_size(len(market.approaches), 1)
    check_name("data set", market.name)
    check_names("approach", market.approaches)
    where = f"of data set {market.name!r}"
    if not market.approaches:
        raise InvalidInput(f"Data set {market.name!r} has no approaches.")
    bounds = {name: getattr(market, name) for name in ("position_limit", "max_gain", "min_gain")}
    for name, value in (vars(market.costs) | bounds).items():
        if value is not None and not abs(value) <= MAX_MAGNITUDE:
            raise InvalidInput(f"{name} {where} must be within ±{MAX_MAGNITUDE:g}, not {value}.")
    if market.position_limit is not None and market.position_limit <= 0:
        raise InvalidInput(f"position_limit {where} must be above 0, not {market.position_limit}.")
    if None not in (market.max_gain, market.min_gain) and bounds["max_gain"] < bounds["min_gain"]:
        raise InvalidInput(f"max_gain {where} is below its min_gain.")


def missing_pair(approach: str, dataset: str) -> InvalidInput:
    return InvalidInput(f"Approach {approach!r} has not run on data set {dataset!r}.")
