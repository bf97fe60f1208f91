"""What the benchmarks find, as Markdown rows and as JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Protocol

import numpy as np

# With fewer runs than this, the 99th percentile would only be the slowest.
_RUNS_FOR_P99 = 100


class Disagreement(Exception):
    """Two answers that should be the same are not, so their timings mean nothing."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise Disagreement(f"It is not true that {what}.")


def require_close(what: str, ours: Any, theirs: Any, tolerance: float = 0.0) -> None:
    same = np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, tolerance, tolerance)
    require(same, f"{what} agree: {ours} and {theirs}")


def shown(value: float | None, unit: str = "s") -> str:
    """A value to three figures. Seconds and bytes take a prefix."""
    if value is None:
        return ""
    scales = {
        "s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")),
        "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
    }.get(unit, ((1, unit),))
    scale, name = next((each for each in scales if abs(value) >= each[0]), scales[-1])
    return f"{float(f'{value / scale:.3g}'):,.12g}{'' if name == '×' else ' '}{name}"


@dataclass(frozen=True)
class Timing:
    """The seconds that each run of a job took. Where it counts `items`, it is shown as a rate."""

    name: str
    seconds: Sequence[float]
    items: int | None = None

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def p99(self) -> float | None:
        enough = len(self.seconds) >= _RUNS_FOR_P99
        return float(np.quantile(self.seconds, 0.99)) if enough else None

    def cells(self) -> list[str]:
        rate = self.items and shown(self.items / self.median, "a second")
        return [rate or shown(self.median), shown(self.p99)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "runs": len(self.seconds),
            "median_seconds": self.median,
            "p99_seconds": self.p99,
            "items_a_second": self.items and self.items / self.median,
        }


class Figure(Protocol):
    @property
    def header(self) -> Sequence[str]: ...
    def cells(self) -> list[str]: ...
    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Comparison:
    """Ticktree beside a peer. `as fast` is peer / ours; `as long` is ours / peer."""

    ours: Timing
    peer: Timing
    sense: Literal["as fast", "as long"]
    goal: float | None = None
    statistic: Literal["median", "p99"] = "median"

    header = ("Path", "Median", "p99", "Peer", "Median", "p99", "Ratio", "Goal", "Result")

    @property
    def ratio(self) -> float:
        ours, peer = (getattr(t, self.statistic) / (t.items or 1) for t in (self.ours, self.peer))
        return float(peer / ours if self.sense == "as fast" else ours / peer)

    @property
    def met(self) -> bool | None:
        if self.goal is None:
            return None
        return self.ratio >= self.goal if self.sense == "as fast" else self.ratio <= self.goal

    def cells(self) -> list[str]:
        of = "p99 " if self.statistic == "p99" else ""
        return [
            *(self.ours.name, *self.ours.cells(), self.peer.name, *self.peer.cells()),
            f"{of}{shown(self.ratio, '×')} {self.sense}",
            f"{'≥' if self.sense == 'as fast' else '≤'} {self.goal:g}×" if self.goal else "",
            {None: "", True: "met", False: "**missed**"}[self.met],
        ]

    def to_dict(self) -> dict[str, Any]:
        timings = {"ours": self.ours.to_dict(), "peer": self.peer.to_dict()}
        return vars(self) | timings | {"ratio": self.ratio, "met": self.met}


@dataclass(frozen=True)
class Bounded:
    """A quantity with a goal of its own, and no peer."""

    name: str
    unit: str
    value: float
    goal: float
    at_least: bool = False

    header = ("Quantity", "Value", "Goal", "Result")

    @property
    def met(self) -> bool:
        return bool(self.value >= self.goal if self.at_least else self.value <= self.goal)

    def cells(self) -> list[str]:
        goal = f"{'≥' if self.at_least else '≤'} {shown(self.goal, self.unit)}"
        return [self.name, shown(self.value, self.unit), goal, "met" if self.met else "**missed**"]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"met": self.met}


@dataclass(frozen=True)
class Timed:
    """One call or command on one input."""

    timing: Timing
    input: str

    header = ("Call", "Input", "Median", "p99", "Runs")

    def cells(self) -> list[str]:
        return [self.timing.name, self.input, *self.timing.cells(), f"{len(self.timing.seconds)}"]

    def to_dict(self) -> dict[str, Any]:
        return self.timing.to_dict() | {"input": self.input}


@dataclass(frozen=True)
class Growth:
    """One quantity at two sizes of a job."""

    name: str
    unit: str
    sizes: Sequence[int]
    values: Sequence[float]

    header = ("Quantity", "Size", "Value", "Size", "Value", "Growth")

    def cells(self) -> list[str]:
        pairs = zip(self.sizes, self.values, strict=True)
        cells = [cell for size, value in pairs for cell in (f"{size:,}", shown(value, self.unit))]
        return [self.name, *cells, shown(self.values[1] / self.values[0], "×")]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Size:
    """A line of the sizing table. `basis` says how it was measured or extrapolated."""

    name: str
    unit: str
    value: float
    basis: str

    header = ("Quantity", "Value", "Basis")

    def cells(self) -> list[str]:
        return [self.name, shown(self.value, self.unit), self.basis]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def markdown(figures: Iterable[Figure]) -> str:
    """One table for each kind of figure."""
    tables: dict[Sequence[str], list[Sequence[str]]] = {}
    for figure in figures:
        header = figure.header
        tables.setdefault(header, [header, ["---"] * len(header)]).append(figure.cells())
    return "\n\n".join(
        "\n".join(f"| {' | '.join(row)} |" for row in rows) for rows in tables.values()
    )
