"""Moved to `report`. This goes once its last importer has switched."""

from ticktree_lab.report.tuning import final_table, luck_table, remarks, search_tables, verdict

__all__ = ["final_table", "luck_table", "remarks", "search_tables", "verdict"]
