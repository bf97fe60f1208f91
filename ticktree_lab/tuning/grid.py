"""The settings that a search tries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from ticktree.durations import DAY, SECOND, WEEK, format_duration, parse_duration
from ticktree.errors import InvalidInput
from ticktree.settings import PRICE_MODELS, Model, Settings, Style
from ticktree_lab.settings_files import Options

# (a, b), or (None, None) for thresholds that a warm-up measures.
Thresholds = tuple[float | None, float | None]

MEASURED: Thresholds = (None, None)
EPSILONS = (-0.2, 0.0, 0.2)
QUARTILES = (0.25, 0.5, 0.75)
SEARCHED = (
    *("bar", "model", "style", "epsilon"),
    *("threshold_bps", "threshold_price", "threshold_down"),
)

_BAR_LADDER = [
    parse_duration(bar, "bar")
    for bar in ("1s", "5s", "15s", "1m", "5m", "10m", "15m", "30m", "1h", "2h", "4h", "1d", "7d")
]
_MOST_BARS = 4
_LEAST_SAMPLES = 1000


@dataclass(frozen=True)
class Grid:
    """Checked choices. Where `bars` or `thresholds` are empty, the prices suggest them."""

    base: Settings
    bars: tuple[int, ...]
    thresholds: tuple[Thresholds, ...]
    models: tuple[Model, ...]
    styles: tuple[Style, ...]
    epsilons: tuple[float, ...]

    @classmethod
    def of(cls, options: Options, has_costs: bool, **lists: Any) -> Self:
        """An option such as `bar` fixes what a list such as `bars` would search."""
        fixed = Settings.from_options(**options | {"style": "aggressive"})
        single = {f"{name}s": options.get(name) for name in ("bar", "model", "style", "epsilon")}
        single["thresholds"] = None if fixed.threshold is None else _thresholds_of(fixed)
        given: dict[str, list[Any]] = {}
        for name, value in single.items():
            listed = lists[name]
            if value is not None and listed is not None:
                raise InvalidInput(f"Give {name} to search or one {name[:-1]}, not both.")
            if isinstance(listed, str):
                listed = [part.strip() for part in listed.split(",")]
            if listed is not None:
                given[name] = list(listed) if isinstance(listed, Iterable) else [listed]
                if not given[name]:
                    raise InvalidInput(f"There are no {name} to try.")
            elif value is not None:
                given[name] = [value]
        return cls(
            replace(fixed, bar_ns=0, threshold=None, threshold_down=None, epsilon=0.0),
            _distinct(parse_duration(bar, "bar") for bar in given.get("bars", ())),
            _distinct(map(_parse_thresholds, given.get("thresholds", ()))),
            _distinct(given.get("models", PRICE_MODELS)),
            _distinct(given.get("styles", get_args(Style)[not has_costs :])),
            _distinct(_number(each, "epsilons") for each in given.get("epsilons", EPSILONS)),
        )

    def bars_for(self, times: Sequence[NDArray[np.int64]]) -> tuple[int, ...]:
        """By default the data's own spacing and up to three more, each thrice the last or more."""
        if self.bars:
            return self.bars
        if self.models == ("book",):  # Its forecasts are of the very next quotes.
            return (0,)
        spacing = max(int(np.median(np.diff(column))) for column in times)
        if spacing >= SECOND and DAY % spacing == 0:
            bars = [spacing]
        elif spacing <= WEEK:
            bars = [next(bar for bar in _BAR_LADDER if bar >= 0.9 * spacing)]
        else:
            return (0,)
        for bar in _BAR_LADDER:
            if len(bars) < _MOST_BARS and bar >= 3 * bars[-1] and bar % bars[0] == 0:
                samples = min(np.count_nonzero(np.diff(column // bar)) for column in times)
                if samples < _LEAST_SAMPLES or not self._allows(bar):
                    break
                bars.append(bar)
        return tuple(bars)

    def _allows(self, bar_ns: int) -> bool:
        try:
            replace(self.base, bar_ns=bar_ns)
        except InvalidInput:
            return False
        return True

    def thresholds_for(self, moves: Sequence[NDArray[np.float64]]) -> tuple[Thresholds, ...]:
        """By default the quartiles of the sizes of moves, and two pairs that lean either way."""
        if self.thresholds:
            return self.thresholds
        sizes = np.concatenate(moves)
        # Markets share no scale in price units, so there each measures its own.
        if not sizes.size or (self.base.unit == "price" and len(moves) > 1):
            return (MEASURED,)
        low, middle, high = (float(f"{size:.2g}") for size in np.quantile(sizes, QUARTILES))
        return _distinct([(middle, middle), (low, low), (high, high), (low, middle), (middle, low)])

    def variants(self, bar_ns: int, thresholds: Thresholds, model: Model) -> list[Settings]:
        """Every style and ε of one model, with cost-aware first if it is among them."""
        up, down = thresholds
        base = replace(self.base, model=model, bar_ns=bar_ns, threshold=up, threshold_down=down)
        return [
            replace(base, style=style, epsilon=epsilon)
            for style in sorted(self.styles, key=lambda style: style != "cost-aware")
            for epsilon in (self.epsilons if style == "defensive" else [0.0])
        ]


def chosen_options(settings: Settings) -> Options:
    """The options that are not at their defaults, so that somebody must have chosen them."""
    usual = Settings(style="aggressive").to_options()
    return {name: each for name, each in settings.to_options().items() if each != usual.get(name)}


def unsearched(options: Options) -> Options:
    """What a search keeps of earlier settings."""
    unit = {"unit": "price"} if "threshold_price" in options else {}
    return {name: value for name, value in options.items() if name not in SEARCHED} | unit


def label(settings: Settings) -> str:
    """A candidate's name, such as "lz78 5m 0.5/1 defensive 0.2"."""
    sizes = (size for size in (settings.threshold, settings.threshold_down) if size is not None)
    words = [
        settings.model,
        format_duration(settings.bar_ns) if settings.bar_ns else "ticks",
        "/".join(map(_shortest, sizes)) or "auto",
        settings.style,
    ]
    return " ".join(words + [_shortest(settings.epsilon)] * (settings.style == "defensive"))


def _shortest(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _distinct(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _thresholds_of(settings: Settings) -> Thresholds:
    down = settings.threshold_down
    return settings.threshold, settings.threshold if down is None else down


def _number(value: Any, name: str) -> float:
    try:
        return float(value) + 0.0
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} must be numbers, not {value!r}.") from None


def _parse_thresholds(value: Any) -> Thresholds:
    if value is None or (isinstance(value, str) and value == "auto"):
        return MEASURED
    parts = value.split("/") if isinstance(value, str) else value
    parts = [parts] if isinstance(parts, Real) else list(parts)
    if len(parts) not in (1, 2):
        raise InvalidInput(f"Each of thresholds is a, a/b or auto, not {value!r}.")
    return _number(parts[0], "thresholds"), _number(parts[-1], "thresholds")
