"""Moved to `tuning`. This goes once its last importer has switched."""

from ticktree_lab.tuning.explained import ExplainedTuning

__all__ = ["ExplainedTuning"]
