"""One approach tested against another. docs/luck.md defines each figure."""

from dataclasses import dataclass


@dataclass(slots=True)
class Challenge:
    """Whether `approach` gains more than `against` does, by more than luck would give.

    `dataset` is empty for the total over the markets, and `lead` is then in money of `currency`.
    """

    approach: str
    against: str
    dataset: str
    currency: str
    days: int
    lead: float
    p_value: float | None
    too_short: bool
    doubted: bool
    better: bool
