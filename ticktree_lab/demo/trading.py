"""Streams markets through a predictor, under each model and style."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ticktree.client.predictor import Predictor
from ticktree.datasets import Dataset
from ticktree.errors import InvalidInput, NotFound, TicktreeError, Unavailable
from ticktree.settings import Settings
from ticktree_lab.demo.markets import Market
from ticktree_lab.settings_files import Options

_APPROACHES = (
    *(("mixture", style) for style in ("cost-aware", "aggressive", "defensive")),
    *(("lz78", style) for style in ("aggressive", "defensive")),
)


def approaches(options: Options) -> dict[str, Settings]:
    """Ours beside the paper's, or only the model or style that the options name."""
    variants = ({"model": model, "style": style} | options for model, style in _APPROACHES)
    settings = (Settings.from_options(**variant) for variant in variants)
    return {f"{each.model} {each.style}": each for each in settings}


def trade(
    predictor: Predictor, market: Market, variants: dict[str, Settings], between: Callable[[], None]
) -> Dataset:
    """The market's accepted ticks with each approach's positions. Calls `between` for each."""
    positions = {}
    for approach, settings in variants.items():
        between()
        sized = settings.with_options(size=settings.size * market.size)
        with _scratch_instrument(predictor, sized) as name:
            try:
                observed = predictor.observe(name, **market.ticks._asdict(), all_decisions=True)
            except InvalidInput as error:
                raise InvalidInput(f"{market.name}: {error}") from None
            decisions = observed.decisions
            if decisions is None or len(decisions) != predictor.get(name).ticks:
                raise Unavailable("Some of the predictor's replies were lost; run the demo again.")
        positions[approach] = decisions.positions
    assert decisions is not None
    columns: dict[str, Any] = {
        name: column[decisions.rows]
        for name in ("bids", "asks", "rebase")
        if (column := getattr(market.ticks, name)) is not None
    }
    return Dataset(
        market.name, decisions.prices, positions, settings.costs, decisions.times_ns, **columns
    )


@contextmanager
def _scratch_instrument(predictor: Predictor, settings: Settings) -> Iterator[str]:
    """An instrument under a name that no user has, deleted afterwards."""
    name = f"demo-{secrets.token_hex(8)}"
    with suppress(NotFound):
        predictor.get(name)  # A store that is down fails here, with nothing to clean up.
    try:
        predictor.create(name, settings)
        yield name
    finally:
        try:
            predictor.delete(name)
        except NotFound:
            pass
        except TicktreeError as error:
            raise type(error)(f"{name!r} could not be deleted from the store: {error}") from None
