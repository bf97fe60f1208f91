"""What an HTML report is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ticktree_lab.report.text import TextTable


@dataclass(frozen=True)
class Chart:
    """`figure` is a Plotly figure in plain data. A chart that is not `wide` shares its row."""

    title: str
    caption: str
    figure: dict[str, Any]
    wide: bool = False
    height: int = 300


class TreeNode(NamedTuple):
    """A path of "down", "flat" and "up" (empty at the root), and how often each followed it."""

    path: Sequence[str]
    down: float
    flat: float
    up: float


class TreeTop(NamedTuple):
    """The first levels of a prefix tree, each node before its children."""

    title: str
    caption: str
    nodes: Sequence[TreeNode]


Panel = Chart | TextTable | TreeTop


class Chapter(NamedTuple):
    """Panels under one heading. A chapter with no panel is left out."""

    title: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Page:
    """The verdict is marked as good news only if `passed`. `facts` are figures of `subject`."""

    title: str
    verdict: str
    passed: bool = False
    remarks: Sequence[str] = ()
    subject: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    chapters: Sequence[Chapter] = ()
    notes: Sequence[str] = ()
