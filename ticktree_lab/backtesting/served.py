"""Decisions from a running predictor, by way of an instrument that is deleted afterwards."""

import secrets
from contextlib import suppress
from typing import TYPE_CHECKING

from ticktree.decisions import Decisions
from ticktree.errors import NotFound, TicktreeError, Unavailable
from ticktree.settings import Settings
from ticktree.ticks import Ticks

if TYPE_CHECKING:
    from ticktree import Predictor


def served_decisions(
    predictor: "Predictor", settings: Settings, ticks: Ticks, prefix: str
) -> Decisions:
    """A decision for each accepted tick. The instrument's name is `prefix` and a random part."""
    name = f"{prefix}-{secrets.token_hex(8)}"
    with suppress(NotFound):
        predictor.get(name)  # A store that is down fails here, with nothing to clean up.
    try:
        predictor.create(name, settings)
        decisions = predictor.observe(name, **ticks._asdict(), all_decisions=True).decisions
        if decisions is None or len(decisions) != predictor.get(name).ticks:
            raise Unavailable("Some of the predictor's replies were lost on the way; try again.")
        return decisions
    finally:
        _delete(predictor, name)


def _delete(predictor: "Predictor", name: str) -> None:
    try:
        predictor.delete(name)
    except NotFound:
        pass
    except TicktreeError as error:
        raise type(error)(f"{error} Delete the instrument {name} if it exists.") from None
