"""Moved to `booking`. This goes once its last importers have switched."""

from ticktree_lab.backtesting.booking import BookedSamples as Tape
from ticktree_lab.backtesting.booking import rebased

__all__ = ["Tape", "rebased"]
