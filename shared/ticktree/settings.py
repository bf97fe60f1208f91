"""An instrument's settings, and the flat options that people type for them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

from ticktree.costs import Costs
from ticktree.durations import DAY, format_duration, parse_duration
from ticktree.errors import InvalidInput
from ticktree.hours import TradingHours

Model = Literal["mixture", "lz78"]
Style = Literal["cost-aware", "aggressive", "defensive"]
Unit = Literal["bps", "price"]

MAX_NODES = 4_000_000
# Prices, thresholds and sizes stay below this, so that no sum or square of them overflows.
LARGEST = 1e30
_LONGEST = 3660 * DAY
_PLAIN_TYPES: dict[type, type] = {Real: float, Integral: int}

# These fix what an instrument learns, so changing one means a new model.
FIXED_FIELDS = ("model", "unit", "threshold", "threshold_down", "bar_ns", "alpha", "max_nodes")

_COST_OPTIONS = tuple(cost.name for cost in fields(Costs))
_PLAIN_OPTIONS = (
    *("model", "style", "unit", "threshold_down", "alpha", "max_nodes", "epsilon", "size"),
    *("learning", "bad_print_factor"),
)
OPTIONS = (
    *_PLAIN_OPTIONS,
    *_COST_OPTIONS,
    *("threshold_bps", "threshold_price", "bar", "max_gap"),
    *("hours", "hours_zone", "flat_before_close"),
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked settings. Each field is described in `instrument.proto`."""

    model: Model = "mixture"
    unit: Unit = "bps"
    threshold: float | None = None
    threshold_down: float | None = None
    bar_ns: int = 0
    alpha: float = 1.0
    max_nodes: int = 1_000_000
    style: Style = "cost-aware"
    epsilon: float = 0.0
    size: float = 1.0
    costs: Costs = field(default_factory=Costs)
    learning: bool = True
    max_gap_ns: int | None = None
    bad_print_factor: float = 75.0
    hours: TradingHours | None = None

    def __post_init__(self) -> None:
        for name, kind in (("model", Model), ("unit", Unit), ("style", Style)):
            choices = get_args(kind)
            self._require(name, str, choices.__contains__, " or ".join(choices))
        for name in ("threshold", "threshold_down"):
            if getattr(self, name) is not None:
                self._require(name, Real, lambda value: 0 <= value < LARGEST, "0 or more")
        for name in ("bar_ns", "max_gap_ns"):
            if getattr(self, name) is not None:
                self._require(name, Integral, lambda ns: 0 <= ns <= _LONGEST, "0 to ten years")
        for name in ("alpha", "size"):
            self._require(name, Real, lambda value: 1 / LARGEST < value < LARGEST, "above 0")
        self._require("max_nodes", Integral, lambda n: 1 <= n <= MAX_NODES, f"1 to {MAX_NODES:,}")
        self._require("epsilon", Real, lambda value: -1 < value < 1, "between -1 and 1")
        self._require("learning", bool, lambda _: True, "true or false")
        self._require(
            "bad_print_factor", Real, lambda f: f == 0 or 1 < f < LARGEST, "above 1, or 0 for off"
        )
        if self.threshold is None and self.threshold_down is not None:
            raise InvalidInput("threshold_down needs a threshold too.")
        if self.threshold_down == self.threshold:
            object.__setattr__(self, "threshold_down", None)
        if 0 < self.gap_ns < self.bar_ns:
            raise InvalidInput("max_gap is shorter than the bar, so no move would be learned.")
        if self.style == "cost-aware" and not self.costs.given:
            raise InvalidInput(
                "The cost-aware style needs the instrument's cost: give cost_bps, commission or "
                "slippage, and type 0 if trading is free."
            )
        if self.hours is not None:
            self.hours.holding_times(self.bar_ns)

    def _require(self, name: str, kind: type, test: Callable[[Any], bool], wanted: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and test(value)) or (type(value) is bool) != (kind is bool):
            raise InvalidInput(f"{name} must be {wanted}, not {value!r}.")
        object.__setattr__(self, name, _PLAIN_TYPES.get(kind, kind)(value))

    @property
    def gap_ns(self) -> int:
        """The longest pause whose move is learned; 0 if there is no limit."""
        return 10 * self.bar_ns if self.max_gap_ns is None else self.max_gap_ns

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Settings from options named as on the command line. `None` is the default.

        >>> Settings.from_options(threshold_bps=0.5, bar="2m", cost_bps=1).bar_ns
        120000000000
        """
        for name in options.keys() - OPTIONS:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, OPTIONS, 1))
            raise InvalidInput(f"There is no setting called {name!r}.{hint}")
        given = {name: value for name, value in options.items() if value is not None}
        values = {name: given[name] for name in _PLAIN_OPTIONS if name in given}
        for unit in get_args(Unit):
            if f"threshold_{unit}" in given:
                if values.setdefault("unit", unit) != unit:
                    raise InvalidInput(
                        f"threshold_{unit} does not go with moves in {values['unit']}."
                    )
                values["threshold"] = given[f"threshold_{unit}"]
        for name in ("bar", "max_gap"):
            if name in given:
                values[f"{name}_ns"] = parse_duration(given[name], name)
        costs = {name: given[name] for name in _COST_OPTIONS if name in given}
        for name, cost in costs.items():
            if isinstance(cost, bool) or not isinstance(cost, Real):
                raise InvalidInput(f"{name} must be a number, not {cost!r}.")
            costs[name] = float(cost)
        return cls(**values, costs=Costs(**costs), hours=_hours_from_options(given))

    def to_options(self) -> dict[str, Any]:
        """Every option that has a value, such that `from_options` gives these settings again."""
        options = {name: getattr(self, name) for name in _PLAIN_OPTIONS} | asdict(self.costs)
        options[f"threshold_{self.unit}"] = self.threshold
        options["bar"] = format_duration(self.bar_ns)
        if self.max_gap_ns is not None:
            options["max_gap"] = format_duration(self.max_gap_ns)
        if self.hours is not None:
            options["hours"] = self.hours.sessions
            options["hours_zone"] = self.hours.zone
            options["flat_before_close"] = format_duration(self.hours.flat_before_close_ns)
        return {name: value for name, value in options.items() if value is not None}

    def with_options(self, **options: Any) -> Self:
        """These settings with some options changed. `hours=""` removes the trading hours."""
        kept = self.to_options()
        if options.keys() & {"threshold_bps", "threshold_price"}:
            del kept["unit"]
            kept.pop(f"threshold_{self.unit}", None)
            if f"threshold_{self.unit}" not in options:
                kept.pop("threshold_down", None)  # It was in the other unit.
        if not options.get("hours", True):
            kept.pop("hours_zone", None)
            kept.pop("flat_before_close", None)
        return self.from_options(**kept | options)

    def with_model_of(self, trained: "Settings") -> "Settings":
        """The settings after a swap of the model, which leaves the desk's own controls alone."""
        return replace(
            trained,
            size=self.size,
            hours=self.hours,
            bad_print_factor=self.bad_print_factor,
            costs=trained.costs if trained.costs.given else self.costs,
        )

    def fixed_differences(self, other: "Settings") -> list[str]:
        """The fields that differ from `other` and that an update cannot change."""
        return [name for name in FIXED_FIELDS if getattr(self, name) != getattr(other, name)]


def _hours_from_options(given: dict[str, Any]) -> TradingHours | None:
    if not given.get("hours"):
        for name in given.keys() & {"hours_zone", "flat_before_close"}:
            raise InvalidInput(f"{name} needs hours too.")
        return None
    if "hours_zone" not in given:
        raise InvalidInput("hours need hours_zone, such as America/New_York or UTC.")
    margin = given.get("flat_before_close")
    margins = [] if margin is None else [parse_duration(margin, "flat_before_close")]
    return TradingHours(str(given["hours"]), str(given["hours_zone"]), *margins)
