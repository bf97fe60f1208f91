"""Moved to `report`. This goes once its last importers have switched."""

from ticktree_lab.report.text import TextCell as Cell
from ticktree_lab.report.text import TextTable as Grid

__all__ = ["Cell", "Grid"]
