"""Moved to `report`. This goes once its last importer has switched."""

from ticktree_lab.report.tuning_page import page

__all__ = ["page"]
