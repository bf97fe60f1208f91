"""What a caller asks of one evaluation, and the order in which its samples are then booked."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

from ticktree.datasets import Criteria, Dataset, Market, Samples
from ticktree.errors import InvalidInput
from ticktree.portfolios import Account

# Markets that are added up take turns, so that about this many gains wait for the slowest.
_WAITING_GAINS = 2_000_000


class EvaluateOptions(TypedDict, total=False):
    """The keyword arguments of an evaluation."""

    # The limits of the six conditions.
    criteria: Criteria | None
    # Whether to test for luck.
    luck: bool
    # The seed of the bootstrap in those tests.
    seed: int
    # The name of an approach to test every other against, such as the live model's.
    against: str | None
    # The money at the start. With it, each portfolio has returns.
    capital: float | None
    # The currency that the markets are added up in.
    currency: str | None
    # What one unit of each other currency is worth in that one.
    rates: Mapping[str, float] | None
    # False saves the work of adding up several markets.
    portfolios: bool


@dataclass(frozen=True)
class Questions:
    """What an evaluation answers beside its reports. It has portfolios if it has an account."""

    criteria: Criteria = field(default_factory=Criteria)
    luck: bool = False
    seed: int = 0
    against: str | None = None
    account: Account | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise InvalidInput(f"seed must be from 0 to 2⁶³ − 1, not {self.seed}.")


class Turn(NamedTuple):
    """Consecutive samples of one market, and whether they are its last."""

    dataset: str
    first_index: int
    samples: Samples
    last: bool


class EvaluationPlan:
    """A caller's data sets and options, checked. It can be gone through again for a retry."""

    def __init__(
        self,
        datasets: Dataset | Iterable[Dataset],
        *,
        criteria: Criteria | None = None,
        luck: bool = False,
        seed: int = 0,
        against: str | None = None,
        capital: float | None = None,
        currency: str | None = None,
        rates: Mapping[str, float] | None = None,
        portfolios: bool = True,
    ) -> None:
        listed = [datasets] if isinstance(datasets, Dataset) else datasets
        parts = [dataset.split() for dataset in listed]
        self.markets: list[Market] = [market for market, _ in parts]
        self._samples = [samples for _, samples in parts]
        account = Account(capital, currency or "", {} if rates is None else rates)
        if account != Account():
            if not portfolios:
                raise InvalidInput("capital, currency and rates need portfolios=True.")
            if not _can_be_joined(self._samples):
                raise InvalidInput(
                    "To be added up, the data sets must all have times, or else all have the same"
                    " number of samples and no times."
                )
        else:
            portfolios = portfolios and len(parts) > 1 and _can_be_joined(self._samples)
        self.questions = Questions(
            criteria or Criteria(), luck, seed, against or None, account if portfolios else None
        )

    def turns(self) -> Iterator[Turn]:
        """Market after market, or for portfolios always the one that is furthest behind."""
        if self.questions.account is None:
            for market, samples in zip(self.markets, self._samples, strict=True):
                yield Turn(market.name, 0, samples, True)
            return
        width = sum(len(market.approaches) + 2 for market in self.markets)
        rows = _WAITING_GAINS // max(width, 1) + 1
        behind = [(-(2**63), place, 0) for place in range(len(self.markets))]
        while behind:
            _, place, start = heapq.heappop(behind)
            samples, stop = self._samples[place], start + rows
            part = samples if len(samples) <= rows else samples[start:stop]
            yield Turn(self.markets[place].name, start, part, stop >= len(samples))
            if stop < len(samples):
                reached = stop if samples.times is None else int(samples.times[stop - 1])
                heapq.heappush(behind, (reached, place, stop))


def _can_be_joined(markets: Sequence[Samples]) -> bool:
    """By time, or if none has times, by row."""
    return len({len(each) if each.times is None else None for each in markets}) <= 1


def in_order(samples: Samples, approaches: Sequence[str], wanted: Sequence[str]) -> Samples:
    """The samples of some approaches, with the same approaches in another order."""
    places = {name: place for place, name in enumerate(approaches)}
    return replace(
        samples,
        positions=[samples.positions[places[name]] for name in wanted],
        fills=[samples.fills[places[name]] for name in wanted if samples.fills],
    )
