"""What it costs to trade one unit, as both services and the lab understand it."""

import math
from dataclasses import dataclass

from ticktree.errors import InvalidInput


@dataclass(frozen=True)
class Costs:
    """One-way costs of one unit. `None` means "not given", which is not the same as a typed 0."""

    point_value: float = 1.0
    commission: float | None = None
    slippage: float | None = None
    cost_bps: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.point_value < math.inf:
            raise InvalidInput(f"point_value must be above 0 and finite, not {self.point_value}.")
        for name in ("commission", "slippage", "cost_bps"):
            value = getattr(self, name)
            if value is not None and not 0 <= value < math.inf:
                raise InvalidInput(f"{name} must be 0 or more and finite, not {value}.")

    @property
    def given(self) -> bool:
        """Whether any cost was stated. If none was, results are "before costs"."""
        return any(cost is not None for cost in (self.commission, self.slippage, self.cost_bps))
