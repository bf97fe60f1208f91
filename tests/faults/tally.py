"""The counts that a run of the fault tests prints."""

from collections import Counter


class Tally:
    def __init__(self):
        self.faults = Counter()
        self.acknowledged = self.lost = self.doubled = 0

    def fault(self, kind, count=1):
        self.faults[kind] += count

    def ticks(self, acknowledged, stored, accepted_twice=0):
        """Count one instrument's ticks, and fail unless each is in its model exactly once."""
        self.acknowledged += acknowledged
        self.lost += max(acknowledged - stored, 0)
        self.doubled += max(stored - acknowledged, accepted_twice)
        assert (stored, accepted_twice) == (acknowledged, 0)

    def lines(self):
        totals = {
            "ticks acknowledged": self.acknowledged,
            "ticks lost": self.lost,
            "ticks doubled": self.doubled,
        }
        return [f"{count:>12,}  {what}" for what, count in {**self.faults, **totals}.items()]
