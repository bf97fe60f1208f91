"""How the instrument commands reach a predictor, and act on many instruments at once."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, TypeVar

import typer

from ticktree.errors import TicktreeError
from ticktree.runtime.settings import PREDICTOR_ADDRESS
from ticktree_lab.cli.options import ClientOptions
from ticktree_lab.cli.output import note

if TYPE_CHECKING:
    from ticktree.client.predictor import Predictor

T = TypeVar("T")

Name = Annotated[str, typer.Argument(help="The instrument.")]
Revision = Annotated[
    int | None, typer.Option(min=1, max=2**62, help="Fail unless it is still at this revision.")
]

_CALLS_AT_ONCE = 8


@dataclass(frozen=True)
class Remote:
    title: ClassVar[str] = ClientOptions.title

    connection: ClientOptions
    predictor: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The predictor; several are joined by commas.")
    ] = PREDICTOR_ADDRESS

    def connect(self) -> "Predictor":
        from ticktree.client.predictor import Predictor

        return Predictor(self.predictor, **self.connection.keywords())


def for_each(
    names: Iterable[str], action: Callable[[str], T]
) -> tuple[dict[str, T], dict[str, TicktreeError]]:
    """Act on several instruments at a time. One's failure does not stop the others."""
    results: dict[str, T] = {}
    failures: dict[str, TicktreeError] = {}
    workers = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        for name, future in {name: workers.submit(action, name) for name in names}.items():
            try:
                results[name] = future.result()
            except TicktreeError as error:
                failures[name] = error
    finally:
        workers.shutdown(cancel_futures=True)
    return results, failures


def messages(failures: Mapping[str, TicktreeError]) -> dict[str, str]:
    return {name: str(error) for name, error in failures.items()}


def raise_failures(failures: Mapping[str, TicktreeError], outcome: str) -> None:
    """Name each failure, and end the command with one that counts them."""
    if len(failures) == 1:
        ((name, error),) = failures.items()
        raise type(error)(f"{name!r} {outcome}: {error}")
    if failures:
        note(*(f"{name}: {error}" for name, error in failures.items()))
        raise TicktreeError(f"These {len(failures):,} instruments {outcome}.")
