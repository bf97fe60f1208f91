"""A whole evaluation: every approach on every data set, then the rating."""

from collections.abc import Iterable

from evaluator_service.core.dataset_state import DatasetState
from evaluator_service.core.limits import (
    MAX_DAILY_GAINS,
    MAX_LUCK_DATASETS,
    check_size,
    missing_pair,
)
from evaluator_service.core.luck import assess_luck
from evaluator_service.core.rating import rate
from evaluator_service.core.reports import build_reports
from ticktree.datasets import Criteria, Dataset, Market, Samples
from ticktree.errors import InvalidInput, LimitExceeded
from ticktree.results import Evaluation, standing


class EvaluationRun:
    """Declare data sets, add their samples in any batches, and finish."""

    def __init__(self, criteria: Criteria, *, luck: bool = False, seed: int = 0) -> None:
        if seed < 0:
            raise InvalidInput(f"seed must be 0 or more, not {seed}.")
        self._criteria, self._luck, self._seed = criteria, luck, seed
        self._books: dict[str, DatasetState] = {}
        self._daily_gains = 0

    def declare(self, market: Market) -> None:
        if market.name in self._books:
            raise InvalidInput(f"The data set {market.name!r} is given twice.")
        check_size(len(market.approaches), len(self._books) + 1)
        if self._luck and len(self._books) >= MAX_LUCK_DATASETS:
            raise LimitExceeded(f"The tests of luck take at most {MAX_LUCK_DATASETS} data sets.")
        book = DatasetState(market, keep_daily_gains=self._luck)
        first = next(iter(self._books.values()), book).market
        for one, other in ((first, market), (market, first)):
            if missing := set(one.approaches).difference(other.approaches):
                raise missing_pair(min(missing), other.name)
        self._books[market.name] = book

    def book(self, dataset: str) -> DatasetState:
        if dataset not in self._books:
            raise InvalidInput(f"The data set {dataset[:200]!r} was not declared.")
        return self._books[dataset]

    def add(self, dataset: str, samples: Samples) -> None:
        book = self.book(dataset)
        elsewhere = self._daily_gains - book.days * len(book.ledgers)
        for _ in book.add_by_block(samples):
            self._daily_gains = elsewhere + book.days * len(book.ledgers)
            if self._luck and self._daily_gains > MAX_DAILY_GAINS:
                raise LimitExceeded(
                    f"The tests of luck take at most {MAX_DAILY_GAINS:,} days × approaches,"
                    " and without times each sample is a day."
                )

    def finish(self) -> Evaluation:
        if not self._books:
            raise InvalidInput("There are no data sets to evaluate.")
        books = list(self._books.values())
        for book in books:
            if not book.samples:
                raise InvalidInput(f"Data set {book.market.name!r} has no samples.")
        place = {name: index for index, name in enumerate(books[0].market.approaches)}
        reports = [report for book in books for report in build_reports(book, self._criteria)]
        reports.sort(key=lambda report: place[report.approach])
        luck = [
            assess_luck(book.daily_gains(), book.market.approaches, seed=self._seed, dataset=name)
            for name, book in self._books.items()
            if self._luck
        ]
        return Evaluation(reports, rate(map(standing, reports)), luck)


def evaluate_datasets(
    datasets: Iterable[Dataset],
    *,
    criteria: Criteria | None = None,
    luck: bool = False,
    seed: int = 0,
) -> Evaluation:
    """`Evaluator.evaluate`, in this process."""
    study = EvaluationRun(criteria or Criteria(), luck=luck, seed=seed)
    for dataset in datasets:
        market, samples = dataset.split()
        study.declare(market)
        study.add(market.name, samples)
    return study.finish()
