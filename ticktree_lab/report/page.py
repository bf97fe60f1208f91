"""What a report shows. A section that is left empty is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ticktree.results import Evaluation
from ticktree_lab.report.curves import Curve
from ticktree_lab.report.text import TextTable


class Line(NamedTuple):
    """Net gain `y` against a setting `x`."""

    name: str
    x: Sequence[float]
    y: Sequence[float]


class CalibrationBin(NamedTuple):
    """Forecasts from `lower` to `upper`: how many, their mean, and how often they came true."""

    lower: float
    upper: float
    count: int  # type: ignore[assignment]
    mean_probability: float | None
    frequency: float | None


class TreeNode(NamedTuple):
    """A path of "down", "flat" and "up" (empty at the root), and how often each followed it."""

    path: Sequence[str]
    down: float
    flat: float
    up: float


@dataclass(frozen=True)
class Page:
    """`facts` are label and value pairs under the verdict, and `tables` follow the standard ones.

    `verdict` replaces the evaluation's own sentence.
    """

    evaluation: Evaluation
    curves: Sequence[Curve] = ()
    title: str = "Evaluation"
    verdict: str | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[TextTable] = ()
    gain_by_threshold: Sequence[Line] = ()
    threshold_label: str = "Threshold, bps"
    gain_by_cost: Sequence[Line] = ()
    cost_label: str = "One-way cost, bps"
    calibration: Sequence[CalibrationBin] = ()
    tree: Sequence[TreeNode] = ()
    tree_caption: str = "What came next after each path of moves."
    notes: Sequence[str] = ()
