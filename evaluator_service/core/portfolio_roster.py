"""The markets that one call declares, which must all have the same approaches."""

from dataclasses import replace

from evaluator_service.core.limits import check_market, check_size, missing_pair
from ticktree.datasets import Market, Samples
from ticktree.errors import InvalidInput
from ticktree.options import in_order


class Roster:
    """The markets of one call. Each has its approaches in the order of the first."""

    def __init__(self) -> None:
        self.markets: list[Market] = []
        self._places: dict[str, int] = {}
        self._declared: list[Market] = []

    def declare(self, market: Market) -> Market:
        if market.name in self._places:
            raise InvalidInput(f"The data set {market.name!r} is given twice.")
        check_size(len(market.approaches), len(self.markets) + 1)
        first = self.markets[0] if self.markets else market
        if market.approaches != first.approaches:
            check_market(market)
            for one, other in ((first, market), (market, first)):
                if missing := set(one.approaches).difference(other.approaches):
                    raise missing_pair(min(missing), other.name)
        self._places[market.name] = len(self.markets)
        self._declared.append(market)
        self.markets.append(replace(market, approaches=first.approaches))
        return self.markets[-1]

    def place(self, dataset: str) -> int:
        if dataset not in self._places:
            raise InvalidInput(f"The data set {dataset[:200]!r} was not declared.")
        return self._places[dataset]

    def in_order(self, place: int, samples: Samples) -> Samples:
        """The samples of a market, with its approaches in the common order."""
        declared, wanted = self._declared[place], self.markets[place].approaches
        if declared.approaches == wanted:
            return samples
        samples.check_shape(declared)
        return in_order(samples, declared.approaches, wanted)


def check_times_agree(timed: bool | None, samples: Samples) -> bool:
    """Whether the samples have times, as those before them must have had too."""
    if timed not in (None, samples.times is not None):
        raise InvalidInput("To be added up, the data sets must all have times, or none of them.")
    return samples.times is not None
