"""What the engine needs of a style. Each choice of the `style` setting is a module beside this."""

from typing import NamedTuple, Protocol

from predictor_service.core.symbols import Forecast
from ticktree.jit import Record


class Outlook(NamedTuple):
    """What a style knows of the newest tick."""

    symbol: int
    forecast: Forecast
    cost: float  # of trading one unit, one way, in the unit of moves


class Choice(NamedTuple):
    side: int  # -1, 0 or 1
    reason: int  # the value of a `Reason`


class StyleModule(Protocol):
    # The settings whose change makes the style choose again at once.
    SETTINGS: tuple[str, ...]
    # Whether `choose` reads only the rule, the forecast and the side held. A backtest then replays
    # the style on another style's forecasts, with no run of its own.
    REPLAYABLE: bool

    def choose(self, rule: Record, state: Record, outlook: Outlook, held: int) -> Choice:
        """A step that changes nothing. `state` is as it was before the newest tick."""
